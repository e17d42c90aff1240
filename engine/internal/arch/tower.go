package arch

import (
	"fmt"
	"strconv"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// tower returns a builder of a further graph, which reads vision_config and weights whose layers begin with that name.
func (b *Builder) tower(layers string) *Builder {
	settings := *b.Settings
	settings.scope = "vision_config."
	t := &Builder{
		Builder:  graph.NewBuilder(graph.Patches),
		Config:   Config{Family: b.Family},
		Name:     b.Name + " vision tower",
		Settings: &settings,
		store:    newScope(b.store.Store, &preset{Prefixes: []string{"model.", ""}, Layers: layers}, b.adapters),
		adapters: b.adapters,
		index:    graph.NoLayer,
	}
	t.readLayerDimensions()
	return t
}

// embedPatches is a convolution whose stride is its size, which is a product on each patch's pixels.
func (b *Builder) embedPatches(module string, v *Tiling) *graph.Node {
	weight := b.store.get(module+".weight", Small, b.Width, colours, v.frames, v.patch, v.patch)
	size := colours * v.frames * v.patch * v.patch
	x := b.Builder.Linear(b.Input(pixelsInput, size), weight.Reshaped(b.Width, size), b.store.get(module+".bias", Small, b.Width), b.Width)
	return x.As("patch_embed").For("patch_embed")
}

// connector turns the merged rows [merge × merge × tower width] of one of the features into rows of the language
// model [W], and starts its tensors' names with prefix. Its builder adds to the language model's graph, but reads
// the tower's config and weights.
type connector func(b *Builder, feature int, prefix string, x *graph.Node, width int) *graph.Node

// seeingLlama builds the language model, once t has built the tower. In a prompt with pictures, the first feature
// takes the place of the placeholders' embeddings. Each further one is added to them after one more layer.
func (b *Builder) seeingLlama(t *Builder, v *Vision, connect connector) {
	v.Tower, b.vision = t.describe(), v
	v.Tower.Tiling = v.Tiling
	t.Builder = b.Builder

	optional := func(name string, width int) *graph.Node {
		return b.Supplied(graph.Input{Name: name, Optional: true}, 0, width)
	}
	masked := func(mask, x *graph.Node) *graph.Node { return b.Gated(mask, x, graph.Identity).For("picture_mask") }
	var features []*graph.Node
	b.admit = func(x *graph.Node) *graph.Node {
		isPicture := optional(isPictureInput, b.Width)
		for i := range v.Features {
			prefix := "connector_"
			if i > 0 {
				prefix = fmt.Sprintf("connector_deepstack%d_", i-1)
			}
			merged := optional(featuresInput+strconv.Itoa(i), v.merge*v.merge*t.Width).As(prefix + "in")
			merged.Sparse = true
			features = append(features, masked(isPicture, connect(t, i, prefix, merged, b.Width).As(prefix+"out")))
		}
		return b.Either(b.Add(masked(optional(isTextInput, b.Width), x), features[0]), x)
	}
	b.afterLayer = func(x *graph.Node) *graph.Node {
		if b.index+1 >= len(features) {
			return x
		}
		return b.Either(b.Add(x, features[b.index+1]).For("picture_residual"), x)
	}
	b.decoder("llama")

	v.Token, v.width = b.Settings.Whole("image_token_id"), b.Width
	if v.Token >= b.Vocabulary {
		b.Settings.Refuse("image_token_id", "less than vocab_size")
	}
}
