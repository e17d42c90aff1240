package nn

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// MatMul is the matrix product of x [..., K] with a weight or a tensor [K, N], or with any [K], which takes
// that axis away, or leaves [1] if it is the only one.
// Two values that differ from row to row are multiplied within each row, as [..., M, K] by [..., K, N], or [K] by [K, N].
func (x Value) MatMul(y any) Value {
	b := x.builder
	left, right := b.operand("MatMul", x), b.operand("MatMul", y)
	if vector, ok := y.(Value); ok && len(right.Shape) == 1 && right.Rows != graph.Single && left.Last() == right.Last() {
		if left.Rows == graph.Single && len(left.Shape) == 2 {
			return vector.MatMul(x.T())
		}
		return x.Mul(vector).Sum().Reshape(dotted(left.Shape)...)
	}
	shared := right.Rows == graph.Single && len(right.Shape) <= 2
	rank := len(right.Shape)
	fits := left.Last() == right.Shape[0]
	weighs := !shared && len(left.Shape) == 1 && rank == 2 && left.Rows == right.Rows
	if !shared && !weighs {
		fits = rank >= 2 && len(left.Shape) == rank && left.Last() == right.Shape[rank-2] &&
			slices.Equal(left.Shape[:rank-2], right.Shape[:rank-2])
	}
	if !fits || left.ByKey() || right.ByKey() {
		fail("MatMul: the shape %v cannot be multiplied by the shape %v", left.Shape, right.Shape)
	}
	return b.made("MatMul", func(g *graph.Builder) *graph.Node {
		switch {
		case weighs:
			return g.Combine(right, left)
		case !shared:
			return g.Product(left, g.Transpose(right))
		case rank == 1:
			return g.Reshape(g.Sum(g.Map(graph.Times, left, right)), dotted(left.Shape)...)
		}
		return byMatrix(g, left, right)
	})
}

// dotted is a shape once it has been multiplied by a vector. A row cannot do without an axis.
func dotted(shape graph.Shape) graph.Shape {
	if len(shape) == 1 {
		return graph.Shape{1}
	}
	return shape[:len(shape)-1]
}

// byMatrix has a weight's product take the kernels that a model's own do, where it can.
func byMatrix(g *graph.Builder, x, matrix *graph.Node) *graph.Node {
	transposed := graph.Is[graph.Transpose](matrix)
	if transposed {
		matrix = matrix.Inputs[0]
	}
	op, constant := matrix.Op.(graph.Constant)
	if !constant || len(x.Shape) > 1 || x.Rows == graph.Single {
		return g.Multiply(x, matrix, transposed)
	}
	weight := op.Value
	if !transposed {
		weight = weight.Transposed()
	}
	return g.Linear(x, weight, nil, weight.Rows())
}
