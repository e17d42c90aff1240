package nn

import (
	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// apply adds a function of x and of other operands, each a Value, a tensor or a number.
func (x Value) apply(op string, function graph.Function, others ...any) Value {
	b := x.builder
	inputs, shape := []*graph.Node{b.operand(op, x)}, x.node.Shape
	for _, other := range others {
		n := b.operand(op, other)
		joined, ok := graph.Broadcast(shape, n.Shape)
		if !ok {
			fail("%s: the shapes %v and %v do not broadcast", op, shape, n.Shape)
		}
		inputs, shape = append(inputs, n), joined
	}
	return b.made(op, func(g *graph.Builder) *graph.Node { return g.Map(function, inputs...) })
}

// Add is x + y, where y is a Value, a tensor or a number, as in all that follow.
func (x Value) Add(y any) Value { return x.apply("Add", graph.Plus, y) }

// Sub is x − y.
func (x Value) Sub(y any) Value { return x.apply("Sub", graph.Minus, y) }

// Mul is x × y, value by value.
func (x Value) Mul(y any) Value { return x.apply("Mul", graph.Times, y) }

// Div is x / y.
func (x Value) Div(y any) Value { return x.apply("Div", graph.Over, y) }

// Maximum is the larger of x and y, value by value.
func (x Value) Maximum(y any) Value { return x.apply("Maximum", graph.Larger, y) }

// Less is one where x < y, and zero elsewhere. No comparison has a derivative.
func (x Value) Less(y any) Value { return x.apply("Less", graph.Less, y) }

// Greater is one where x > y, and zero elsewhere.
func (x Value) Greater(y any) Value {
	return Value{x.builder, x.builder.operand("Greater", y)}.apply("Greater", graph.Less, x)
}

// Equal is one where x = y, and zero elsewhere.
func (x Value) Equal(y any) Value { return x.apply("Equal", graph.Equal, y) }

// Where is yes where the test is not zero, and no elsewhere.
func (b *Builder) Where(test Value, yes, no any) Value {
	return Value{b, b.operand("Where", test)}.apply("Where", graph.Where, yes, no)
}

// Exp is eˣ.
func (x Value) Exp() Value { return x.apply("Exp", graph.Exp) }

// Log is the natural logarithm.
func (x Value) Log() Value { return x.apply("Log", graph.Log) }

// Sqrt is the square root.
func (x Value) Sqrt() Value { return x.apply("Sqrt", graph.Sqrt) }

// Square is x × x.
func (x Value) Square() Value { return x.Mul(x) }

// Abs is the absolute value.
func (x Value) Abs() Value { return x.Maximum(x.Mul(-1)) }

// Detach is x as a constant, through which no gradient goes.
func (x Value) Detach() Value { return x.apply("Detach", graph.Detach) }

func (x Value) activate(op string, function graph.Activation) Value {
	return x.unary(op, func(g *graph.Builder, n *graph.Node) *graph.Node { return g.Activate(n, function) })
}

// Activate applies the activation that transformers knows by a name, such as a config's "gelu_new".
func (x Value) Activate(name string) Value {
	x.builder.graph()
	return x.activate("Activate", arch.ActivationOf(x.builder.family, name))
}

// SoftCap is limit × tanh(x / limit).
func (x Value) SoftCap(limit float64) Value {
	return x.unary("SoftCap", func(g *graph.Builder, n *graph.Node) *graph.Node {
		g.Require(limit > 0, "got a limit of %v", limit)
		return g.SoftCap(n, float32(limit)).For("softcap")
	})
}

// ReLU is x where that is positive, and zero elsewhere.
func (x Value) ReLU() Value { return x.activate("ReLU", graph.ReLU) }

// GELU is the exact form.
func (x Value) GELU() Value { return x.activate("GELU", graph.GELU) }

// GELUTanh is GELU's form with a tanh, as GPT-2 has it.
func (x Value) GELUTanh() Value { return x.activate("GELUTanh", graph.GELUTanh) }

// SiLU is x times its sigmoid.
func (x Value) SiLU() Value { return x.activate("SiLU", graph.SiLU) }

// Sigmoid is 1 / (1 + e⁻ˣ).
func (x Value) Sigmoid() Value { return x.activate("Sigmoid", graph.Sigmoid) }

// Tanh is the hyperbolic tangent.
func (x Value) Tanh() Value { return x.activate("Tanh", graph.Tanh) }
