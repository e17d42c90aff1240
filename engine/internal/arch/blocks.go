package arch

import (
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// projection is a linear module.
type projection struct {
	role         string
	weight, bias *weights.Tensor // [out, in]; [out] or nil
	deltas       []delta         // from LoRA adapters
}

// projection loads the linear module of that name, whose weight is [out, in].
func (b *builder) projection(module, role string, out, in int, biased bool) projection {
	p := projection{role: role, weight: b.store.get(module+".weight", Matrix, out, in)}
	if biased {
		p.bias = b.store.get(module+".bias", Small, out)
	}
	return b.adapt(module, p)
}

// part returns some outputs of a module that holds several projections. take picks the rows of a matrix.
func (p projection) part(role string, take func(*weights.Tensor) *weights.Tensor) projection {
	part := projection{role: role, weight: take(p.weight)}
	if p.bias != nil {
		part.bias = take(p.bias.Reshaped(p.weight.Rows(), 1)).Reshaped(part.weight.Rows())
	}
	for _, d := range p.deltas {
		part.deltas = append(part.deltas, delta{down: d.down, up: take(d.up), scale: d.scale})
	}
	return part
}

// split cuts a module's outputs into equal runs, one for each role.
func (p projection) split(roles ...string) []projection {
	size := p.weight.Rows() / len(roles)
	parts := make([]projection, len(roles))
	for i, role := range roles {
		parts[i] = p.part(role, func(t *weights.Tensor) *weights.Tensor { return t.RowRange(i*size, (i+1)*size) })
	}
	return parts
}

// project applies a module to x, giving rows of that shape.
func (b *builder) project(x *graph.Node, p projection, shape ...int) *graph.Node {
	return b.addDeltas(b.Linear(x, p.weight, p.bias, shape...).For(p.role), x, p.deltas)
}

// rmsNorm loads an RMS norm that multiplies by offset + weight.
func (b *builder) rmsNorm(module string, size int, offset float32) *graph.Norm {
	norm := b.bareNorm()
	norm.Weight, norm.Offset = b.store.get(module+".weight", Small, size), offset
	return norm
}

// bareNorm is an RMS norm with no weight.
func (b *builder) bareNorm() *graph.Norm {
	return &graph.Norm{Epsilon: float32(b.config.number("rms_norm_eps"))}
}

// layerNorm loads a norm that subtracts the mean and adds a bias.
func (b *builder) layerNorm(module string, size int) *graph.Norm {
	weight, bias := module+".weight", module+".bias"
	if b.store.has(module + ".gamma") { // checkpoints that came from TensorFlow
		weight, bias = module+".gamma", module+".beta"
	}
	return &graph.Norm{
		Weight: b.store.get(weight, Small, size), Bias: b.store.get(bias, Small, size),
		Epsilon: float32(b.config.number("layer_norm_eps")), Centre: true,
	}
}

// normed applies a norm, if there is one.
func (b *builder) normed(x *graph.Node, norm *graph.Norm, at site) *graph.Node {
	if norm == nil {
		return x
	}
	return b.Norm(x, *norm).As(at.name).For(at.role)
}

var activations = map[string]graph.Activation{
	"silu": graph.SiLU, "swish": graph.SiLU,
	"gelu": graph.GELU, "gelu_python": graph.GELU,
	"gelu_new": graph.GELUTanh, "gelu_fast": graph.GELUTanh, "gelu_pytorch_tanh": graph.GELUTanh,
	"relu": graph.ReLU, "sigmoid": graph.Sigmoid, "tanh": graph.Tanh, "linear": graph.Identity,
}

func (b *builder) activation() graph.Activation {
	function, ok := activations[b.Activation]
	if !ok {
		b.config.refuse("hidden_act", "one of "+sortedKeys(activations))
	}
	return function
}

// gatedNames names the modules of a gated feed-forward block.
type gatedNames struct{ gate, up, down string }

var mlpNames = gatedNames{"mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"}

// gatedFFN loads down(activation(gate(x)) × up(x)), of Shazeer 2020.
func (b *builder) gatedFFN(names gatedNames, inner int, biased bool) feedForward {
	gate := b.projection(names.gate, "gate_proj", inner, b.Width, biased)
	up := b.projection(names.up, "up_proj", inner, b.Width, biased)
	down := b.projection(names.down, "down_proj", b.Width, inner, biased)
	return func(x, _ *graph.Node) *graph.Node {
		x = b.Gated(b.project(x, gate, inner).As("ffn_gate"), b.project(x, up, inner).As("ffn_up"), b.activation())
		return b.project(x.As("ffn_act").For("activation"), down, b.Width).As("ffn_out")
	}
}

// plainFFN is down(activation(up(x))).
func (b *builder) plainFFN(up, down projection) feedForward {
	return func(x, _ *graph.Node) *graph.Node {
		x = b.Activate(b.project(x, up, b.Inner).As("ffn_up"), b.activation())
		return b.project(x.As("ffn_act").For("activation"), down, b.Width).As("ffn_out")
	}
}

// biasedFFN loads a plain feed-forward block whose two modules have biases.
func (b *builder) biasedFFN(up, down string) feedForward {
	return b.plainFFN(b.projection(up, "up_proj", b.Inner, b.Width, true), b.projection(down, "down_proj", b.Width, b.Inner, true))
}
