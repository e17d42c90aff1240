package families

import "github.com/dopplernb/dopplernb/engine/nn"

// qwen35 is Qwen 3.5. Three layers in four keep a state of fixed size by the gated delta rule (Yang et al. 2024).
// The fourth is attention with a gate on its output (Qiu et al. 2025), which rotates only part of each head.
func qwen35(b *nn.Builder) nn.Value {
	c := b.Config()
	rotation := c.Rotation(c.HeadSize)
	types := c.LayerTypes("linear_attention", allButEvery(c, "full_attention_interval"))

	x := b.Embed("embed_tokens", "lm_head", 1) // [W]
	x = b.Layers(x, func(index int, x nn.Value) nn.Value {
		h := offsetNorm(b, x, "input_layernorm").As("post_input_norm")
		if types[index] == "linear_attention" {
			h = gatedDeltaNet(b, h)
		} else {
			h = gatedAttention(b, h, rotation)
		}
		x = x.Add(h.As("o_proj")).As("post_attn")

		h = offsetNorm(b, x, "post_attention_layernorm").As("ffn_in")
		return x.Add(gatedFFN(b, h, c.Inner, false).As("ffn_out"))
	})
	return b.Unembed(offsetNorm(b, x, "norm"))
}

// gatedAttention has q_proj give each head its query and then its gate.
func gatedAttention(b *nn.Builder, x nn.Value, rotation nn.Rotation) nn.Value {
	c := b.Config()
	biased := c.Flag("attention_bias")
	both := x.Linear("self_attn.q_proj", biased, c.Heads, 2*c.HeadSize)
	q := both.Slice(0, c.HeadSize).As("q_proj") // [H, D]
	k := x.Linear("self_attn.k_proj", biased, c.KVHeads, c.HeadSize).As("k_proj")
	v := x.Linear("self_attn.v_proj", biased, c.KVHeads, c.HeadSize).As("v_proj")
	q, k = offsetNorm(b, q, "self_attn.q_norm").As("q_norm"), offsetNorm(b, k, "self_attn.k_norm").As("k_norm")
	q, k = q.RoPE(rotation).As("q_rope"), k.RoPE(rotation).As("k_rope")
	heads := b.Attention(q, k, v, nn.Attention{}).As("attn_ungated")
	gate := both.Slice(c.HeadSize, 2*c.HeadSize).As("attn_gate")
	return gate.Sigmoid().Mul(heads).As("attn_out").Linear("self_attn.o_proj", biased, c.Width)
}

// gatedDeltaNet is the linear-attention block, which has H heads with keys of Dk values and values of Dv.
func gatedDeltaNet(b *nn.Builder, x nn.Value) nn.Value {
	c := b.Config()
	heads := c.Count("linear_num_value_heads")
	rule := nn.DeltaRule{
		KeyHeads:  c.Count("linear_num_key_heads"),
		KeySize:   c.Count("linear_key_head_dim"),
		ValueSize: c.Count("linear_value_head_dim"),
		LogRate:   b.Weight("linear_attn.A_log", heads),
		StepBias:  b.Weight("linear_attn.dt_bias", heads),
	}
	project := func(name string, shape ...int) nn.Value {
		return x.Linear("linear_attn.in_proj_"+name, false, shape...).As("linear_" + name + "_proj")
	}
	qkv, gate := project("qkv", 2*rule.KeyHeads*rule.KeySize+heads*rule.ValueSize), project("z", heads, rule.ValueSize)
	decay, strength := project("a", heads), project("b", heads)

	filter := b.Weight("linear_attn.conv1d.weight", qkv.Size(), c.Count("linear_conv_kernel_dim"))
	qkv = qkv.Convolve(filter).Activate(c.Activation).As("linear_conv")
	y := b.DeltaRule(qkv, decay, strength, rule).As("linear_core_out") // [H, Dv]
	y = gate.SiLU().Mul(rmsNorm(b, y, "linear_attn.norm").As("linear_norm")).As("attn_out")
	return y.Linear("linear_attn.out_proj", false, c.Width)
}
