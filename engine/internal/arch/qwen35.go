package arch

import (
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// qwen35 is Qwen 3.5. Three layers in four keep a state of fixed size by the gated delta rule (Yang et al. 2024).
// The fourth is attention with a gate on its output (Qiu et al. 2025), which rotates only part of each head.
// Its norms multiply by one plus their weight.
func qwen35(b *builder) {
	b.readDimensions()
	rope := b.rope(b.ropeSettings(), b.HeadSize, true)
	rope.Axes = b.interleavedAxes(len(rope.Frequencies))
	types := b.layerTypes(linearAttention, b.allButEvery("full_attention_interval"))

	x, head := b.embed("embed_tokens.weight", 1)
	x = b.decoderLayers(x.As("embed_out"), func(index int) layer {
		l := layer{inputNorm: b.rmsNorm("input_layernorm", b.Width, 1)}
		if types[index] == linearAttention {
			l.mixer = b.gatedDeltaNet()
		} else {
			l.mixer = b.gatedAttention(rope).apply
		}
		l.ffnNorm = b.rmsNorm("post_attention_layernorm", b.Width, 1)
		l.ffn = b.gatedFFN(mlpNames, b.Inner, false)
		return l
	})
	b.unembed(x, b.rmsNorm("norm", b.Width, 1), head, 0)
}

func (b *builder) gatedAttention(rope *graph.RoPE) *attention {
	biased := b.config.flag("attention_bias")
	a := b.attention()
	a.loadQKV(2, biased)
	a.loadOutput("self_attn.o_proj", biased)
	a.loadNorms("self_attn.q_norm", "self_attn.k_norm", 1)
	a.rope = rope

	// For each head, q_proj holds the query's rows and then the gate's.
	half := func(role string, which int) projection {
		rows := make([]int, b.Heads*b.HeadSize)
		for i := range rows {
			rows[i] = (i/b.HeadSize+which)*b.HeadSize + i
		}
		return a.q.part(role, func(t *weights.Tensor) *weights.Tensor { return t.TakeRows(rows) })
	}
	a.q, a.gate = half("q_proj", 0), new(half("attn_gate_proj", 1))
	return a
}

// gatedDeltaNet loads the linear-attention block, which has H heads with keys of Dk values and values of Dv.
func (b *builder) gatedDeltaNet() func(*graph.Node) *graph.Node {
	c := b.config
	keyHeads, keySize := c.count("linear_num_key_heads"), c.count("linear_key_head_dim")
	heads, valueSize := c.count("linear_num_value_heads"), c.count("linear_value_head_dim")
	channels := 2*keyHeads*keySize + heads*valueSize

	input := func(name string, out int) projection {
		return b.projection("linear_attn.in_proj_"+name, "linear_"+name+"_proj", out, b.Width, false)
	}
	qkv, gate, decay, strength := input("qkv", channels), input("z", heads*valueSize), input("a", heads), input("b", heads)
	filter := graph.Convolve{
		Weight:   b.store.get("linear_attn.conv1d.weight", Small, channels, c.count("linear_conv_kernel_dim")),
		Function: b.activation(),
	}
	rule := graph.DeltaRule{
		KeyHeads: keyHeads,
		LogRate:  b.store.get("linear_attn.A_log", Small, heads),
		StepBias: b.store.get("linear_attn.dt_bias", Small, heads),
	}
	norm := b.rmsNorm("linear_attn.norm", valueSize, 0)
	out := b.projection("linear_attn.out_proj", "o_proj", b.Width, heads*valueSize, false)

	return func(x *graph.Node) *graph.Node {
		project := func(p projection, shape ...int) *graph.Node { return b.project(x, p, shape...).As(p.role) }
		y, z := project(qkv, channels), project(gate, heads, valueSize)
		decays, strengths := project(decay, heads), project(strength, heads)

		y = b.Convolve(y, filter).As("linear_conv").For("conv")
		y = b.DeltaRule(y, decays, strengths, rule, keySize, valueSize).As("linear_core_out") // [H, Dv]
		y = b.Gated(z, b.normed(y, norm, site{"linear_norm", "linear_norm"}), graph.SiLU).For("attn_gating")
		return b.mergeHeads(y, out)
	}
}
