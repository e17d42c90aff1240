package xla

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"github.com/gomlx/gopjrt/pjrt"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

type plan struct {
	device   *device
	program  *graph.Program
	segments [][]*graph.Node
	lastUse  map[*graph.Node]int // the last segment that reads a node
	weights  map[*weights.Tensor]*pjrt.Buffer

	mutex       sync.Mutex
	executables map[variant]*executable
}

// lengths are a batch's lengths, rounded up, or its grid.
type lengths struct {
	rows, picks, ends, keys int
	table, lanes            int
	height, width           int
}

// variant is a segment at some lengths.
type variant struct {
	segment int
	lengths
}

type executable struct {
	*pjrt.LoadedExecutable
	signature
	text string
}

// roundUp returns the first power of two that is at least count and fewest.
func roundUp(count, fewest int) int { return 1 << bits.Len(uint(max(count, fewest)-1)) }

// roundRows leaves a single row as it is, since that is a generated token.
func roundRows(count int) int {
	const fewest = 64
	if count <= 1 {
		return 1
	}
	return roundUp(count, fewest)
}

// shape is that of a node's buffer.
func (l lengths) shape(n *graph.Node) []int {
	shape := slices.Concat([]int{l.rows}, n.At(l.keys))
	switch n.Rows {
	case graph.Picked:
		shape[0] = l.picks
	case graph.Sequences:
		shape[0] = l.ends
	case graph.Table:
		shape[0] = l.table
	case graph.Single:
		shape[0] = 1
	case graph.Pixels:
		shape[0] = l.height * l.width * n.Zoom * n.Zoom
	}
	return shape
}

func (d *device) Compile(ctx context.Context, program *graph.Program) (backend.Plan, error) {
	p := &plan{
		device: d, program: program, lastUse: map[*graph.Node]int{},
		weights: map[*weights.Tensor]*pjrt.Buffer{}, executables: map[variant]*executable{},
	}
	var before *graph.Node
	for _, n := range program.Nodes {
		if err := p.hold(ctx, n); err != nil {
			p.Close()
			return nil, err
		}
		if graph.Is[graph.Constant](n) || graph.Is[graph.Held](n) { // whatever reads it takes it as a parameter
			continue
		}
		if before == nil || p.separates(before, n) {
			p.segments = append(p.segments, nil)
		}
		before = n
		last := len(p.segments) - 1
		p.segments[last] = append(p.segments[last], n)
		for _, input := range n.Inputs {
			p.lastUse[input] = last
		}
	}
	return p, nil
}

// separates reports whether two neighbours belong to different segments. One ends at each kept node, which the host may force,
// and at each convolution, which is slow enough that a run should be able to stop there.
func (p *plan) separates(before, after *graph.Node) bool {
	_, convolves := before.Op.(graph.Conv2D)
	return convolves || before.Layer != after.Layer || before.Rows != after.Rows || p.program.Kept[before] != nil || fromHost(before) || fromHost(after)
}

func fromHost(n *graph.Node) bool {
	switch n.Op.(type) {
	case graph.Input, graph.Edit:
		return true
	}
	return false
}

func (p *plan) hold(ctx context.Context, n *graph.Node) error {
	for _, w := range slices.Concat(n.Op.Weights()) {
		if p.weights[w] == nil {
			buffer, err := p.device.acquireWeight(w)
			if err != nil {
				return err
			}
			p.weights[w] = buffer
		}
	}
	return ctx.Err()
}

func (p *plan) executable(v variant) (*executable, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if known := p.executables[v]; known != nil {
		return known, nil
	}
	nodes := p.segments[v.segment]
	text, signature, err := lower(nodes, v.lengths, func(n *graph.Node) bool { return p.lastUse[n] > v.segment || p.program.Kept[n] != nil })
	if err != nil {
		return nil, err
	}
	loaded, err := p.device.executables.Acquire(text, p.device.client.Compile().WithStableHLO([]byte(text)).Done)
	if err != nil {
		return nil, fmt.Errorf("compiling %s to %s: %w", nodes[0], nodes[len(nodes)-1], err)
	}
	p.executables[v] = &executable{loaded, signature, text}
	return p.executables[v], nil
}

// Limits also bounds the scores of attention, which XLA forms whole.
func (p *plan) Limits(keys int) (rows, picks int) {
	const scores = 1 << 30
	rows, picks = ledger.Limits(p.program, keys)
	for _, n := range p.program.Nodes {
		if _, attends := n.Op.(graph.Attention); attends {
			rows = min(rows, max(1, scores/n.Shape[0]/max(1, keys)))
		}
	}
	return rows, picks
}

func (p *plan) Steps(_, _ int) []backend.Step {
	steps := make([]backend.Step, len(p.segments))
	for i, nodes := range p.segments {
		steps[i] = backend.Step{Nodes: nodes, Kernel: "stablehlo"}
		for _, n := range nodes {
			if fromHost(n) {
				steps[i].Kernel = n.Op.Kind()
			}
			if slices.ContainsFunc(slices.Concat(n.Op.Weights()), func(w *weights.Tensor) bool { return stored(w) != w }) {
				steps[i].Note = "quantised weights are expanded to f32"
			}
		}
	}
	return steps
}

func (p *plan) Close() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for w := range p.weights {
		p.device.releaseWeight(w)
	}
	for _, e := range p.executables {
		p.device.retire(e.text)
	}
	p.weights, p.executables = nil, nil
}
