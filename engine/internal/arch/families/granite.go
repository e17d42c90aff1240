package families

import "github.com/dopplernb/dopplernb/engine/nn"

// granite is IBM's Granite 3: a Llama with a constant factor on its embeddings, its scores, each block's output and its
// logits, from the maximal update parametrisation.
func granite(b *nn.Builder) nn.Value {
	c := b.Config()
	rotation, share := c.Rotation(c.HeadSize), c.Number("residual_multiplier")

	x := b.Embed("embed_tokens", "lm_head", c.Number("embedding_multiplier")) // [W]
	x = b.Layers(x, func(_ int, x nn.Value) nn.Value {
		h := rmsNorm(b, x, "input_layernorm").As("post_input_norm")
		h = llamaAttention(b, h, rotation, nn.Attention{Scale: c.Number("attention_multiplier")}).As("o_proj")
		x = x.Add(h.Mul(share)).As("post_attn")

		h = rmsNorm(b, x, "post_attention_layernorm").As("ffn_in")
		return x.Add(gatedFFN(b, h, c.Inner, c.Flag("mlp_bias")).As("ffn_out").Mul(share))
	})
	return b.Unembed(rmsNorm(b, x, "norm")).Div(c.Number("logits_scaling"))
}
