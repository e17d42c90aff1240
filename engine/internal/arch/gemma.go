package arch

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// gemma is Gemma 2 and Gemma 3 (Gemma Team 2024, 2025): a norm on both sides of each block, norms that multiply by
// one plus their weight, and sliding layers between global ones. Gemma 2 caps scores and logits softly. Gemma 3 norms
// q and k instead, and rotates sliding layers faster. EmbeddingGemma is a Gemma 3 that also looks ahead.
func gemma(b *builder) {
	c := b.config
	b.readDimensions()
	if c.flag("use_bidirectional_attention") {
		b.Bidirectional()
	}
	types := b.layerTypes(slidingAttention, b.allButEvery("sliding_window_pattern"))
	ropes := map[string]*graph.RoPE{}
	for _, layerType := range []string{fullAttention, slidingAttention} {
		if c.flag("local_rope") {
			ropes[layerType] = b.rope(b.ropeSettingsFor(layerType), b.HeadSize, false)
		} else {
			ropes[layerType] = b.rope(b.ropeSettings(), b.HeadSize, false)
		}
	}

	x, head := b.embed("embed_tokens.weight", math.Sqrt(float64(b.Width)))
	x = b.decoderLayers(x.As("embed_out"), func(index int) layer {
		a := b.attention()
		a.loadQKV(1, c.flag("attention_bias"))
		a.loadOutput("self_attn.o_proj", c.flag("attention_bias"))
		if c.flag("qk_norm") {
			a.loadNorms("self_attn.q_norm", "self_attn.k_norm", 1)
		}
		a.Scale = inverseRoot(c.number("query_pre_attn_scalar"))
		a.SoftCap = float32(c.numberOr("attn_logit_softcapping", 0))
		a.rope, a.Window = ropes[types[index]], b.window(types[index])
		if !b.Causal() && a.Window > 0 {
			a.Window = a.Window/2 + 1 // half the window lies on each side of the token
		}
		return b.sandwich(a, b.gatedFFN(mlpNames, b.Inner, false), 1)
	})
	b.unembed(x, b.rmsNorm("norm", b.Width, 1), head, c.numberOr("final_logit_softcapping", 0))
}

// sandwich puts each of the two blocks between two norms, which multiply by offset + weight.
func (b *builder) sandwich(a *attention, ffn feedForward, offset float32) layer {
	return layer{
		inputNorm:  b.rmsNorm("input_layernorm", b.Width, offset),
		mixer:      a.apply,
		mixerNorm:  b.rmsNorm("post_attention_layernorm", b.Width, offset),
		ffnNorm:    b.rmsNorm("pre_feedforward_layernorm", b.Width, offset),
		ffn:        ffn,
		ffnOutNorm: b.rmsNorm("post_feedforward_layernorm", b.Width, offset),
	}
}
