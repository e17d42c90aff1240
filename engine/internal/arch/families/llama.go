package families

import "github.com/dopplernb/dopplernb/engine/nn"

// llama is the decoder of Touvron et al. 2023: RMS norms, rotary grouped-query attention and a gated feed-forward block.
// Mistral adds a sliding window, Qwen2 biases on q, k and v, and Qwen3 norms on q and k.
func llama(b *nn.Builder) nn.Value {
	c := b.Config()
	rotation, types := c.Rotation(c.HeadSize), llamaLayerTypes(c)

	x := b.Embed("embed_tokens", "lm_head", 1) // [W]
	x = b.Layers(x, func(index int, x nn.Value) nn.Value {
		h := rmsNorm(b, x, "input_layernorm").As("post_input_norm")
		h = llamaAttention(b, h, rotation, nn.Attention{Window: window(c, types[index])}).As("o_proj")
		x = x.Add(h).As("post_attn")

		h = rmsNorm(b, x, "post_attention_layernorm").As("ffn_in")
		return x.Add(gatedFFN(b, h, c.Inner, c.Flag("mlp_bias")).As("ffn_out"))
	})
	return b.Unembed(rmsNorm(b, x, "norm"))
}

// llamaAttention is the attention block, from its normed input [W] to its output [W].
func llamaAttention(b *nn.Builder, x nn.Value, rotation nn.Rotation, how nn.Attention) nn.Value {
	c := b.Config()
	biased := c.Flag("attention_bias") || c.Flag("qkv_bias")
	q := x.Linear("self_attn.q_proj", biased, c.Heads, c.HeadSize).As("q_proj") // [H, D]
	k := x.Linear("self_attn.k_proj", biased, c.KVHeads, c.HeadSize).As("k_proj")
	v := x.Linear("self_attn.v_proj", biased, c.KVHeads, c.HeadSize).As("v_proj")
	if c.Flag("qk_norm") {
		q, k = rmsNorm(b, q, "self_attn.q_norm").As("q_norm"), rmsNorm(b, k, "self_attn.k_norm").As("k_norm")
	}
	q, k = q.RoPE(rotation).As("q_rope"), k.RoPE(rotation).As("k_rope")
	return b.Attention(q, k, v, how).As("attn_out").Linear("self_attn.o_proj", c.Flag("attention_bias"), c.Width)
}

// llamaLayerTypes reads the window last, so that one which no layer gets is refused.
func llamaLayerTypes(c *nn.Config) []string {
	return c.LayerTypes("sliding_attention", func(index int) bool {
		return c.Flag("use_sliding_window") && index >= c.Whole("max_window_layers") && c.Has("sliding_window")
	})
}
