// Package cost works out the least memory traffic and arithmetic that a step of a plan needs, from its nodes.
// A kernel may well move more; what a step achieves against these figures is how near it is to the device's limits.
package cost

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Batch is the size of a run of one text or picture.
type Batch struct {
	Start, Rows, Picks, Ends int
	Cells                    int // of a picture's base grid
	Causal                   bool
	CacheValueBytes          int
}

const floatBytes = 4

// Of returns the cost of computing nodes in one step. Values that pass between them cost no traffic.
func (b Batch) Of(nodes graph.Nodes) (bytes, flops float64) {
	var read []*graph.Node
	for _, n := range nodes {
		for _, input := range n.Inputs {
			if _, cache := input.Op.(graph.Append); cache {
				bytes += b.seen(window(n), b.Rows-1+window(n)) * float64(input.Width(0)*b.CacheValueBytes)
			} else if !slices.Contains(nodes, input) && !slices.Contains(read, input) {
				read, bytes = append(read, input), bytes+b.values(input)*floatBytes
			}
		}
		_, appends := n.Op.(graph.Append)
		switch {
		case appends:
			bytes += b.values(n) * float64(b.CacheValueBytes)
		case !nodes.Read(n):
			bytes += b.values(n) * floatBytes
		}
		bytes, flops = bytes+b.weightBytes(n), flops+b.flops(n)
	}
	return bytes, flops
}

// OfSteps returns the cost of a plan's steps.
func (b Batch) OfSteps(steps []backend.Step) (bytes, flops float64) {
	for _, step := range steps {
		moved, computed := b.Of(step.Nodes)
		bytes, flops = bytes+moved, flops+computed
	}
	return bytes, flops
}

func (b Batch) rows(n *graph.Node) int {
	switch n.Rows {
	case graph.Picked:
		return b.Picks
	case graph.Sequences:
		return b.Ends
	case graph.Pixels:
		return b.Cells * n.Zoom * n.Zoom
	case graph.Single:
		return 1
	}
	return b.Rows
}

func (b Batch) values(n *graph.Node) float64 { return float64(b.rows(n) * n.Width(b.Start+b.Rows)) }

// seen is the number of filled slots, or at most reach of them if there is a window.
func (b Batch) seen(window, reach int) float64 {
	if window > 0 {
		return float64(min(b.Start+b.Rows, reach))
	}
	return float64(b.Start + b.Rows)
}

func window(n *graph.Node) int {
	switch op := n.Op.(type) {
	case graph.Attention:
		return op.Window
	case graph.Scores:
		return op.Window
	}
	return 0
}

// pairs is the number of queries and keys that meet.
func (b Batch) pairs(window int) (pairs float64) {
	if !b.Causal {
		return float64(b.Rows) * b.seen(window, 2*window-1)
	}
	for row := range b.Rows {
		pairs += Batch{Start: b.Start + row, Rows: 1}.seen(window, window)
	}
	return pairs
}

func (b Batch) weightBytes(n *graph.Node) (bytes float64) {
	switch op := n.Op.(type) {
	case graph.Lookup:
		return float64(b.rows(n) * op.Table.Type.RowBytes(op.Table.Columns()))
	case graph.ExpertLinear:
		experts := op.Weight.Shape[0]
		return float64(op.Weight.Size() / experts * min(experts, b.rows(n)*n.Shape[0]))
	}
	matrices, vectors := n.Op.Weights()
	for _, w := range slices.Concat(matrices, vectors) {
		bytes += float64(w.Size())
	}
	if state := n.State(); state != nil {
		bytes += float64(2 * state.Size() * floatBytes)
	}
	return bytes
}

func (b Batch) flops(n *graph.Node) float64 {
	switch op := n.Op.(type) {
	case graph.Linear:
		return 2 * b.values(n) * float64(op.Weight.Columns())
	case graph.ExpertLinear:
		return 2 * b.values(n) * float64(op.Weight.Columns())
	case graph.Convolve:
		return 2 * b.values(n) * float64(op.Weight.Columns())
	case graph.Conv2D:
		return 2 * b.values(n) * float64(op.Weight.Columns())
	case graph.PictureAttention:
		return 4 * b.values(n) * float64(b.rows(n))
	case graph.Outer:
		return 2 * b.values(n.Inputs[0]) * float64(n.Last())
	case graph.ThroughAttention:
		return 10 * b.pairs(op.Window) * float64(n.Inputs[0].Width(0))
	case graph.Spread:
		return 2 * b.pairs(0) * float64(n.Inputs[1].Width(0))
	case graph.HeadLinear, graph.Product, graph.Through, graph.Multiply:
		return 2 * b.values(n) * float64(n.Inputs[0].Last())
	case graph.Attention:
		return 4 * b.pairs(op.Window) * float64(n.Width(0))
	case graph.Scores:
		return 2 * b.pairs(op.Window) * float64(n.Inputs[0].Width(0))
	case graph.Mix:
		return 2 * b.pairs(0) * float64(n.Width(0))
	case graph.DeltaRule:
		return 7 * float64(b.rows(n)*op.State.Size()) // a decay, two products with the state and an outer product
	case graph.Input, graph.Lookup, graph.Append, graph.Slice, graph.Regroup, graph.Pick, graph.Edit:
		return 0
	}
	return b.values(n) // near enough: such ops are bound by memory
}
