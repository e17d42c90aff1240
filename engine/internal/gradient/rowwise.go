package gradient

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// passRowWise is for the coarse ops in which a row follows from that row alone.
func (d *backward) passRowWise(n, g *graph.Node) bool {
	x := n.Inputs[0]
	switch op := n.Op.(type) {
	case graph.Add:
		d.hand(x, g)
		d.hand(n.Inputs[1], g)
	case graph.AddVector, graph.RoundHalf: // rounding counts for nothing, as PyTorch's casts do
		d.hand(x, g)
	case graph.Linear:
		d.hand(x, d.Through(d.shaped(g, n.Width(0)), op.Weight, nil))
	case graph.SumHeads:
		each := d.Stretch(g, d.Count(x.Shape[0], 1))
		d.uniform[each] = g
		d.hand(x, each)
	case graph.HeadLinear:
		d.hand(x, d.throughHeads(op, x, g))
	case graph.Regroup:
		d.hand(x, d.Regroup(g, n.Shape[0]/op.Groups))
	case graph.Norm:
		d.hand(x, d.throughNorm(op, x, g))
	case graph.Softmax:
		d.hand(x, d.throughSoftmax(n, g))
	case graph.RoPE:
		d.hand(x, d.throughRotation(op, g))
	case graph.Activate:
		d.passActivation(op, n, g)
	default:
		return false
	}
	return true
}

// throughHeads takes each head's own columns of its product with the whole weight, unless all heads have one derivative.
func (d *backward) throughHeads(op graph.HeadLinear, x, g *graph.Node) *graph.Node {
	if one := d.uniform[g]; one != nil {
		return d.Through(one, op.Weight, nil)
	}
	heads := x.Shape[0]
	all := d.Reshape(d.Through(g, op.Weight, nil), heads*heads, x.Last())
	return d.Gather(all, d.scaled(d.Count(heads), float32(heads+1)))
}

func (d *backward) mean(x *graph.Node) *graph.Node { return d.scaled(d.Sum(x), 1/float32(x.Last())) }

func (d *backward) throughNorm(op graph.Norm, x, g *graph.Node) *graph.Node {
	if op.Weight != nil {
		g = d.times(g, d.plus(d.Constant(op.Weight), d.Number(op.Offset)))
	}
	if op.Centre {
		x, g = d.minus(x, d.mean(x)), d.minus(g, d.mean(g))
	}
	variance := d.plus(d.mean(d.times(x, x)), d.Number(op.Epsilon))
	along := d.over(d.mean(d.times(g, x)), variance)
	return d.over(d.minus(g, d.times(x, along)), d.Map(graph.Sqrt, variance))
}

func (d *backward) throughSoftmax(shares, g *graph.Node) *graph.Node {
	return d.times(shares, d.minus(g, d.Sum(d.times(shares, g))))
}

// throughRotation turns the other way, which is the same rotation between two mirrors.
func (d *backward) throughRotation(op graph.RoPE, g *graph.Node) *graph.Node {
	pairs, signs := len(op.Frequencies), slices.Repeat([]float32{1}, g.Last())
	for i := range pairs {
		signs[pairs+i] = -1
	}
	mirror := d.Constant(weights.FromFloats("mirror", signs, len(signs)))
	return d.times(d.RoPE(d.times(g, mirror), op), mirror)
}

func (d *backward) passActivation(op graph.Activate, n, g *graph.Node) {
	x := d.shaped(n.Inputs[0], n.Shape...)
	if len(n.Inputs) > 1 {
		d.give(n.Inputs[1], func() *graph.Node { return d.times(g, d.Again(op, n.Shape, x)) })
		g = d.times(g, n.Inputs[1])
	}
	d.give(n.Inputs[0], func() *graph.Node {
		return d.scaled(d.sloped(op.Function, d.scaled(x, op.Inner), g), op.Inner*op.Outer)
	})
}

// sloped is g times a function's slope at x.
func (d *backward) sloped(function graph.Activation, x, g *graph.Node) *graph.Node {
	one := d.Number(1)
	// gated is the slope of x × sigmoid(inner).
	gated := func(inner, innerSlope *graph.Node) *graph.Node {
		s := d.Activate(inner, graph.Sigmoid)
		return d.times(s, d.plus(one, d.times(d.times(x, innerSlope), d.minus(one, s))))
	}
	switch function {
	case graph.SiLU:
		return d.times(g, gated(x, one))
	case graph.GELUTanh:
		const linear, cubic = 2 * math.Sqrt2 / math.SqrtPi, 0.044715
		square := d.times(x, x)
		inner := d.times(x, d.plus(d.Number(linear), d.scaled(square, linear*cubic)))
		return d.times(g, gated(inner, d.plus(d.Number(linear), d.scaled(square, 3*linear*cubic))))
	case graph.GELU:
		return d.times(g, d.plus(d.Map(graph.Normal, x), d.times(x, d.density(x))))
	case graph.ReLU:
		return d.only(d.Map(graph.Less, d.Number(0), x), g)
	case graph.Sigmoid:
		s := d.Activate(x, graph.Sigmoid)
		return d.times(g, d.times(s, d.minus(one, s)))
	case graph.Tanh:
		t := d.Activate(x, graph.Tanh)
		return d.times(g, d.minus(one, d.times(t, t)))
	case graph.Identity:
	}
	return g
}

// passExperts holds the choice of experts as it is.
func (d *backward) passExperts(n, g *graph.Node) bool {
	x, y := n.Inputs[0], n.Inputs[len(n.Inputs)-1]
	switch op := n.Op.(type) {
	case graph.Combine:
		d.give(x, func() *graph.Node { return d.times(d.Reshape(y, y.Width(0), 1), g) })
		d.give(y, func() *graph.Node { return d.Sum(d.times(x, g)) })
	case graph.ExpertLinear:
		d.give(x, func() *graph.Node { return d.unstretched(d.Through(g, op.Weight, y), x) })
	case graph.RouteWeights:
		if op.Scale != nil {
			g = d.times(g, d.Gather(d.Constant(op.Scale), y))
		}
		if op.Normalise {
			d.hand(x, d.Scatter(d.throughSoftmax(d.Softmax(d.Gather(x, y)), g), y, x.Width(0)))
		} else {
			d.hand(x, d.throughSoftmax(d.Softmax(x), d.Scatter(g, y, x.Width(0))))
		}
	default:
		return false
	}
	return true
}
