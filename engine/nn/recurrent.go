package nn

import (
	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Convolve is the causal convolution of each channel of x along the tokens, by a Weight [channels, taps].
// It works in a family, once in a layer.
func (x Value) Convolve(filter Value) Value {
	b := x.builder
	return b.recurrent("Convolve", func(g *graph.Builder) *graph.Node {
		op := graph.Convolve{Weight: b.stored("Convolve", filter), Function: graph.Identity}
		return g.Convolve(b.rowOfTokens("Convolve", x), op)
	})
}

// DeltaRule is the sizes and the weights of a gated delta rule (Yang et al. 2024).
type DeltaRule struct {
	KeyHeads, KeySize, ValueSize int
	LogRate, StepBias            Value // Weights [heads]
}

// DeltaRule keeps a state of fixed size for each head, and gives [heads, value size]. qkv has queries, keys and values
// end to end. Of decay and strength [heads], the state shrinks by exp(-exp(LogRate) × softplus(decay + StepBias)), and
// a value is written by sigmoid(strength). It works in a family, once in a layer.
func (b *Builder) DeltaRule(qkv, decay, strength Value, rule DeltaRule) Value {
	const op = "DeltaRule"
	return b.recurrent(op, func(g *graph.Builder) *graph.Node {
		row := func(x Value) *graph.Node { return b.rowOfTokens(op, x) }
		own := graph.DeltaRule{KeyHeads: rule.KeyHeads}
		own.LogRate, own.StepBias = b.stored(op, rule.LogRate), b.stored(op, rule.StepBias)
		return g.DeltaRule(row(qkv), row(decay), row(strength), own, rule.KeySize, rule.ValueSize)
	})
}

// recurrent adds an op with a state, whose name is its layer's.
func (b *Builder) recurrent(op string, build func(g *graph.Builder) *graph.Node) Value {
	return b.loaded(op, func(a *arch.Builder) *graph.Node {
		n := build(a.Sketch)
		twice := a.Sketch.Nodes().Has(func(other *graph.Node) bool {
			return other != n && other.State() != nil && other.State().Name == n.State().Name
		})
		a.Sketch.Require(!twice, "a layer can have only one")
		return n
	})
}

func (b *Builder) stored(op string, w Value) *weights.Tensor {
	constant, ok := b.operand(op, w).Op.(graph.Constant)
	if !ok {
		fail("%s takes its weights just as Weight gives them", op)
	}
	return constant.Value
}
