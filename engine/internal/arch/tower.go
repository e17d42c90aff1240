package arch

import (
	"slices"
	"strconv"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// another returns a builder of a further graph over the same weights.
func (b *builder) another() *builder {
	other := *b
	other.Builder = graph.NewBuilder(graph.Tokens)
	return &other
}

// tower returns a builder that reads vision_config, and weights whose layers begin with that name.
func (b *builder) tower(layers string) *builder {
	t, config := b.another(), *b.config
	config.scope = "vision_config."
	t.config, t.pipeline, t.cachePrefix = &config, nil, "patch_"
	t.store = b.store.namedBy(&preset{Name: b.Name, Prefixes: []string{"model.", ""}, Layers: layers})
	t.Config = Config{Family: b.Family, Name: b.Name + " vision tower", Vocabulary: maxCount, ContextLength: maxCount}
	t.readLayerDimensions()
	return t
}

// embedPatches is a convolution whose stride is its size, which is a product on each patch's pixels.
func (b *builder) embedPatches(module string, v *Vision) *graph.Node {
	weight := b.store.get(module+".weight", Small, b.Width, colours, v.frames, v.patch, v.patch)
	size := colours * v.frames * v.patch * v.patch
	x := b.Linear(b.Input(pixelsInput, size), weight.Reshaped(b.Width, size), b.store.get(module+".bias", Small, b.Width), b.Width)
	return x.As("patch_embed").For("patch_embed")
}

// connector turns the merged rows [merge × merge × tower width] of one of the features into rows of the language model [W].
// Its builder adds to the language model's graph, but reads the tower's config and weights.
type connector func(b *builder, feature int, x *graph.Node, width int) *graph.Node

// seeingLlama builds the language model twice, for text and for pictures, once t has built the tower. The first feature
// takes the place of the placeholders' embeddings. Each further one is added to them after one more layer.
func (b *builder) seeingLlama(t *builder, v *Vision, connect connector) {
	v.Tower = &Model{Config: t.Config, Graph: t.built(), Weights: slices.Clone(t.store.used)}
	llamaWith(b, llamaChanges{threeAxes: v.spatial})
	if v.Token, v.width = b.config.whole("image_token_id"), b.Width; v.Token >= b.Vocabulary {
		b.config.refuse("image_token_id", "less than vocab_size")
	}

	s := b.another()
	t.Builder = s.Builder
	var features []*graph.Node
	s.afterLayer = func(x *graph.Node) *graph.Node {
		if s.index+1 < len(features) {
			x = s.Add(x, features[s.index+1]).For("picture_residual")
		}
		return x
	}
	llamaWith(s, llamaChanges{threeAxes: v.spatial, admit: func(x *graph.Node) *graph.Node {
		isPicture := s.Input(isPictureInput, s.Width)
		for i := range v.Features {
			merged := s.Input(featuresInput+strconv.Itoa(i), v.merge*v.merge*t.Width)
			features = append(features, s.Gated(isPicture, connect(t, i, merged, s.Width), graph.Identity).For("picture_mask"))
		}
		return s.Add(s.Gated(s.Input(isTextInput, s.Width), x, graph.Identity).For("picture_mask"), features[0])
	}})
	v.Graph, b.vision = s.built(), v
}
