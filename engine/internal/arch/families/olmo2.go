package families

import "github.com/dopplernb/dopplernb/engine/nn"

// olmo2 is OLMo 2 (Team OLMo 2024). Each block reads the stream as it is, and its output is normed.
// Queries and keys are normed over all their heads at once.
func olmo2(b *nn.Builder) nn.Value {
	c := b.Config()
	rotation, biased := c.Rotation(c.HeadSize), c.Flag("attention_bias")
	normAll := func(x nn.Value, module string) nn.Value {
		return rmsNorm(b, x.Reshape(-1), module).Reshape(x.Shape()...)
	}

	x := b.Embed("embed_tokens", "lm_head", 1) // [W]
	x = b.Layers(x, func(_ int, x nn.Value) nn.Value {
		h := x.As("post_input_norm")
		q := h.Linear("self_attn.q_proj", biased, c.Heads, c.HeadSize).As("q_proj") // [H, D]
		k := h.Linear("self_attn.k_proj", biased, c.KVHeads, c.HeadSize).As("k_proj")
		v := h.Linear("self_attn.v_proj", biased, c.KVHeads, c.HeadSize).As("v_proj")
		q, k = normAll(q, "self_attn.q_norm").As("q_norm"), normAll(k, "self_attn.k_norm").As("k_norm")
		q, k = q.RoPE(rotation).As("q_rope"), k.RoPE(rotation).As("k_rope")
		h = b.Attention(q, k, v, nn.Attention{}).As("attn_out").Linear("self_attn.o_proj", biased, c.Width).As("o_proj")
		x = x.Add(rmsNorm(b, h, "post_attention_layernorm").As("o_norm")).As("post_attn")

		h = gatedFFN(b, x.As("ffn_in"), c.Inner, false).As("ffn_out")
		return x.Add(rmsNorm(b, h, "post_feedforward_layernorm").As("ffn_out_norm"))
	})
	return b.Unembed(rmsNorm(b, x, "norm"))
}
