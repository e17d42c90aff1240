// Package gradient makes a graph from a graph: the derivatives of one tensor, in reverse mode.
// They are ordinary nodes, so every backend runs them. A sequence has to be whole in one batch.
package gradient

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Request says which derivatives are wanted.
type Request struct {
	// Output is differentiated as the sum of its values, each times that of Seed.
	Output, Seed *graph.Node
	Targets      []*graph.Node
	// Patches names the nodes that the host edits. They have no derivative, and are refused unless HoldPatches
	// has their results count as constants.
	Patches     map[*graph.Node]string
	HoldPatches bool
	// OrNil gives nil, and not zeros, for a target from which nothing reaches the output.
	OrNil bool
}

// backward is the way back through a builder's nodes.
type backward struct {
	*graph.Builder
	Request
	follows map[*graph.Node]bool        // it is a target, or depends on one
	sums    map[*graph.Node]*graph.Node // the derivative by each node, so far
	uniform map[*graph.Node]*graph.Node // for a derivative that is the same for all heads, that of one
}

// Of adds the derivative by each target, in its shape. A fault is the builder's.
func Of(b *graph.Builder, request Request) []*graph.Node {
	d := &backward{
		Builder: b, Request: request,
		follows: map[*graph.Node]bool{}, uniform: map[*graph.Node]*graph.Node{},
		sums: map[*graph.Node]*graph.Node{request.Output: request.Seed},
	}
	for _, target := range request.Targets {
		d.follows[target] = true
	}
	forward := slices.Clone(b.Nodes())
	for _, n := range forward {
		d.follows[n] = d.follows[n] || d.reaches(n)
	}
	for _, n := range slices.Backward(forward) {
		if d.sums[n] != nil && d.reaches(n) && b.Err() == nil {
			before := len(b.Nodes())
			b.Layer(n.Layer)
			d.pass(n, d.sums[n])
			for _, added := range b.Nodes()[before:] {
				added.Backward, added.Role = true, "back_"+n.Role
			}
		}
	}
	derivatives := make([]*graph.Node, len(request.Targets))
	for i, target := range request.Targets {
		if derivatives[i] = d.sums[target]; derivatives[i] == nil && !request.OrNil {
			derivatives[i] = b.Stretch(b.Number(0), target)
		}
	}
	return derivatives
}

// reaches reports whether any of a node's inputs follows from a target.
func (d *backward) reaches(n *graph.Node) bool {
	return slices.ContainsFunc(n.Inputs, func(input *graph.Node) bool { return d.follows[input] })
}

// give adds a term to the derivative by a node, if that is needed. The term has as many values in a row as the node.
func (d *backward) give(n *graph.Node, term func() *graph.Node) {
	if !d.follows[n] {
		return
	}
	g := term()
	if n.Rows == graph.Single && g.Rows != graph.Single {
		flat := d.shaped(g, g.Width(0))
		g = d.Outer(d.Stretch(d.Number(1), d.Slice(flat, 0, 1)), flat)
	}
	if g = d.shaped(g, n.Shape...); d.sums[n] != nil {
		g = d.plus(d.sums[n], g)
	}
	d.sums[n] = g
}

// hand is give, for a term that is there already.
func (d *backward) hand(n, term *graph.Node) { d.give(n, func() *graph.Node { return term }) }

func (d *backward) shaped(x *graph.Node, shape ...int) *graph.Node {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	return d.Reshape(x, shape...)
}

func (d *backward) plus(x, y *graph.Node) *graph.Node  { return d.Map(graph.Plus, x, y) }
func (d *backward) minus(x, y *graph.Node) *graph.Node { return d.Map(graph.Minus, x, y) }
func (d *backward) times(x, y *graph.Node) *graph.Node { return d.Map(graph.Times, x, y) }
func (d *backward) over(x, y *graph.Node) *graph.Node  { return d.Map(graph.Over, x, y) }

// only is x where a test holds, and zero elsewhere, whatever x is there.
func (d *backward) only(test, x *graph.Node) *graph.Node {
	return d.Map(graph.Where, test, x, d.Number(0))
}

func (d *backward) scaled(x *graph.Node, factor float32) *graph.Node {
	if factor == 1 {
		return x
	}
	return d.times(x, d.Number(factor))
}

// pass takes g, the derivative by a node, on to its inputs.
func (d *backward) pass(n, g *graph.Node) {
	if d.passPrimitive(n, g) || d.passRowWise(n, g) || d.passAttention(n, g) || d.passExperts(n, g) {
		return
	}
	switch op := n.Op.(type) {
	case graph.Pick:
		d.Require(n.Rows == graph.Picked, "%s is pooled over a text, which has no derivative yet: use a tensor before it",
			n)
		d.hand(n.Inputs[0], d.Take(g, d.InputOf(n.Inputs[0].Rows, pickInput, 1)))
	case graph.Convolve:
		d.passConvolution(op, n, g)
	case graph.Edit:
		d.Require(d.HoldPatches, "the Patch of %s is a callback, which has no derivative: make it an Edit or a Splice, "+
			"or give HoldPatches() to take its result for a constant", d.Patches[n])
	case graph.DeltaRule:
		d.Require(false, "%s comes from the gated delta rule, which has no derivative yet: ask only for tensors after it",
			n)
	default:
		d.Require(false, "%s comes from the op %s, which has no derivative", n, n.Op.Kind())
	}
}
