package families

import "github.com/dopplernb/dopplernb/engine/nn"

// phi3 is Phi-3 (Abdin et al. 2024): a Llama that stores q, k and v as one module, and gate and up as another.
func phi3(b *nn.Builder) nn.Value {
	c := b.Config()
	rotation, how := c.Rotation(c.HeadSize), nn.Attention{Window: c.Whole("sliding_window")}
	queries, keys := c.Heads*c.HeadSize, c.KVHeads*c.HeadSize

	x := b.Embed("embed_tokens", "lm_head", 1) // [W]
	x = b.Layers(x, func(_ int, x nn.Value) nn.Value {
		h := rmsNorm(b, x, "input_layernorm").As("post_input_norm")
		qkv := h.Linear("self_attn.qkv_proj", false, queries+2*keys)
		q := qkv.Slice(0, queries).Reshape(-1, c.HeadSize).As("q_proj") // [H, D]
		k := qkv.Slice(queries, queries+keys).Reshape(-1, c.HeadSize).As("k_proj")
		v := qkv.Slice(queries+keys, queries+2*keys).Reshape(-1, c.HeadSize).As("v_proj")
		q, k = q.RoPE(rotation).As("q_rope"), k.RoPE(rotation).As("k_rope")
		h = b.Attention(q, k, v, how).As("attn_out").Linear("self_attn.o_proj", false, c.Width).As("o_proj")
		x = x.Add(h).As("post_attn")

		both := rmsNorm(b, x, "post_attention_layernorm").As("ffn_in").Linear("mlp.gate_up_proj", false, 2*c.Inner)
		gate, up := both.Slice(0, c.Inner).As("ffn_gate"), both.Slice(c.Inner, 2*c.Inner).As("ffn_up")
		h = gate.Activate(c.Activation).Mul(up).As("ffn_act")
		return x.Add(h.Linear("mlp.down_proj", false, c.Width).As("ffn_out"))
	})
	return b.Unembed(rmsNorm(b, x, "norm"))
}
