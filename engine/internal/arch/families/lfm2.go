package families

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/nn"
)

// lfm2 is Liquid AI's hybrid: most layers mix tokens with a short gated convolution, and a few with attention.
func lfm2(b *nn.Builder) nn.Value {
	c := b.Config()
	c.Inner = lfm2Inner(c)
	rotation := c.Rotation(c.HeadSize)
	types := c.LayerTypes("conv", func(index int) bool {
		var attending []int
		return c.Decode("full_attn_idxs", &attending) && !slices.Contains(attending, index)
	})

	x := b.Embed("embed_tokens", "lm_head", 1) // [W]
	x = b.Layers(x, func(index int, x nn.Value) nn.Value {
		h := rmsNorm(b, x, "operator_norm").As("post_input_norm")
		if types[index] == "conv" {
			h = shortConvolution(b, h)
		} else {
			h = lfm2Attention(b, h, rotation)
		}
		x = x.Add(h.As("o_proj")).As("post_attn")

		h = rmsNorm(b, x, "ffn_norm").As("ffn_in")
		gate := h.Linear("feed_forward.w1", false, c.Inner).As("ffn_gate")
		up := h.Linear("feed_forward.w3", false, c.Inner).As("ffn_up")
		h = gate.Activate(c.Activation).Mul(up).As("ffn_act")
		return x.Add(h.Linear("feed_forward.w2", false, c.Width).As("ffn_out"))
	})
	return b.Unembed(rmsNorm(b, x, "embedding_norm"))
}

// shortConvolution is out(C × convolve(B × x)), in which B, C and x are projections of the input. All are [W].
func shortConvolution(b *nn.Builder, x nn.Value) nn.Value {
	c := b.Config()
	biased := c.Flag("conv_bias")
	all := x.Linear("conv.in_proj", biased, 3*c.Width)
	third := func(i int) nn.Value { return all.Slice(i*c.Width, (i+1)*c.Width) }
	before, after := third(0).As("conv_b"), third(1).As("conv_c")
	x = before.Mul(third(2).As("conv_x")).As("conv_in")
	x = x.Convolve(b.Weight("conv.conv.weight", c.Width, c.Count("conv_L_cache")))
	if biased {
		x = x.Add(b.Weight("conv.conv.bias", c.Width))
	}
	return after.Mul(x.As("conv_core_out")).As("conv_out").Linear("conv.out_proj", biased, c.Width)
}

// lfm2Attention is Qwen3's, under other names.
func lfm2Attention(b *nn.Builder, x nn.Value, rotation nn.Rotation) nn.Value {
	c := b.Config()
	q := x.Linear("self_attn.q_proj", false, c.Heads, c.HeadSize).As("q_proj") // [H, D]
	k := x.Linear("self_attn.k_proj", false, c.KVHeads, c.HeadSize).As("k_proj")
	v := x.Linear("self_attn.v_proj", false, c.KVHeads, c.HeadSize).As("v_proj")
	q, k = rmsNorm(b, q, "self_attn.q_layernorm").As("q_norm"), rmsNorm(b, k, "self_attn.k_layernorm").As("k_norm")
	q, k = q.RoPE(rotation).As("q_rope"), k.RoPE(rotation).As("k_rope")
	return b.Attention(q, k, v, nn.Attention{}).As("attn_out").Linear("self_attn.out_proj", false, c.Width)
}

// lfm2Inner works out the feed-forward width, which a config may state before the rule that shrinks and rounds it.
func lfm2Inner(c *nn.Config) int {
	if !c.Flag("block_auto_adjust_ff_dim") {
		return c.Inner
	}
	inner := 2 * c.Inner / 3
	if !c.Has("block_ffn_dim_multiplier") {
		return inner
	}
	inner = int(min(c.Number("block_ffn_dim_multiplier")*float64(inner), 1<<24))
	multiple := c.Count("block_multiple_of")
	return (inner + multiple - 1) / multiple * multiple
}
