package arch

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// encoder is how a vision tower's layers differ: pre-norm ones, with layer norms and a bias on every product.
type encoder struct {
	inputNorm, ffnNorm, finalNorm string
	output, up, down              string
	loadQKV                       func() [3]projection
	rope                          *graph.RoPE // or nil
}

// encode runs a tower's layers on its embedded patches x [W], and declares its output.
func (b *Builder) encode(x *graph.Node, e encoder) {
	for index := range b.Layers {
		b.enter(index)
		x = b.Alias(x, "layer_in")
		h := b.layerNorm(x, e.inputNorm).As("post_input_norm").For("input_norm")
		x = b.Add(x, b.attendToPatches(h, e).As("o_proj")).As("post_attn").For("attn_residual")

		h = b.layerNorm(x, e.ffnNorm).As("ffn_in").For("post_attn_norm")
		h = b.project(h, b.projection(e.up, "up_proj", b.Inner, b.Width, true), b.Inner).As("ffn_up")
		h = b.Activate(h, ActivationOf(b, b.Activation)).As("ffn_act").For("activation")
		h = b.project(h, b.projection(e.down, "down_proj", b.Width, b.Inner, true), b.Width).As("ffn_out")
		x = b.Add(x, h).As("layer_out").For("ffn_residual")
	}
	b.enter(graph.NoLayer)
	b.Output(b.layerNorm(b.Alias(x, PreFinalNorm), e.finalNorm).As(FinalNorm).For(FinalNorm))
}

// attendToPatches has caches of other names than the language model's, with which it shares sessions.
func (b *Builder) attendToPatches(x *graph.Node, e encoder) *graph.Node {
	var qkv [3]*graph.Node // [H, D]
	for i, p := range e.loadQKV() {
		qkv[i] = b.project(x, p, b.Heads, b.HeadSize).As(p.role)
	}
	q, k, v := qkv[0], qkv[1], qkv[2]
	if e.rope != nil {
		q, k = b.RoPE(q, *e.rope).As("q_rope").For("rope_q"), b.RoPE(k, *e.rope).As("k_rope").For("rope_k")
	}
	op := graph.Attention{Scale: float32(1 / math.Sqrt(float64(b.HeadSize)))}
	heads := b.Attention(q, b.Append(k, "patch_k_cache", 0), b.Append(v, "patch_v_cache", 0), op).As("attn_out")
	return b.mergeHeads(heads, b.projection(e.output, "o_proj", b.Width, heads.Width(0), true))
}

func (b *Builder) layerNorm(x *graph.Node, module string) *graph.Node {
	return b.Norm(x, graph.Norm{
		Weight: b.store.get(module+".weight", Small, x.Last()), Bias: b.store.get(module+".bias", Small, x.Last()),
		Epsilon: float32(b.Settings.Number("layer_norm_eps")), Centre: true,
	})
}

var qkvRoles = [3]string{"q_proj", "k_proj", "v_proj"}
