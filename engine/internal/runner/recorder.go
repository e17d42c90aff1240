package runner

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Recorder collects chosen rows of tensors, batch after batch, and holds little more than was asked for.
type Recorder struct {
	Rounded bool // some batch had products whose factors were rounded to f16

	positions []int // nil for all; a negative one counts back from the end
	chosen    map[int]bool
	reach     int // how far back the negative positions go
	length    int // the least that the sequence's length will be
	series    map[string]*series
}

// Planned is for Work.Planned.
func (r *Recorder) Planned(_ *graph.Program, steps []backend.Step) {
	r.Rounded = r.Rounded || Rounds(steps)
}

// Rounds reports whether any step rounds its factors to f16.
func Rounds(steps []backend.Step) bool {
	return slices.ContainsFunc(steps, func(step backend.Step) bool { return step.Rounds })
}

// series is rows in the order of their slots. Their widths differ if they have an axis of keys.
type series struct {
	layout Layout
	shape  graph.Shape
	slots  []int
	starts []int
	data   []float32
}

func (s *series) add(slot int, row []float32) {
	s.slots, s.starts, s.data = append(s.slots, slot), append(s.starts, len(s.data)), append(s.data, row...)
}

func (s *series) row(i int) []float32 {
	if i+1 < len(s.starts) {
		return s.data[s.starts[i]:s.starts[i+1]]
	}
	return s.data[s.starts[i]:]
}

// NewRecorder returns a recorder of some positions, or of all, in a sequence of at least length tokens.
func NewRecorder(positions []int, length int) *Recorder {
	r := &Recorder{positions: positions, chosen: map[int]bool{}, length: length, series: map[string]*series{}}
	for _, position := range positions {
		r.chosen[position], r.reach = true, max(r.reach, -position)
	}
	return r
}

// Wants reports whether a slot may turn out to be one of the positions.
func (r *Recorder) Wants(slot int) bool {
	return r.positions == nil || r.chosen[slot] || r.reach > 0 && slot >= r.length-r.reach
}

// Observe takes rows, and may keep their data.
func (r *Recorder) Observe(rows Rows) error {
	r.length = max(r.length, rows.Positions[len(rows.Positions)-1]+1)
	s, width := r.series[rows.Name], rows.Shape.Width(0)
	if s == nil {
		s = &series{layout: rows.Layout, shape: rows.Shape}
		r.series[rows.Name] = s
		if r.positions == nil && len(rows.Positions) == r.length {
			s.slots, s.data = slices.Clip(rows.Positions), slices.Clip(rows.Data)
			for i := range rows.Positions {
				s.starts = append(s.starts, i*width)
			}
			return nil
		}
		if r.positions == nil && rows.Node.Rows != graph.Sequences && !rows.Node.Sparse {
			s.data = make([]float32, 0, r.length*width)
		}
	}
	whole := rows.Node.Rows == graph.Sequences // such a row is no position's
	if !whole && r.reach > 0 && len(s.slots) > 2*(len(r.positions)+r.reach) {
		old := *s
		*s = series{layout: old.layout, shape: old.shape}
		for i, slot := range old.slots {
			if r.Wants(slot) {
				s.add(slot, old.row(i))
			}
		}
	}
	for i, slot := range rows.Positions {
		if r.Wants(slot) || whole {
			s.add(slot, rows.Row(i))
		}
	}
	return nil
}

// Record returns a tensor's rows once the sequence has ended at length, in the order of the positions.
// It leaves out positions that the sequence never reached. node is the tensor as its graph has it.
func (r *Recorder) Record(node *graph.Node, length int) *Record {
	s := r.series[node.Name]
	if s == nil {
		s = &series{}
	}
	delete(r.series, node.Name)
	record := &Record{Name: node.Name, Layout: s.layout, Shape: s.shape}
	if node.ByKey() {
		record.Shape = node.At(length)
	}
	positions := r.positions
	if positions == nil || node.Rows == graph.Sequences {
		positions = s.slots
	}
	var order []int
	for _, position := range positions {
		if position < 0 {
			position += length
		}
		if i, found := slices.BinarySearch(s.slots, position); found && position < length {
			order, record.Positions = append(order, i), append(record.Positions, position)
		}
	}
	width := record.Shape.Width(0)
	if slices.Equal(record.Positions, s.slots) && len(s.data) == len(order)*width {
		record.Data = s.data
		return record
	}
	record.Data = make([]float32, len(order)*width)
	for to, from := range order {
		if node.ByKey() {
			padKeys(record.Row(to), s.row(from), node)
		} else {
			copy(record.Row(to), s.row(from))
		}
	}
	return record
}

// padKeys copies a row [heads, keys] into one with more keys: those that did not exist yet, and so were not seen.
func padKeys(to, from []float32, node *graph.Node) {
	if graph.Is[graph.Scores](node) {
		for i := range to {
			to[i] = float32(math.Inf(-1))
		}
	}
	heads := node.Width(1)
	wide, narrow := len(to)/heads, len(from)/heads
	for head := range heads {
		copy(to[head*wide:][:wide], from[head*narrow:][:narrow])
	}
}
