package graph

import "github.com/dopplernb/dopplernb/engine/internal/weights"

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

// Rounded returns the graph in which some products first round both their factors to f16's digits, as tensor cores do.
func (g *Graph) Rounded(rounds func(product *Node) bool) *Graph {
	return g.Rewrite(func(old, n *Node) *Node {
		if old.Factor() == nil || !rounds(old) {
			return n
		}
		switch op := n.Op.(type) {
		case Linear:
			op.Weight = op.Weight.As(weights.F16)
			n.Op = op
		case Conv2D:
			op.Weight = op.Weight.As(weights.F16)
			n.Op = op
		case ExpertLinear:
			op.Weight = op.Weight.As(weights.F16)
			n.Op = op
		}
		x := n.Inputs[0]
		rounded := &Node{Op: RoundFactor{}, Inputs: []*Node{x}, Rows: x.Rows, Zoom: x.Zoom, Shape: x.Shape, Layer: n.Layer}
		n.Inputs[0], n.Long = rounded.For(rounded.Op.Kind()), nil
		return n
	})
}
