package webgpu

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// call is an op's side of the binding contract: the constants and tensors that it offers a kernel, by name.
type call struct {
	op       string
	shapes   map[string]any
	operands map[string]operand
	// needs lists the constants that change the result here. A kernel that ignored one would be silently wrong.
	needs []string
	// matrix names the operand that is cut into parts if it is too large to bind.
	matrix string
	// rowWork, if not zero, is the floating-point operations for each row of the batch.
	rowWork int
	// window is set if a pixel of y reads other pixels of x than its own.
	window *window
}

// operand is a tensor as one kernel sees it. With no node, weight or state it is absent, and reads as zeros.
type operand struct {
	node    *graph.Node // an Append stands for its cache
	weight  *weights.Tensor
	state   *graph.State
	output  bool
	staged  bool // node is a copy in the form that the kernel binds
	encoded bool // node holds the bytes of the kernel's own type already

	width          int // of the rows that the kernel indexes: a head, say, and not a token
	stride, offset int // where those rows are only a part of the stored ones
	from, to       int // the rows of weight, if not all
}

func (o operand) absent() bool { return o.node == nil && o.weight == nil && o.state == nil }

func whole(n *graph.Node) operand  { return operand{node: n, width: n.Width(1)} }
func byHead(n *graph.Node) operand { return operand{node: n, width: n.Last()} }

// flat is for tensors whose width is a run-time value: the kernel indexes row 0.
func flat(n *graph.Node) operand { return operand{node: n, width: 1} }

func written(o operand) operand {
	o.output = true
	return o
}

func matrix(w *weights.Tensor) operand { return operand{weight: w, width: w.Columns()} }

// vector takes a small weight, or nil. As f32 it costs no decoding, and no pipeline for each stored type.
func vector(w *weights.Tensor) operand {
	if w == nil {
		return operand{}
	}
	return matrix(w.As(weights.F32))
}

type (
	shapes   = map[string]any
	operands = map[string]operand
)

// need sets a constant, which the kernel must then declare unless the value is the neutral one.
func (c *call) need(name string, value, neutral any) {
	if c.shapes[name] = value; value != neutral {
		c.needs = append(c.needs, name)
	}
}

