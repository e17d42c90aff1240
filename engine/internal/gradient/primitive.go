package gradient

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// passPrimitive is pass, and reports whether it knows the op. So do its like.
func (d *backward) passPrimitive(n, g *graph.Node) bool {
	x, y := n.Inputs[0], n.Inputs[len(n.Inputs)-1]
	switch op := n.Op.(type) {
	case graph.Map:
		for i, input := range n.Inputs {
			if term := d.mapTerm(op.Function, n, g, i); term != nil {
				d.give(input, func() *graph.Node { return d.unstretched(term(), input) })
			}
		}
	case graph.Reduce:
		if !op.Largest {
			d.hand(x, d.Stretch(g, x))
			break
		}
		tops := d.Map(graph.Equal, x, n) // which share it, as in PyTorch
		d.hand(x, d.times(tops, d.over(g, d.Sum(tops))))
	case graph.Product:
		d.give(x, func() *graph.Node { return d.Product(g, d.Transpose(y)) })
		d.give(y, func() *graph.Node { return d.Product(d.Transpose(g), d.Transpose(x)) })
	case graph.Multiply:
		d.give(x, func() *graph.Node { return d.Multiply(g, y, !op.Transposed) })
		if op.Transposed {
			d.give(y, func() *graph.Node { return d.Outer(g, x) })
		} else {
			d.give(y, func() *graph.Node { return d.Outer(x, g) })
		}
	case graph.Gather:
		d.give(x, func() *graph.Node { return d.Scatter(g, y, x.Shape[0]) })
	case graph.Scatter:
		d.give(x, func() *graph.Node { return d.Gather(g, y) })
	case graph.Concatenate:
		d.give(x, func() *graph.Node { return d.Slice(g, 0, x.Last()) })
		d.give(y, func() *graph.Node { return d.Slice(g, x.Last(), n.Last()) })
	case graph.Slice:
		d.hand(x, d.padded(g, op.From, x.Last()-op.From-n.Last()))
	case graph.Transpose:
		d.hand(x, d.Transpose(g))
	case graph.Reshape:
		d.hand(x, g)
	case graph.TopK: // which does not move when its input does a little
	default:
		return false
	}
	return true
}

// mapTerm makes the share of g that goes to one input of a Map, and is nil if there is none.
func (d *backward) mapTerm(function graph.Function, n, g *graph.Node, input int) func() *graph.Node {
	x, other := n.Inputs[input], n.Inputs[len(n.Inputs)-1-input]
	switch {
	case function == graph.Detach, function == graph.Less, function == graph.Equal, function == graph.Where && input == 0:
		return nil
	case function == graph.Plus, function == graph.Minus && input == 0:
		return func() *graph.Node { return g }
	}
	return func() *graph.Node {
		switch function {
		case graph.Exp:
			return d.times(g, n)
		case graph.Log:
			return d.over(g, x)
		case graph.Sqrt:
			return d.over(g, d.scaled(n, 2))
		case graph.Normal:
			return d.times(g, d.density(x))
		case graph.Minus:
			return d.scaled(g, -1)
		case graph.Times:
			return d.times(g, other)
		case graph.Over:
			if input == 0 {
				return d.over(g, other)
			}
			return d.scaled(d.over(d.times(g, n), x), -1)
		case graph.Larger: // a tie is shared, as in PyTorch
			return d.times(g, d.plus(d.Map(graph.Less, other, x), d.scaled(d.Map(graph.Equal, other, x), 0.5)))
		}
		if input == 1 {
			return d.only(n.Inputs[0], g)
		}
		return d.Map(graph.Where, n.Inputs[0], d.Number(0), g)
	}
}

// density is that of the standard normal distribution.
func (d *backward) density(x *graph.Node) *graph.Node {
	return d.scaled(d.Map(graph.Exp, d.scaled(d.times(x, x), -0.5)), 1/(math.Sqrt2*math.SqrtPi))
}

// unstretched sums g over the axes along which a Map stretched its input.
func (d *backward) unstretched(g, input *graph.Node) *graph.Node {
	own := input.Padded(len(g.Shape))
	for axis, size := range slices.Backward(slices.Clone(g.Shape)) {
		switch shape := slices.Clone(g.Shape); {
		case own[axis] == size:
		case axis == len(shape)-1:
			g = d.Sum(g)
		default:
			shape[axis] = 1
			g = d.Reshape(g, shape[:axis].Width(0), size, shape[axis+1:].Width(0))
			g = d.Reshape(d.Sum(d.Transpose(g)), shape...)
		}
	}
	return g
}

// padded puts zeros before and after the last axis.
func (d *backward) padded(x *graph.Node, before, after int) *graph.Node {
	zeros := func(count int) *graph.Node {
		shape := x.WithLast(count)
		return d.Constant(weights.FromFloats("zeros", make([]float32, shape.Width(0)), shape...))
	}
	if before > 0 {
		x = d.Concatenate(zeros(before), x)
	}
	if after > 0 {
		x = d.Concatenate(x, zeros(after))
	}
	return x
}
