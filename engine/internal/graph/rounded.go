package graph

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Factor returns the matrix by which a node multiplies its first input, or nil if it is no such product.
func (n *Node) Factor() *weights.Tensor {
	switch op := n.Op.(type) {
	case Linear:
		return op.Weight
	case Conv2D:
		return op.Weight
	case ExpertLinear:
		return op.Weight
	}
	return nil
}

// Digits rounds a value to f16's 11 digits, whatever its size. A tie goes to the even one.
func Digits(value float32) float32 {
	const dropped = 13
	bits := math.Float32bits(value)
	return math.Float32frombits((bits + 1<<(dropped-1) - 1 + bits>>dropped&1) >> dropped << dropped)
}

// Rounded returns the graph in which some ops first round their factors to f16's digits, as tensor cores do: a product
// its input and its weights, attention its queries, and a cache what it takes in. The range stays f32's, so that what
// a kernel loses past f16's counts as its error.
func (g *Graph) Rounded(rounds func(n *Node) bool) *Graph {
	digits := func(w *weights.Tensor) *weights.Tensor {
		if w.Type == weights.F16 || w.Type == weights.BF16 {
			return w
		}
		return w.Mapped("digits", Digits)
	}
	return g.Rewrite(func(old, n *Node) *Node {
		if !rounds(old) {
			return n
		}
		switch op := n.Op.(type) {
		case Linear:
			op.Weight = digits(op.Weight)
			n.Op = op
		case Conv2D:
			op.Weight = digits(op.Weight)
			n.Op = op
		case ExpertLinear:
			op.Weight = digits(op.Weight)
			n.Op = op
		case Attention, Append:
		default:
			return n
		}
		x := n.Inputs[0]
		rounded := &Node{Op: RoundFactor{}, Inputs: []*Node{x}, Rows: x.Rows, Zoom: x.Zoom, Shape: x.Shape, Layer: n.Layer}
		n.Inputs[0], n.Long = rounded.For(rounded.Op.Kind()), nil
		return n
	})
}
