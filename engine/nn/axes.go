package nn

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// unary adds an op of x alone. An axis of keys grows as a text does, so only functions of each value and sums take one.
func (x Value) unary(op string, build func(g *graph.Builder, n *graph.Node) *graph.Node) Value {
	n := x.builder.operand(op, x)
	if n.ByKey() && op != "Sum" && op != "Max" && op != "Softmax" {
		fail("%s takes no tensor with an axis of keys", op)
	}
	return x.builder.made(op, func(g *graph.Builder) *graph.Node { return build(g, n) })
}

// Sum adds up the last axis, which stays with a size of one.
func (x Value) Sum() Value { return x.unary("Sum", (*graph.Builder).Sum) }

// Max is the largest along the last axis, which stays with a size of one.
func (x Value) Max() Value { return x.unary("Max", (*graph.Builder).Largest) }

// Mean is that along the last axis, which stays with a size of one.
func (x Value) Mean() Value { return x.unary("Mean", (*graph.Builder).Sum).Div(x.node.Last()) }

// Softmax works along the last axis.
func (x Value) Softmax() Value { return x.unary("Softmax", (*graph.Builder).Softmax) }

// LogSoftmax is the logarithm of Softmax, and exact where that is tiny.
func (x Value) LogSoftmax() Value { return x.Sub(x.unary("LogSoftmax", (*graph.Builder).LogSumExp)) }

// RMSNorm scales the last axis to a root mean square of one. Multiply it by a weight for a learned scale.
func (x Value) RMSNorm(epsilon float64) Value {
	return x.unary("RMSNorm", func(g *graph.Builder, n *graph.Node) *graph.Node {
		return g.Norm(n, graph.Norm{Epsilon: float32(epsilon)})
	})
}

// LayerNorm is RMSNorm after the mean is taken away.
func (x Value) LayerNorm(epsilon float64) Value {
	return x.unary("LayerNorm", func(g *graph.Builder, n *graph.Node) *graph.Node {
		return g.Norm(n, graph.Norm{Epsilon: float32(epsilon), Centre: true})
	})
}

// Reshape gives a row another shape, in which one size may be -1.
func (x Value) Reshape(shape ...int) Value {
	return x.unary("Reshape", func(g *graph.Builder, n *graph.Node) *graph.Node {
		sizes, known := slices.Clone(shape), 1
		for _, size := range sizes {
			known *= max(size, 1)
		}
		if rest := slices.Index(sizes, -1); rest >= 0 {
			sizes[rest] = n.Width(0) / known
		}
		if len(sizes) == 0 || slices.Min(sizes) < 1 || graph.Shape(sizes).Width(0) != n.Width(0) {
			fail("Reshape: the shape %v cannot become %v", n.Shape, shape)
		}
		return g.Reshape(n, sizes...)
	})
}

// T swaps the last two axes.
func (x Value) T() Value { return x.unary("T", (*graph.Builder).Transpose) }

// Slice is the part [from, to) of the last axis. A negative bound counts back from the end.
func (x Value) Slice(from, to int) Value {
	return x.unary("Slice", func(g *graph.Builder, n *graph.Node) *graph.Node {
		first, end := fromEnd(from, n.Last()), fromEnd(to, n.Last())
		if first < 0 || first >= end || end > n.Last() {
			fail("Slice: the shape %v has no values from %d to %d", n.Shape, from, to)
		}
		return g.Slice(n, first, end)
	})
}

func fromEnd[T int | float32](index, count T) T {
	if index < 0 {
		return index + count
	}
	return index
}

// indices is operand, for indices among some entries. Those that are known already are checked.
func (b *Builder) indices(op string, given any, count int) *graph.Node {
	var known []float32
	switch given := given.(type) {
	case Value:
		return b.operand(op, given)
	case *tensor.Tensor:
		b.operand(op, given)
		known = given.Floats()
	default:
		known = b.operand(op, given).Op.(graph.Constant).Value.Floats()
	}
	resolved := make([]float32, len(known))
	for i, index := range known {
		resolved[i] = fromEnd(index, float32(count))
		if index != float32(int(index)) || resolved[i] < 0 || int(resolved[i]) >= count {
			fail("%s: %v is no index among %d entries", op, index, count)
		}
	}
	return b.operand(op, tensor.New(resolved, len(resolved)))
}

// Concat joins x and y along the last axis.
func (x Value) Concat(y any) Value {
	return x.unary("Concat", func(g *graph.Builder, n *graph.Node) *graph.Node {
		return g.Concatenate(n, x.builder.operand("Concat", y))
	})
}

// Gather takes the entries of the first axis at some indices. Given as a number or a tensor, a negative one counts back
// from the end. Those of a Value cannot be checked on the device, and one out of range counts as the nearest that is not.
func (x Value) Gather(indices any) Value {
	return x.unary("Gather", func(g *graph.Builder, n *graph.Node) *graph.Node {
		return g.Gather(n, x.builder.indices("Gather", indices, n.Shape[0]))
	})
}

// Scatter is count entries of zeros, to which those of x are added at their indices, which are as for Gather.
func (x Value) Scatter(indices any, count int) Value {
	return x.unary("Scatter", func(g *graph.Builder, n *graph.Node) *graph.Node {
		g.Require(count > 0, "got a count of %d", count)
		return g.Scatter(n, x.builder.indices("Scatter", indices, count), count)
	})
}

// TopK is the indices of the k largest values of a vector, largest first.
// x.Gather(ids).Scatter(ids, n) keeps only those values.
func (x Value) TopK(k int) Value {
	const mostDirect = 1024 // the op's work is the square of its input
	n := x.builder.operand("TopK", x)
	if len(n.Shape) != 1 || k < 1 || k > n.Last() {
		fail("TopK: the shape %v is not a vector with %d values to take", n.Shape, k)
	}
	direct := func(x Value) Value {
		return x.unary("TopK", func(g *graph.Builder, n *graph.Node) *graph.Node { return g.TopK(n, k) })
	}
	size := int(math.Sqrt(float64(n.Last()) / float64(k)))
	if n.Last() <= mostDirect || size < 2 {
		return direct(x)
	}
	// The k largest lie in the k chunks whose own largest are greatest.
	count, padded := (n.Last()+size-1)/size, x.Detach()
	if lacking := count*size - n.Last(); lacking > 0 {
		padded = padded.Concat(tensor.Full(math.Inf(-1), lacking))
	}
	chunks := padded.Reshape(count, size)
	best := direct(chunks.Max().Reshape(count))
	indices := best.Reshape(k, 1).Mul(size).Add(tensor.Range(size)).Reshape(-1)
	return indices.Gather(direct(chunks.Gather(best).Reshape(-1)))
}
