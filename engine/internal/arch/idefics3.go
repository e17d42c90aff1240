package arch

import "github.com/dopplernb/dopplernb/engine/internal/graph"

// idefics3 is Idefics3 (Laurençon et al. 2024), SmolVLM and Granite-Docling. A SigLIP encoder reads each square tile.
// A pixel shuffle joins each square of its patches into one row, and one product makes a token for a Llama of that.
func idefics3(b *builder) {
	t := b.tower("vision_model.encoder.layers.")
	v := &Vision{
		Features: []string{FinalNorm},
		Tiling:   &Tiling{patch: t.config.count("patch_size"), merge: b.config.count("scale_factor"), frames: 1},
	}
	v.side = t.config.count("image_size") / v.patch

	x := t.embedPatches("vision_model.embeddings.patch_embedding", v.Tiling)
	x = t.Add(x, t.positions("vision_model.embeddings.position_embedding.weight", v.side*v.side)).As("embed_out")
	x = t.decoderLayers(x, func(int) layer {
		a := t.attention()
		a.loadQKV(1, true)
		a.loadOutput("self_attn.out_proj", true)
		return layer{
			inputNorm: t.layerNorm("layer_norm1", t.Width),
			mixer:     a.apply,
			ffnNorm:   t.layerNorm("layer_norm2", t.Width),
			ffn:       t.biasedFFN("mlp.fc1", "mlp.fc2"),
		}
	})
	t.unembed(x, t.layerNorm("vision_model.post_layernorm", t.Width), nil, 0)

	b.seeingLlama(t, v, func(t *builder, _ int, _ string, x *graph.Node, width int) *graph.Node {
		return t.project(x, t.projection("connector.modality_projection.proj", "connector_proj", width, x.Last(), false), width)
	})
}
