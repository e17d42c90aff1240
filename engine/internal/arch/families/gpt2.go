package families

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/nn"
)

// gpt2 is the decoder of Radford et al. 2019: learned positions, layer norms, and a bias on every product.
// Its preset's linear_layout says that the matrices are stored as [in, out].
func gpt2(b *nn.Builder) nn.Value {
	c := b.Config()

	x := b.Embed("wte", "lm_head", 1).As("token_embed").Add(b.Positions("wpe", 0).As("position_embed")) // [W]
	x = b.Layers(x, func(index int, x nn.Value) nn.Value {
		how := nn.Attention{Scale: 1}
		if c.Flag("scale_attn_weights") {
			how.Scale /= math.Sqrt(float64(c.HeadSize))
		}
		if c.Flag("scale_attn_by_inverse_layer_idx") {
			how.Scale /= float64(index + 1)
		}
		qkv := layerNorm(b, x, "ln_1").As("post_input_norm").Linear("attn.c_attn", true, 3*c.Width)
		third := func(i int) nn.Value { return qkv.Slice(i*c.Width, (i+1)*c.Width).Reshape(c.Heads, c.HeadSize) }
		q, k, v := third(0).As("q_proj"), third(1).As("k_proj"), third(2).As("v_proj")
		h := b.Attention(q, k, v, how).As("attn_out").Linear("attn.c_proj", true, c.Width).As("o_proj")
		x = x.Add(h).As("post_attn")

		h = layerNorm(b, x, "ln_2").As("ffn_in")
		return x.Add(plainFFN(b, h, "mlp.c_fc", "mlp.c_proj").As("ffn_out"))
	})
	return b.Unembed(layerNorm(b, x, "ln_f"))
}