// describe gives the call that computes one node and nothing else.
func describe(n *graph.Node) (*call, error) {
	c := &call{op: n.Op.Kind(), shapes: shapes{"N": n.Width(1)}, operands: operands{"y": written(whole(n))}}
	var x *graph.Node
	if len(n.Inputs) > 0 {
		x = n.Inputs[0]
		c.operands["x"] = whole(x)
	}
	switch op := n.Op.(type) {
	case graph.Input, graph.Held, graph.Edit, graph.Pick, graph.RoundHalf:
	case graph.Lookup:
		c.set(shapes{"FIRST": 0, "ENTRIES": op.Table.Rows()}, operands{"table": matrix(op.Table)})
		c.need("SCALE", op.Scale, float32(1))
		c.need("BY_POSITION", op.ByPosition, false)
		c.matrix = "table"
	case graph.Linear:
		c.set(shapes{"K": x.Width(0)}, operands{"w": matrix(op.Weight), "bias": vector(op.Bias), "residual": {}})
		c.normFirst(nil)
		c.matrix = "w"
	case graph.Norm:
		c.set(shapes{"D": n.Last(), "RUNS": n.Width(0) / n.Last(), "EPSILON": op.Epsilon},
			operands{"x": byHead(x), "y": written(byHead(n)), "norm": vector(op.Weight), "bias": vector(op.Bias), "residual": {}})
		c.need("NORM_OFFSET", normOffset(op), float32(0))
		c.need("CENTRE", op.Centre, false)
	case graph.RoPE:
		c.set(shapes{"H": n.Width(0) / n.Last(), "D": n.Last()}, operands{"x": byHead(x), "y": written(byHead(n))})
		c.rotate(op)
	case graph.Append:
		c.need("RING", ringSize(n), 0)
	case graph.Attention:
		c.attend(n, op)
	case graph.Scores:
		c.attend(n, graph.Attention(op))
		c.operands["y"] = written(flat(n))
	case graph.Softmax:
		c.set(shapes{"D": max(n.Last(), 0), "RUNS": n.Width(1) / max(n.Last(), 1)}, operands{"x": flat(x), "y": written(flat(n))})
	case graph.Mix:
		c.set(shapes{"H": n.Shape[0], "KV_HEADS": n.Inputs[1].Shape[0], "D": n.Last()},
			operands{"x": flat(x), "v_cache": byHead(n.Inputs[1]), "y": written(byHead(n))})
		c.need("RING", ringSize(n.Inputs[1]), 0)
	case graph.HeadLinear:
		c.set(shapes{"H": n.Shape[0], "D": x.Last(), "N": n.Last()}, operands{"x": byHead(x), "w": matrix(op.Weight), "y": written(byHead(n))})
		c.matrix = "w"
	case graph.SumHeads:
		c.set(shapes{"H": x.Shape[0]}, operands{"x": byHead(x)})
	case graph.Activate:
		c.set(shapes{"ACTIVATION": int(op.Function), "GATED": len(n.Inputs) > 1}, operands{"up": {}})
		c.need("INNER", op.Inner, float32(1))
		c.need("OUTER", op.Outer, float32(1))
		if len(n.Inputs) > 1 {
			c.operands["up"] = whole(n.Inputs[1])
		}
	case graph.Add:
		c.operands["residual"] = whole(n.Inputs[1])
	case graph.AddVector:
		length := op.Vector.Rows() * op.Vector.Columns()
		c.set(shapes{"LENGTH": length}, operands{"vector": vector(op.Vector.Reshaped(length))})
	case graph.Regroup:
		c.set(shapes{"H": n.Shape[0], "D": n.Last(), "GROUPS": op.Groups}, operands{"x": byHead(x), "y": written(byHead(n))})
	case graph.Slice:
		c.set(shapes{"D": n.Last(), "RUNS": n.Width(0) / n.Last(), "FROM": op.From}, operands{"x": byHead(x), "y": written(byHead(n))})
	default:
		if !c.describeRecurrent(n) && !c.describeExperts(n) && !c.describeAcross(n) && !c.describePicture(n) {
			return nil, fmt.Errorf("the webgpu backend has no kernel for %s, a %s", n, n.Op.Kind())
		}
	}
	return c, nil
}

// several is the constant by which a recurrent kernel knows that each lane has a state. The picks of its rows are lanes.
const several = "SEVERAL"

func (c *call) describeRecurrent(n *graph.Node) bool {
	switch op := n.Op.(type) {
	case graph.Convolve:
		c.set(shapes{"TAPS": op.Weight.Columns()},
			operands{"w": vector(op.Weight), "bias": vector(op.Bias), "state": {state: op.State, width: n.Width(0), output: true}})
		c.need("ACTIVATION", int(op.Function), int(graph.Identity))
	case graph.DeltaRule:
		c.set(shapes{"H": n.Shape[0], "KEY_HEADS": op.KeyHeads, "DK": op.State.Shape[1], "DV": n.Last()}, operands{
			"decay": whole(n.Inputs[1]), "strength": whole(n.Inputs[2]), "log_rate": vector(op.LogRate), "step_bias": vector(op.StepBias),
			"state": {state: op.State, width: n.Last(), output: true}, "y": written(byHead(n)),
		})
	case graph.Pool:
		modes := 0
		for i, mode := range op.Modes {
			modes |= int(mode) << (3 * i)
		}
		c.set(shapes{"W": n.Inputs[0].Width(0), "MODES": modes},
			operands{"skipped": {}, "state": {state: op.State, width: n.Width(0), output: true}})
		if len(n.Inputs) > 1 {
			c.operands["skipped"] = whole(n.Inputs[1])
		}
	default:
		return false
	}
	return true
}

func (c *call) describeExperts(n *graph.Node) bool {
	x := n.Inputs[0]
	switch op := n.Op.(type) {
	case graph.TopK:
		c.set(shapes{"N": x.Width(0), "CHOSEN": n.Width(0)}, nil)
	case graph.RouteWeights:
		c.set(shapes{"N": x.Width(0), "CHOSEN": n.Width(0), "NORMALISE": op.Normalise, "SCALED": op.Scale != nil},
			operands{"ids": whole(n.Inputs[1]), "scale": vector(op.Scale)})
	case graph.ExpertLinear:
		c.set(shapes{
			"K": x.Last(), "N": n.Last(), "EXPERTS": op.Weight.Shape[0], "CHOSEN": n.Shape[0], "SEPARATE": len(x.Shape) > 1,
			"FIRST": 0, "ENTRIES": op.Weight.Rows(),
		}, operands{"x": byHead(x), "ids": whole(n.Inputs[1]), "w": matrix(op.Weight), "y": written(byHead(n))})
		c.matrix = "w"
	case graph.Combine:
		c.set(shapes{"CHOSEN": n.Inputs[1].Width(0)}, operands{"x": byHead(x), "shares": whole(n.Inputs[1])})
	default:
		return false
	}
	return true
}

