// Package nn builds modules and whole models: functions of tensors that run on any backend, and have derivatives.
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
// A Family is written in the same way, and takes its weights and its config from a checkpoint.
package nn

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/module"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Module is a function of a row.
type Module = func(b *Builder, x Value) Value

// Weights is a module's, by name.
type Weights = map[string]*tensor.Tensor

// Builder gives a module or a family its weights and constants. It lasts only as long as that function runs.
type Builder struct {
	call   *module.Call
	family *arch.Builder // nil in a module
	config *Config

	attentions map[string]int         // how many each layer has
	caches     map[cached]*graph.Node // the Appends
}

// Value is a tensor of a module: a row for each token, or one for all if it follows from weights alone.
type Value struct {
	builder *Builder
	node    *graph.Node
}

// fail leaves the function of a module or a family with an error.
func fail(format string, arguments ...any) { arch.Fail(format, arguments...) }

func init() { module.Run, arch.Draw = runModule, runFamily }

func newBuilder(c *module.Call) *Builder {
	return &Builder{call: c, attentions: map[string]int{}, caches: map[cached]*graph.Node{}}
}

func runModule(function any, c *module.Call) (output *graph.Node, err error) {
	b := newBuilder(c)
	defer func() { b.call = nil }()
	err = arch.Attempt(func() { output = b.returned("module", function.(Module)(b, Value{b, c.Input})) })
	return output, err
}

func (b *Builder) returned(by string, result Value) *graph.Node {
	if result.builder != b {
		fail("the %s returns a Value that it did not make", by)
	}
	return result.node
}

func (b *Builder) graph() *module.Call {
	if b == nil || b.call == nil {
		fail("a Builder and its Values work only inside the module's function that was given them")
	}
	return b.call
}

// largestRow is the most values that a tensor may have for one row.
const largestRow = 1 << 26

// made returns what build adds, unless the graph refuses it.
func (b *Builder) made(op string, build func(g *graph.Builder) *graph.Node) Value {
	g := b.graph()
	n := build(g.Builder)
	if err := g.Err(); err != nil {
		fail("%s: %w", op, err)
	}
	if n.Rows != graph.Single && n.Width(1) > largestRow {
		fail("%s gives the shape %v for each row, which is more than %d values: look at what it broadcasts",
			op, n.Shape, largestRow)
	}
	if n.Width(1) > largestRow {
		if err := host.CheckMore(fmt.Sprintf("%s, which gives the shape %v,", op, n.Shape), 4*int64(n.Width(1))); err != nil {
			fail("%w", err)
		}
	}
	return Value{b, n}
}

// Weight returns the weight of a name, and checks its shape if that is given. Every weight has to be read.
//
// A family names it without the checkpoint's prefix, such as "model.", and within a layer without the layer's.
// A name that begins with a slash is taken whole.
func (b *Builder) Weight(name string, shape ...int) Value {
	g := b.graph()
	if b.family != nil {
		return Value{b, g.Constant(b.family.Weight(name, shape))}
	}
	w := g.Weights[name]
	if w == nil {
		fail("there is no weight %q; the module was given %q", name, slices.Sorted(maps.Keys(g.Weights)))
	}
	if shape != nil && !slices.Equal(shape, w.Shape) {
		fail("the weight %q has the shape %v, not %v", name, w.Shape, shape)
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
		return g.Constant(weights.FromFloats(arch.ConstantName, value.Floats(), graph.Shape(value.Shape()).Padded(1)...))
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
	if b.family != nil || g.Input.Rows != graph.Tokens {
		fail("At needs a module that is spliced in among tokens")
	}
	g.Positions = append(g.Positions, position)
	return Value{b, g.InputOf(g.Input.Rows, module.PositionInput(position), 1)}
}

// Shape is that of a row.
func (x Value) Shape() []int {
	x.builder.graph()
	return slices.Clone(x.node.Shape)
}

// Size is that of the last axis.
func (x Value) Size() int { return x.builder.operand("Size", x).Last() }

// prefix goes before the names that are given now.
func (b *Builder) prefix() string {
	if b.family != nil {
		return b.family.LayerPrefix()
	}
	return b.graph().Prefix
}

// As returns the value under a name, at which it can be traced, edited and differentiated. In a module that is spliced
// in at "layer.8.layer_in", "features" is "layer.8.layer_in.features", and an edit changes what As returns, and not x.
// In a family's layer 3, "q_proj" is "layer.3.q_proj", and a first name is that of x itself.
func (x Value) As(name string) Value {
	g := x.builder.graph()
	if name == "" || strings.ContainsAny(name, "* \t\n#") {
		fail("As: %q cannot be a tensor's name", name)
	}
	n, whole := x.node, x.builder.prefix()+name
	if g.Nodes().Has(func(n *graph.Node) bool { return n.Name == whole }) {
		fail("As: two tensors are named %q", name)
	}
	if family := x.builder.family; family != nil {
		if n.Rows == graph.Single {
			fail("As: %q would be the same for every token, and a family names no such value", name)
		}
		return Value{x.builder, family.Named(n, name)}
	}
	n = g.Alias(g.ForEachRow(n), name)
	n.Name = whole
	return Value{x.builder, n}
}
