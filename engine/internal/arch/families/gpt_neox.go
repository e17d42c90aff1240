package families

import "github.com/dopplernb/dopplernb/engine/nn"

// gptNeoX is GPT-NeoX (Black et al. 2022) and Pythia. It rotates a part of each head, and stores each head's q, k and v
// together. With the parallel residual, both blocks of a layer read the same stream.
func gptNeoX(b *nn.Builder) nn.Value {
	c, head := b.Config(), "embed_out"
	rotation, biased, size := c.Rotation(c.HeadSize), c.Flag("attention_bias"), c.HeadSize
	if b.Has("/lm_head.weight") { // as transformers 5 holds it
		head = "lm_head"
	}

	x := b.Embed("embed_in", head, 1) // [W]
	x = b.Layers(x, func(_ int, x nn.Value) nn.Value {
		h := layerNorm(b, x, "input_layernorm").As("post_input_norm")
		qkv := h.Linear("attention.query_key_value", biased, c.Heads, 3*size) // [H, 3 D]
		q := qkv.Slice(0, size).As("q_proj")
		k := qkv.Slice(size, 2*size).As("k_proj")
		v := qkv.Slice(2*size, 3*size).As("v_proj")
		q, k = q.RoPE(rotation).As("q_rope"), k.RoPE(rotation).As("k_rope")
		h = b.Attention(q, k, v, nn.Attention{}).As("attn_out").Linear("attention.dense", biased, c.Width).As("o_proj")

		attended := x.Add(h)
		if !c.Flag("use_parallel_residual") {
			x = attended.As("post_attn")
		}
		h = layerNorm(b, x, "post_attention_layernorm").As("ffn_in")
		return attended.Add(plainFFN(b, h, "mlp.dense_h_to_4h", "mlp.dense_4h_to_h").As("ffn_out"))
	})
	return b.Unembed(layerNorm(b, x, "final_layer_norm"))
}
