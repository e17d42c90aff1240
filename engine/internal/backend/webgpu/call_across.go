package webgpu

import "github.com/dopplernb/dopplernb/engine/internal/graph"

// describeAcross is describe for the ops of graph/across.go.
func (c *call) describeAcross(n *graph.Node) bool {
	multiply := func(w operand, transposed, outer bool) {
		x := n.Inputs[0]
		c.op, c.rowWork = "multiply", 2*x.Width(0)*n.Last()
		c.set(shapes{
			"M": x.Last(), "N": n.Last(), "RUNS": x.Width(0) / x.Last(), "FIRST": 0, "ENTRIES": x.Last(),
			"TRANSPOSED": transposed, "OUTER": outer, "STORED": w.weight != nil,
		}, operands{"x": byHead(x), "w": w, "y": written(byHead(n))})
	}
	switch op := n.Op.(type) {
	case graph.Through:
		c.matrix = "w"
		if len(n.Inputs) == 1 {
			multiply(matrix(op.Weight), false, false)
			break
		}
		x := n.Inputs[0]
		c.op, c.rowWork = "expert_through", 2*x.Width(0)*n.Last()
		c.set(shapes{
			"K": x.Last(), "N": n.Last(), "EXPERTS": op.Weight.Shape[0], "CHOSEN": n.Shape[0], "FIRST": 0, "ENTRIES": op.Weight.Rows(),
		}, operands{"x": byHead(x), "ids": whole(n.Inputs[1]), "w": matrix(op.Weight), "y": written(byHead(n))})
	case graph.Multiply:
		multiply(byHead(n.Inputs[1]), op.Transposed, false)
	case graph.Outer:
		multiply(byHead(n.Inputs[1]), false, true)
	case graph.ThroughAttention:
		c.attend(n, graph.Attention(op))
		c.operands["g"] = byHead(n.Inputs[3])
	case graph.Spread:
		x := n.Inputs[1]
		c.set(shapes{"H": x.Shape[0], "KV_HEADS": n.Shape[0], "D": n.Last()},
			operands{"factors": flat(n.Inputs[0]), "x": byHead(x), "y": written(byHead(n))})
	default:
		return false
	}
	return true
}
