package arch

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// lfm2 is Liquid AI's hybrid: most layers mix tokens with a short gated convolution, and a few with attention.
func lfm2(b *builder) {
	b.readDimensions()
	b.Inner = b.lfm2Inner()
	rope := b.rope(b.ropeSettings(), b.HeadSize, false)
	types := b.layerTypes(convolution, func(index int) bool {
		var attending []int
		return b.config.decode("full_attn_idxs", &attending) && !slices.Contains(attending, index)
	})

	x, head := b.embed("embed_tokens.weight", 1)
	x = b.decoderLayers(x.As("embed_out"), func(index int) layer {
		l := layer{inputNorm: b.rmsNorm("operator_norm", b.Width, 0), convolves: types[index] == convolution}
		if l.convolves {
			l.mixer = b.shortConvolution()
		} else {
			a := b.attention()
			a.loadQKV(1, false)
			a.loadOutput("self_attn.out_proj", false)
			a.loadNorms("self_attn.q_layernorm", "self_attn.k_layernorm", 0)
			a.rope, l.mixer = rope, a.apply
		}
		l.ffnNorm = b.rmsNorm("ffn_norm", b.Width, 0)
		l.ffn = b.gatedFFN(gatedNames{"feed_forward.w1", "feed_forward.w3", "feed_forward.w2"}, b.Inner, false)
		return l
	})
	b.unembed(x, b.rmsNorm("embedding_norm", b.Width, 0), head, 0)
}

// lfm2Inner works out the feed-forward width, which a config may state before the rule that shrinks and rounds it.
func (b *builder) lfm2Inner() int {
	c := b.config
	if !c.flag("block_auto_adjust_ff_dim") {
		return b.Inner
	}
	inner := 2 * b.Inner / 3
	if !c.has("block_ffn_dim_multiplier") {
		return inner
	}
	inner = int(min(c.number("block_ffn_dim_multiplier")*float64(inner), maxCount))
	multiple := c.count("block_multiple_of")
	return (inner + multiple - 1) / multiple * multiple
}

// shortConvolution loads out(C × convolve(B × x)), in which B, C and x are projections of the input. All are [W].
func (b *builder) shortConvolution() func(*graph.Node) *graph.Node {
	biased := b.config.flag("conv_bias")
	in := b.projection("conv.in_proj", "conv_in_proj", 3*b.Width, b.Width, biased).split("conv_in_proj", "conv_in_proj", "conv_in_proj")
	filter := graph.Convolve{Weight: b.store.get("conv.conv.weight", Small, b.Width, b.config.count("conv_L_cache")), Function: graph.Identity}
	if biased {
		filter.Bias = b.store.get("conv.conv.bias", Small, b.Width)
	}
	out := b.projection("conv.out_proj", "o_proj", b.Width, b.Width, biased)

	return func(x *graph.Node) *graph.Node {
		before, after := b.project(x, in[0], b.Width).As("conv_b"), b.project(x, in[1], b.Width).As("conv_c")
		x = b.Gated(before, b.project(x, in[2], b.Width).As("conv_x"), graph.Identity).As("conv_in").For("conv_gating")
		x = b.Convolve(x, filter).As("conv_core_out").For("conv")
		x = b.Gated(after, x, graph.Identity).As("conv_out").For("conv_gating")
		return b.project(x, out, b.Width).As("o_proj")
	}
}
