package arch

// llama is the decoder of Touvron et al. 2023: RMS norms, rotary grouped-query attention and a gated feed-forward block.
// Mistral adds a sliding window, Qwen2 biases on q, k and v, and Qwen3 norms on q and k.
func llama(b *builder) {
	llamaWith(b, func(l *layer) { l.ffn = b.gatedFFN(mlpNames, b.Inner, b.config.flag("mlp_bias")) })
}

// llamaWith builds a Llama in which addFFN gives each layer its feed-forward block.
func llamaWith(b *builder, addFFN func(*layer)) {
	c := b.config
	b.readDimensions()
	rope := b.rope(b.ropeSettings(), b.HeadSize, false)
	windowed := c.flag("use_sliding_window") && c.has("sliding_window")
	types := b.layerTypes(slidingAttention, func(index int) bool { return windowed && index >= c.whole("max_window_layers") })

	x, head := b.embed("embed_tokens.weight", 1)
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
		addFFN(&l)
		return l
	})
	b.unembed(x, b.rmsNorm("norm", b.Width, 0), head, 0)
}