func (c *call) set(s shapes, o operands) {
	maps.Copy(c.shapes, s)
	maps.Copy(c.operands, o)
}

// normOffset makes an absent weight, which reads as zero, scale by one.
func normOffset(op graph.Norm) float32 {
	if op.Weight == nil {
		return 1
	}
	return op.Offset
}

// normFirst has a product apply an RMS norm to x itself. nil says that it applies none.
func (c *call) normFirst(norm *graph.Node) {
	c.set(shapes{"NORM": false, "NORM_OFFSET": float32(0), "EPSILON": float32(0)}, operands{"norm": {}})
	if norm != nil {
		op := norm.Op.(graph.Norm)
		c.set(shapes{"NORM": true, "EPSILON": op.Epsilon}, operands{"x": whole(norm.Inputs[0]), "norm": vector(op.Weight)})
		c.need("NORM_OFFSET", normOffset(op), float32(0))
	}
}

func ringSize(appended *graph.Node) int {
	if cache := appended.Op.(graph.Append).Cache; cache.Window > 0 {
		return cache.Window + graph.MaxRows
	}
	return 0
}

func (c *call) attend(n *graph.Node, op graph.Attention) {
	q, keys := n.Inputs[0], n.Inputs[1]
	c.shapes = shapes{
		"H": q.Shape[0], "KV_HEADS": keys.Shape[0], "D": q.Last(), "SCALE": op.Scale,
		"FRESH": false, "NORM": false, "NORM_OFFSET": float32(0), "EPSILON": float32(0), "PAIRS": 0, "ROPE_SCALE": float32(1),
	}
	c.operands = operands{"q": byHead(q), "k_cache": byHead(keys), "y": written(byHead(n)), "k": {}, "v": {}, "q_norm": {}, "k_norm": {}, "rotation": {}}
	if len(n.Inputs) > 2 {
		c.operands["v_cache"] = byHead(n.Inputs[2])
	}
	c.need("SOFTCAP", op.SoftCap, float32(0))
	c.need("WINDOW", op.Window, 0)
	c.need("RING", ringSize(keys), 0)
}

// rotations holds one table for each distinct RoPE, so that layers and plans share its upload.
var rotations sync.Map

func (c *call) rotate(op graph.RoPE) {
	pairs := len(op.Frequencies)
	table := append(slices.Clone(op.Frequencies), make([]float32, pairs)...)
	for i, axis := range op.Axes {
		table[pairs+i] = float32(axis)
	}
	shared, _ := rotations.LoadOrStore(string(asBytes(table)), weights.FromFloats("rotation", table, 2, pairs))
	c.set(shapes{"PAIRS": pairs}, operands{"rotation": matrix(shared.(*weights.Tensor))})
	c.need("ROPE_SCALE", op.Scale, float32(1))
}

// part is the call for the rows [from, to) of its matrix.
func (c *call) part(from, to int) *call {
	p := &call{op: c.op, shapes: maps.Clone(c.shapes), operands: maps.Clone(c.operands), needs: c.needs}
	w := p.operands[c.matrix]
	w.from, w.to = from, to
	p.operands[c.matrix] = w
	if c.shapes["ENTRIES"] != nil {
		p.set(shapes{"FIRST": from, "ENTRIES": to - from}, nil)
		p.needs = append(slices.Clone(c.needs), "FIRST", "ENTRIES")
		return p
	}
	p.shapes["N"] = to - from
	for _, name := range []string{"y", "bias", "residual"} {
		if o := p.operands[name]; !o.absent() {
			o.stride, o.offset, o.width = o.width, from, to-from
			p.operands[name] = o
		}
	}
	return p
}
