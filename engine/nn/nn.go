// Package nn builds modules: small functions of tensors that run on any backend, and have derivatives.
//
// A module is written for one row, such as one token's residual stream, and runs on every row. Shapes are those of a
// row, and broadcast as in NumPy. The function only describes the computation, so it is called once for each place
// where the module is used, and a Go if cannot see any values: use Where.
//
//	sae := func(b *nn.Builder, x nn.Value) nn.Value {
//		features := x.Sub(b.Weight("b_dec")).MatMul(b.Weight("W_enc")).Add(b.Weight("b_enc")).ReLU().As("features")
//		return features.MatMul(b.Weight("W_dec")).Add(b.Weight("b_dec"))
//	}
//
// Splice, Apply, MetricOf and Train take a module and its weights. A wrong shape is an error of that call.
package nn

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/module"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Module is a function of a row.
type Module = func(b *Builder, x Value) Value

// Weights is a module's, by name.
type Weights = map[string]*tensor.Tensor

// Builder gives a module its weights and constants. It lasts only as long as the module's function runs.
type Builder struct {
	call   *module.Call
	caches int
}

// Value is a tensor of a module: a row for each token, or one for all if it follows from weights alone.
type Value struct {
	builder *Builder
	node    *graph.Node
}

// fault is the panic with which a module's function is left.
type fault struct{ error }

func (f fault) Unwrap() error { return f.error }

func fail(format string, arguments ...any) { panic(fault{fmt.Errorf(format, arguments...)}) }

func init() { module.Run = run }

func run(function any, c *module.Call) (output *graph.Node, err error) {
	b := &Builder{call: c}
	defer func() {
		b.call = nil
		if caught := recover(); caught != nil {
			f, ok := caught.(fault)
			if !ok {
				panic(caught)
			}
			err = f.error
		}
	}()
	result := function.(Module)(b, Value{b, c.Input})
	if result.builder != b {
		return nil, errors.New("the module returns a Value that it did not make")
	}
	return result.node, nil
}

func (b *Builder) graph() *module.Call {
	if b == nil || b.call == nil {
		fail("a Builder and its Values work only inside the module's function that was given them")
	}
	return b.call
}

// made returns what build adds, unless the graph refuses it.
func (b *Builder) made(op string, build func(g *graph.Builder) *graph.Node) Value {
	g := b.graph()
	n := build(g.Builder)
	if err := g.Err(); err != nil {
		fail("%s: %w", op, err)
	}
	return Value{b, n}
}

// Weight returns the weight of a name. Every weight that a module is given has to be read.
func (b *Builder) Weight(name string) Value {
	g := b.graph()
	w := g.Weights[name]
	if w == nil {
		fail("there is no weight %q; the module was given %q", name, slices.Sorted(maps.Keys(g.Weights)))
	}
	g.Used[name] = true
	return Value{b, g.Constant(w)}
}

// Constant returns a tensor or a number, which training leaves as it is.
func (b *Builder) Constant(tensorOrNumber any) Value {
	return Value{b, b.operand("Constant", tensorOrNumber)}
}

// operand takes a Value, a tensor or a number.
func (b *Builder) operand(op string, value any) *graph.Node {
	g := b.graph()
	switch value := value.(type) {
	case Value:
		if value.builder != b {
			fail("%s: a Value is empty, or belongs to another call of a module", op)
		}
		return value.node
	case *tensor.Tensor:
		if value == nil || value.Len() == 0 {
			fail("%s: the tensor is nil or empty", op)
		}
		return g.Constant(weights.FromFloats("constant", value.Floats(), graph.Shape(value.Shape()).Padded(1)...))
	case int:
		return g.Number(float32(value))
	case float32:
		return g.Number(value)
	case float64:
		return g.Number(float32(value))
	}
	fail("%s takes a Value, a tensor or a number, not %T", op, value)
	return nil
}

// At returns [1], which is one at a position of the prompt and zero elsewhere. -1 is the prompt's last token.
func (b *Builder) At(position int) Value {
	g := b.graph()
	if rows := g.Input.Rows; rows != graph.Tokens {
		fail("At needs a module that is spliced in among tokens, but this one runs on %v", rows)
	}
	g.Positions = append(g.Positions, position)
	return Value{b, g.InputOf(g.Input.Rows, module.PositionInput(position), 1)}
}

// Shape is that of a row.
func (x Value) Shape() []int {
	x.builder.graph()
	return slices.Clone(x.node.Shape)
}

// As returns the value under a name, at which it can be traced, edited and differentiated. Spliced in at
// "layer.8.layer_in", "features" is "layer.8.layer_in.features". An edit changes what As returns, and not x.
func (x Value) As(name string) Value {
	g := x.builder.graph()
	if name == "" || strings.ContainsAny(name, "* \t\n#") {
		fail("As: %q cannot be a tensor's name", name)
	}
	if g.Nodes().Has(func(n *graph.Node) bool { return n.Name == g.Prefix+name }) {
		fail("As: two tensors are named %q", name)
	}
	n := x.node
	if n.Rows == graph.Single {
		n = g.Stretch(n, g.Slice(g.Reshape(g.Input, g.Input.Width(0)), 0, 1))
	}
	n = g.Alias(n, name)
	n.Name = g.Prefix + name
	return Value{x.builder, n}
}
