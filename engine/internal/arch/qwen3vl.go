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
func qwen3VL(b *Builder) {
	t := b.tower("visual.blocks.")
	c := t.Settings
	v := &Vision{Features: []string{FinalNorm}, spatial: true, Tiling: &Tiling{
		patch: c.Count("patch_size"), merge: c.Count("spatial_merge_size"), frames: c.Count("temporal_patch_size"),
		side: int(math.Sqrt(float64(c.Count("num_position_embeddings")))), bySquare: true,
	}}
	var early []int
	c.Decode("deepstack_visual_indexes", &early)
	for i, index := range early {
		if index < 0 || index >= t.Layers || i > 0 && index <= early[i-1] {
			c.Refuse("deepstack_visual_indexes", "layers of the tower, in rising order")
		}
		v.Features = append(v.Features, fmt.Sprintf("layer.%d.layer_out", index))
	}
	rope := t.axialRoPE()

	x := t.embedPatches("visual.patch_embed.proj", v.Tiling)
	v.table = t.store.get("visual.pos_embed.weight", Small, c.Count("num_position_embeddings"), t.Width)
	t.encode(t.Add(x, t.Input(positionsInput, t.Width)).As(EmbedOut), encoder{
		inputNorm: "norm1", ffnNorm: "norm2", finalNorm: "visual.merger.norm",
		output: "attn.proj", up: "mlp.linear_fc1", down: "mlp.linear_fc2", rope: rope,
		loadQKV: func() (qkv [3]projection) {
			fused := t.projection("attn.qkv", "qkv_proj", 3*t.Width, t.Width, true)
			for i, role := range qkvRoles {
				rows := make([]int, t.Width)
				for j := range rows {
					rows[j] = i*t.Width + j
				}
				qkv[i] = fused.part(rows)
				qkv[i].role = role
			}
			return qkv
		},
	})

	b.seeingLlama(t, v, func(t *Builder, feature int, prefix string, x *graph.Node, width int) *graph.Node {
		merger, size := "visual.merger.", x.Last()
		if feature > 0 { // these norm whole squares, where the tower's output was normed patch by patch
			merger = fmt.Sprintf("visual.deepstack_merger_list.%d.", feature-1)
			x = t.layerNorm(x, merger+"norm").As(prefix + "norm").For("connector_norm")
		}
		x = t.project(x, t.projection(merger+"linear_fc1", "connector_proj", size, size, true), size)
		x = t.Activate(x.As(prefix+"up"), graph.GELU).As(prefix + "act").For("connector_activation")
		return t.project(x, t.projection(merger+"linear_fc2", "connector_proj", width, size, true), width)
	})
}

// axialRoPE gives half of a head's pairs to the patch's row, and half to its column.
func (b *Builder) axialRoPE() *graph.RoPE {
	if b.HeadSize%4 != 0 {
		Fail("the vision tower's heads have %d values, but rotating by row and column needs a multiple of four",
			b.HeadSize)
	}
	if kind := b.Settings.Text("rope_parameters.rope_type"); kind != "" && kind != "default" && kind != "axial" {
		b.Settings.Refuse("rope_parameters.rope_type", "axial")
	}
	half := Frequencies(b.Settings.Number("rope_parameters.rope_theta"), b.HeadSize/2)
	axes := slices.Concat(slices.Repeat([]int{1}, len(half)), slices.Repeat([]int{2}, len(half)))
	return &graph.RoPE{Frequencies: slices.Concat(half, half), Axes: axes, Scale: 1}
}
