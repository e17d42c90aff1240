package families

import "github.com/dopplernb/dopplernb/engine/nn"

// bert is the encoder of Devlin et al. 2018. Every token sees the whole text, and each norm follows its residual sum.
func bert(b *nn.Builder) nn.Value {
	c := b.Config()
	b.Bidirectional()

	x := b.Embed("embeddings.word_embeddings", "lm_head", 1).As("token_embed") // [W]
	segments := b.Weight("embeddings.token_type_embeddings.weight", c.Count("type_vocab_size"), c.Width)
	x = x.Add(segments.Gather(0).Reshape(-1)) // a lone text is all of the first segment
	x = layerNorm(b, x.Add(b.Positions("embeddings.position_embeddings", 0).As("position_embed")), "embeddings.LayerNorm")

	x = b.Layers(x, func(_ int, x nn.Value) nn.Value {
		h := x.As("post_input_norm")
		q := h.Linear("attention.self.query", true, c.Heads, c.HeadSize).As("q_proj") // [H, D]
		k := h.Linear("attention.self.key", true, c.Heads, c.HeadSize).As("k_proj")
		v := h.Linear("attention.self.value", true, c.Heads, c.HeadSize).As("v_proj")
		h = b.Attention(q, k, v, nn.Attention{}).As("attn_out").Linear("attention.output.dense", true, c.Width).As("o_proj")
		x = layerNorm(b, x.Add(h).As("attn_sum"), "attention.output.LayerNorm").As("post_attn")

		h = plainFFN(b, x.As("ffn_in"), "intermediate.dense", "output.dense").As("ffn_out")
		return layerNorm(b, x.Add(h).As("ffn_sum"), "output.LayerNorm")
	})
	return b.Unembed(x) // the last layer has already normed it
}
