package graph

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

func zeros(shape ...int) *weights.Tensor {
	return weights.FromFloats("w", make([]float32, Shape(shape).Width(0)), shape...)
}

func TestMatches(t *testing.T) {
	const name = "layer.12.q_proj"
	for _, pattern := range []string{name, "*", "**", "layer.*.q_proj", "*.1*_proj", "layer.12.q_proj*", "logits  *q_proj"} {
		assert.True(t, Matches(pattern, name), pattern)
	}
	for _, pattern := range []string{"", " ", "layer.12", "q_proj", "layer.1.*", "layer.1?.q_proj", "layer.12.*.q_proj", "*proj*proj", "*q_*layer*"} {
		assert.False(t, Matches(pattern, name), pattern)
	}
}

func TestNodesAreNamedWithinTheirLayer(t *testing.T) {
	g := tinyModel(t)
	require.Equal(t, []string{
		"embed_out", "layer.0.layer_in", "layer.0.q_proj", "layer.0.k_proj", "layer.0.attn_scores", "layer.0.attn_probs",
		"layer.0.attn_out", "layer.0.head_out", "layer.0.o_proj", "layer.0.layer_out", "logits",
	}, g.Names())
	require.Nil(t, g.Node(""))
	require.Equal(t, 2*7, g.Node("layer.0.attn_probs").Width(7))
	require.Equal(t, Picked, g.Node("logits").Rows)
}

func TestBuilderReportsTheFirstShapeThatDoesNotFit(t *testing.T) {
	cache := func(b *Builder, shape ...int) *Node { return b.Append(b.Input("k", shape...), "cache", 0) }
	for message, build := range map[string]func(b *Builder, x *Node){
		"weight w has shape [12 5], but the model's config needs [5 12]": func(b *Builder, x *Node) {
			b.Slice(b.Linear(x, zeros(12, 5), nil, 5), 0, 9)
		},
		"has shape [4], but the model's config needs [5]":  func(b *Builder, x *Node) { b.Linear(x, zeros(5, 12), zeros(4), 5) },
		"has shape [12], but the model's config needs [4]": func(b *Builder, x *Node) { b.Norm(x, Norm{Weight: zeros(12)}) },
		"cannot rotate 3 pairs in a head of 4":             func(b *Builder, x *Node) { b.RoPE(x, RoPE{Frequencies: make([]float32, 3)}) },
		"axes for 1":                                       func(b *Builder, x *Node) { b.RoPE(x, RoPE{Frequencies: make([]float32, 2), Axes: []int{0}}) },
		"3 attention heads do not divide among 2":          func(b *Builder, x *Node) { b.Attention(x, cache(b, 2, 4), cache(b, 2, 4), Attention{}) },
		"do not fit each other":                            func(b *Builder, x *Node) { b.Attention(x, cache(b, 1, 4), cache(b, 1, 6), Attention{}) },
		"but y has rows of [11]":                           func(b *Builder, x *Node) { b.Add(x, b.Input("y", 11)) },
		"but pick has rows":                                func(b *Builder, x *Node) { b.Gated(x, b.Pick(x), SiLU) },
		"does not fit rows of [3 4]":                       func(b *Builder, x *Node) { b.AddVector(x, zeros(3)) },
		"x has no values 2 to 5":                           func(b *Builder, x *Node) { b.Slice(x, 2, 5) },
		"two tensors are named x":                          func(b *Builder, x *Node) { b.Alias(x, "x") },
		"at least two taps":                                func(b *Builder, x *Node) { b.Convolve(x, Convolve{Weight: zeros(12, 1)}) },
		"do not hold q, k and v":                           func(b *Builder, x *Node) { b.DeltaRule(x, x, x, DeltaRule{KeyHeads: 2}, 4, 4) },
		"cannot use 13 of 12 experts":                      func(b *Builder, x *Node) { b.TopK(x, 13) },
		"do not fit 2 experts":                             func(b *Builder, x *Node) { b.ExpertLinear(x, b.TopK(x, 2), zeros(12, 5, 4)) },
	} {
		b := NewBuilder(Tokens)
		build(b, b.Input("x", 3, 4))
		_, err := b.Graph()
		assert.ErrorContains(t, err, message)
	}
}

// Each op is given a weight in every field that can hold one, and has to list them all.
func TestOpsListAllTheirWeights(t *testing.T) {
	weighted := []Op{
		Lookup{}, Linear{}, HeadLinear{}, Norm{}, AddVector{}, RouteWeights{}, ExpertLinear{},
		Convolve{}, DeltaRule{}, Conv2D{}, GroupNorm{},
	}
	for _, empty := range weighted {
		op := reflect.New(reflect.TypeOf(empty)).Elem()
		var want []*weights.Tensor
		for _, field := range op.Fields() {
			if field.Type() == reflect.TypeFor[*weights.Tensor]() {
				want = append(want, zeros(len(want)+1))
				field.Set(reflect.ValueOf(want[len(want)-1]))
			}
		}
		assert.ElementsMatch(t, want, slices.Concat(op.Interface().(Op).Weights()), empty.Kind())
		assert.Empty(t, slices.Concat(empty.Weights()), empty.Kind())
	}
}
