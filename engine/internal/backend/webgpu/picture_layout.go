package webgpu

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// lineStep is the number of lines of which bands and pieces are multiples: the height of conv2d_winograd's squares.
const lineStep = 4

// shareSlots is assignSlots for pictures, whose sizes differ widely but keep their proportions at any base grid.
// From the largest down, each node takes the first slot that is free for the whole of its life.
func (s *schedule) shareSlots(steps []*step) {
	type life struct{ first, last int }
	lives := map[*graph.Node]life{}
	var nodes []*graph.Node
	for i, step := range steps {
		for _, n := range step.results {
			nodes, lives[n] = append(nodes, n), life{i, i}
		}
		for _, o := range step.operands {
			lives[o.node] = life{lives[o.node].first, i}
		}
	}
	size := func(n *graph.Node) int { return n.Zoom * n.Zoom * s.rowBytes(n) }
	slices.SortStableFunc(nodes, func(a, b *graph.Node) int { return cmp.Compare(size(b), size(a)) })
	tenants := map[slot][]life{}
	for _, n := range nodes {
		own, free := lives[n], slot{rows: graph.Pixels}
		for slices.ContainsFunc(tenants[free], func(other life) bool { return other.first <= own.last && own.first <= other.last }) {
			free.ordinal++
		}
		s.slots[n], tenants[free] = free, append(tenants[free], own)
	}
}

func (s *schedule) rowBytes(n *graph.Node) int { return s.types[n].RowBytes(n.Width(1)) }

// layout is where a schedule's tensors lie at one base grid. A picture is kept in bands of whole lines, each in a buffer
// of its own, so that it may be larger than a binding. Pictures of one size have the same bands.
type layout struct {
	schedule      *schedule
	height, width int
	bandLines     map[int]int // by Zoom
}

// span is the pixels [from, to) of a node, counted from the first of one of its bands.
type span struct {
	node           *graph.Node
	band, from, to int
}

func newLayout(sched *schedule, height, width int) (*layout, error) {
	l, device := &layout{schedule: sched, height: height, width: width, bandLines: map[int]int{}}, sched.plan.device
	for n := range sched.slots {
		columns, lines := l.size(n)
		lineBytes := columns * sched.rowBytes(n)
		if lineStep*lineBytes > device.gpu.BindingLimit/2 {
			return nil, fmt.Errorf("a picture %d pixels wide has lines too long for the %d MB that %s can bind: add the option Tiles",
				columns, device.gpu.BindingLimit>>20, device.gpu.Name)
		}
		most := max(lineStep, sched.plan.bandBytes/lineBytes/lineStep*lineStep)
		l.bandLines[n.Zoom] = min(most, cmp.Or(l.bandLines[n.Zoom], lines))
	}
	return l, nil
}

// size is a node's width and height. A summary is a single pixel.
func (l *layout) size(n *graph.Node) (columns, lines int) {
	return max(1, l.width*n.Zoom), max(1, l.height*n.Zoom)
}

// spans cuts the lines [from, to) of a node where its bands end.
func (l *layout) spans(n *graph.Node, from, to int) []span {
	columns, _ := l.size(n)
	var spans []span
	for step := l.bandLines[n.Zoom]; from < to; from = (from/step + 1) * step {
		top := from / step * step
		spans = append(spans, span{node: n, band: from / step, from: (from - top) * columns, to: min(to-top, step) * columns})
	}
	return spans
}

// bands returns all of a node.
func (l *layout) bands(n *graph.Node) []span {
	_, lines := l.size(n)
	return l.spans(n, 0, lines)
}

func (l *layout) top(s span) int { return s.band * l.bandLines[s.node.Zoom] }

func (l *layout) slot(s span) slot {
	key := l.schedule.slots[s.node]
	key.band = s.band
	return key
}

func (l *layout) bytes(s span) int { return (s.to - s.from) * l.schedule.rowBytes(s.node) }

// place finds a span in the memory of a session, and rounds its size up to a multiple of unit.
func (l *layout) place(in *session, s span, unit int) gpu.Range {
	return gpu.Range{Buffer: in.scratch[l.slot(s)], Offset: s.from * l.schedule.rowBytes(s.node), Size: roundUp(l.bytes(s), unit)}
}
