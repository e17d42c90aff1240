package arch

import "github.com/dopplernb/dopplernb/engine/internal/graph"

// llama is the decoder of Touvron et al. 2023: RMS norms, rotary grouped-query attention and a gated feed-forward block.
// Mistral adds a sliding window, Qwen2 biases on q, k and v, and Qwen3 norms on q and k.
func llama(b *builder) { llamaWith(b, llamaChanges{}) }

// llamaChanges is what other families do to a Llama.
type llamaChanges struct {
	route     func(*layer)                    // may give a layer its feed-forward block
	admit     func(x *graph.Node) *graph.Node // puts pictures among the embedded tokens
	threeAxes bool                            // RoPE follows time, height and width
}

func llamaWith(b *builder, changes llamaChanges) {
	c := b.config
	b.readDimensions()
	rope := b.rope(b.ropeSettings(), b.HeadSize, false)
	if changes.threeAxes {
		rope.Axes = b.interleavedAxes(len(rope.Frequencies))
	}
	types := b.layerTypes(slidingAttention, func(index int) bool { // the window is read last, so that one which no layer gets is refused
		return c.flag("use_sliding_window") && index >= c.whole("max_window_layers") && c.has("sliding_window")
	})

	x, head := b.embed("embed_tokens.weight", 1)
	if changes.admit != nil {
		x = changes.admit(x)
	}
	x = b.decoderLayers(x.As("embed_out"), func(index int) layer {
		a := b.attention()
		a.loadQKV(1, c.flag("attention_bias") || c.flag("qkv_bias"))
		a.loadOutput("self_attn.o_proj", c.flag("attention_bias"))
		if c.flag("qk_norm") {
			a.loadNorms("self_attn.q_norm", "self_attn.k_norm", 0)
		}
		a.rope, a.Window = rope, b.window(types[index])

		l := layer{
			inputNorm: b.rmsNorm("input_layernorm", b.Width, 0),
			mixer:     a.apply,
			ffnNorm:   b.rmsNorm("post_attention_layernorm", b.Width, 0),
		}
		if changes.route != nil {
			changes.route(&l)
		}
		if !l.routes {
			l.ffn = b.gatedFFN(mlpNames, b.Inner, c.flag("mlp_bias"))
		}
		return l
	})
	b.unembed(x, b.rmsNorm("norm", b.Width, 0), head, 0)
}
