package arch

import (
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// qwen3VL is Qwen3-VL (Bai et al. 2025). Its tower reads a picture whole, at any size, by stretching a table of positions
// and rotating by row and column. Small networks merge squares of patches into tokens for a Qwen3: one from the tower's
// output, and one from each of a few earlier layers, which join the stream after the first layers (DeepStack).
func qwen3VL(b *builder) {
	t := b.tower("visual.blocks.")
	c := t.config
	v := &Vision{Features: []string{FinalNorm}, spatial: true, Tiling: &Tiling{
		patch: c.count("patch_size"), merge: c.count("spatial_merge_size"), frames: c.count("temporal_patch_size"),
		side: int(math.Sqrt(float64(c.count("num_position_embeddings")))), bySquare: true,
	}}
	var early []int
	c.decode("deepstack_visual_indexes", &early)
	for i, index := range early {
		if index < 0 || index >= t.Layers || i > 0 && index <= early[i-1] {
			c.refuse("deepstack_visual_indexes", "layers of the tower, in rising order")
		}
		v.Features = append(v.Features, fmt.Sprintf("layer.%d.layer_out", index))
	}
	rope := t.axialRoPE()

	x := t.embedPatches("visual.patch_embed.proj", v.Tiling)
	v.table = t.store.get("visual.pos_embed.weight", Small, c.count("num_position_embeddings"), t.Width)
	x = t.decoderLayers(t.Add(x, t.Input(positionsInput, t.Width)).As("embed_out"), func(int) layer {
		a := t.attention()
		qkv := t.projection("attn.qkv", "qkv_proj", 3*t.Width, t.Width, true).split("q_proj", "k_proj", "v_proj")
		a.q, a.k, a.v, a.rope = qkv[0], qkv[1], qkv[2], rope
		a.loadOutput("attn.proj", true)
		return layer{
			inputNorm: t.layerNorm("norm1", t.Width),
			mixer:     a.apply,
			ffnNorm:   t.layerNorm("norm2", t.Width),
			ffn:       t.biasedFFN("mlp.linear_fc1", "mlp.linear_fc2"),
		}
	})
	t.unembed(x, t.layerNorm("visual.merger.norm", t.Width), nil, 0)

	b.seeingLlama(t, v, func(t *builder, feature int, prefix string, x *graph.Node, width int) *graph.Node {
		merger, size := "visual.merger.", x.Last()
		if feature > 0 { // these norm whole squares, where the tower's output was normed patch by patch
			merger = fmt.Sprintf("visual.deepstack_merger_list.%d.", feature-1)
			x = t.Norm(x, *t.layerNorm(merger+"norm", size)).As(prefix + "norm").For("connector_norm")
		}
		x = t.project(x, t.projection(merger+"linear_fc1", "connector_proj", size, size, true), size)
		x = t.Activate(x.As(prefix+"up"), graph.GELU).As(prefix + "act").For("connector_activation")
		return t.project(x, t.projection(merger+"linear_fc2", "connector_proj", width, size, true), width)
	})
}

// axialRoPE gives half of a head's pairs to the patch's row, and half to its column.
func (b *builder) axialRoPE() *graph.RoPE {
	if b.HeadSize%4 != 0 {
		fail("the vision tower's heads have %d values, but rotating by row and column needs a multiple of four", b.HeadSize)
	}
	if kind := b.config.text("rope_parameters.rope_type"); kind != "" && kind != "default" && kind != "axial" {
		b.config.refuse("rope_parameters.rope_type", "axial")
	}
	half := frequencies(b.config.number("rope_parameters.rope_theta"), b.HeadSize/2)
	axes := slices.Concat(slices.Repeat([]int{1}, len(half)), slices.Repeat([]int{2}, len(half)))
	return &graph.RoPE{Frequencies: slices.Concat(half, half), Axes: axes, Scale: 1}
}
