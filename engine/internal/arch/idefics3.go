package arch

import "github.com/dopplernb/dopplernb/engine/internal/graph"

// idefics3 is Idefics3 (Laurençon et al. 2024), SmolVLM and Granite-Docling. A SigLIP encoder reads each square tile.
// A pixel shuffle joins each square of its patches into one row, and one product makes a token for a Llama of that.
func idefics3(b *Builder) {
	t := b.tower("vision_model.encoder.layers.")
	v := &Vision{
		Features: []string{FinalNorm},
		Tiling:   &Tiling{patch: t.Settings.Count("patch_size"), merge: b.Settings.Count("scale_factor"), frames: 1},
	}
	v.side = t.Settings.Count("image_size") / v.patch

	x := t.embedPatches("vision_model.embeddings.patch_embedding", v.Tiling)
	table := t.store.get("vision_model.embeddings.position_embedding.weight", Small, v.side*v.side, t.Width)
	t.encode(t.Add(x, positions(t.Builder, table).As("position_embed")).As(EmbedOut), encoder{
		inputNorm: "layer_norm1", ffnNorm: "layer_norm2", finalNorm: "vision_model.post_layernorm",
		output: "self_attn.out_proj", up: "mlp.fc1", down: "mlp.fc2",
		loadQKV: func() (qkv [3]projection) {
			for i, role := range qkvRoles {
				qkv[i] = t.projection("self_attn."+role, role, t.Heads*t.HeadSize, t.Width, true)
			}
			return qkv
		},
	})

	b.seeingLlama(t, v, func(t *Builder, _ int, _ string, x *graph.Node, width int) *graph.Node {
		return t.project(x, t.projection("connector.modality_projection.proj", "connector_proj", width, x.Last(), false), width)
	})
}
