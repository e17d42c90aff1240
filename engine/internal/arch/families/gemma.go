package families

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/nn"
)

// gemma is Gemma 2 and Gemma 3 (Gemma Team 2024, 2025): a norm on both sides of each block, norms that multiply by
// one plus their weight, and sliding layers between global ones. Gemma 2 caps scores and logits softly. Gemma 3 norms
// q and k instead, and rotates sliding layers faster. EmbeddingGemma is a Gemma 3 that also looks ahead.
func gemma(b *nn.Builder) nn.Value {
	c := b.Config()
	if c.Flag("use_bidirectional_attention") {
		b.Bidirectional()
	}
	types, rotations := c.LayerTypes("sliding_attention", allButEvery(c, "sliding_window_pattern")), gemmaRotations(c)

	x := b.Embed("embed_tokens", "lm_head", math.Sqrt(float64(c.Width))) // [W]
	x = b.Layers(x, func(index int, x nn.Value) nn.Value {
		h := offsetNorm(b, x, "input_layernorm").As("post_input_norm")
		h = gemmaAttention(b, h, rotations[types[index]], window(c, types[index])).As("o_proj")
		x = x.Add(offsetNorm(b, h, "post_attention_layernorm").As("o_norm")).As("post_attn")

		h = offsetNorm(b, x, "pre_feedforward_layernorm").As("ffn_in")
		h = gatedFFN(b, h, c.Inner, false).As("ffn_out")
		return x.Add(offsetNorm(b, h, "post_feedforward_layernorm").As("ffn_out_norm"))
	})
	return capped(c, b.Unembed(offsetNorm(b, x, "norm")))
}

// gemmaAttention is the attention block, from its normed input [W] to its output [W].
func gemmaAttention(b *nn.Builder, x nn.Value, rotation nn.Rotation, seen int) nn.Value {
	c := b.Config()
	biased := c.Flag("attention_bias")
	q := x.Linear("self_attn.q_proj", biased, c.Heads, c.HeadSize).As("q_proj") // [H, D]
	k := x.Linear("self_attn.k_proj", biased, c.KVHeads, c.HeadSize).As("k_proj")
	v := x.Linear("self_attn.v_proj", biased, c.KVHeads, c.HeadSize).As("v_proj")
	if c.Flag("qk_norm") {
		q, k = offsetNorm(b, q, "self_attn.q_norm").As("q_norm"), offsetNorm(b, k, "self_attn.k_norm").As("k_norm")
	}
	q, k = q.RoPE(rotation).As("q_rope"), k.RoPE(rotation).As("k_rope")
	if seen > 0 && c.Flag("use_bidirectional_attention") {
		seen = seen/2 + 1 // half the window lies on each side of the token
	}
	how := nn.Attention{
		Scale:   1 / math.Sqrt(c.Number("query_pre_attn_scalar")),
		SoftCap: c.NumberOr("attn_logit_softcapping", 0),
		Window:  seen,
	}
	return b.Attention(q, k, v, how).As("attn_out").Linear("self_attn.o_proj", biased, c.Width)
}

// gemmaRotations gives that of each layer type.
func gemmaRotations(c *nn.Config) map[string]nn.Rotation {
	rotations := map[string]nn.Rotation{}
	for _, layerType := range []string{"full_attention", "sliding_attention"} {
		if c.Flag("local_rope") {
			rotations[layerType] = c.RotationIn(layerType, c.HeadSize)
		} else {
			rotations[layerType] = c.Rotation(c.HeadSize)
		}
	}
	return rotations
}

// capped bounds the logits softly, if the config has a limit.
func capped(c *nn.Config, logits nn.Value) nn.Value {
	if limit := c.NumberOr("final_logit_softcapping", 0); limit != 0 {
		return logits.As("uncapped_logits").SoftCap(limit)
	}
	return logits
}
