package arch

import (
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// The values of a config's layer_types.
const (
	fullAttention    = "full_attention"
	slidingAttention = "sliding_attention"
	linearAttention  = "linear_attention"
	convolution      = "conv"
)

// layer is the parts of a pre-norm layer. A family chooses the parts; standardLayer or a user's pipeline orders them.
type layer struct {
	inputNorm  *graph.Norm
	mixer      func(x *graph.Node) *graph.Node // attention, or whatever else carries information between tokens
	mixerNorm  *graph.Norm                     // of the mixer's output, or nil
	ffnNorm    *graph.Norm
	ffn        feedForward
	ffnOutNorm *graph.Norm                     // or nil
	finish     func(x *graph.Node) *graph.Node // what the family does to the stream after both blocks, or nil

	convolves, routes bool // the mixer is a convolution; the feed-forward block has experts
}

// feedForward computes a block's output from its normed input x. A router may also read the stream that x was made from.
type feedForward func(x, stream *graph.Node) *graph.Node

// site is a place in a layer: the name of its tensor, and the role of its op in kernel paths.
type site struct{ name, role string }

var (
	inputNormSite  = site{"post_input_norm", "input_norm"}
	mixerNormSite  = site{"o_norm", "o_norm"}
	ffnNormSite    = site{"ffn_in", "post_attn_norm"}
	ffnOutNormSite = site{"ffn_out_norm", "ffn_out_norm"}
)

func (b *builder) standardLayer(x *graph.Node, l layer) *graph.Node {
	mixed := l.mixer(b.normed(x, l.inputNorm, inputNormSite))
	x = b.Add(x, b.normed(mixed, l.mixerNorm, mixerNormSite)).As("post_attn").For("attn_residual")
	fed := l.ffn(b.normed(x, l.ffnNorm, ffnNormSite), x)
	return b.Add(x, b.normed(fed, l.ffnOutNorm, ffnOutNormSite)).For("ffn_residual")
}

// decoderLayers runs the layers, asking parts for each in turn.
func (b *builder) decoderLayers(x *graph.Node, parts func(index int) layer) *graph.Node {
	b.pipeline.requireLayers(b.Layers)
	return b.eachLayer(x, func(x *graph.Node) *graph.Node {
		l := parts(b.index)
		if steps := b.pipeline.stepsFor(b.index); steps != nil {
			x = b.runSteps(x, l, steps)
		} else {
			x = b.standardLayer(x, l)
		}
		if l.finish != nil {
			x = l.finish(x)
		}
		return x
	})
}

// readDimensions fills in Config from the keys that all families share.
func (b *builder) readDimensions() {
	b.readLayerDimensions()
	b.Vocabulary, b.ContextLength = b.config.count("vocab_size"), b.config.count("max_position_embeddings")
}

func (b *builder) readLayerDimensions() {
	const maxLayers = 4096
	c := b.config
	b.Layers, b.Width, b.Heads = c.count("num_hidden_layers"), c.count("hidden_size"), c.count("num_attention_heads")
	if b.Layers > maxLayers {
		c.refuse("num_hidden_layers", "at most "+show(maxLayers))
	}
	b.KVHeads = c.countOr("num_key_value_heads", b.Heads)
	b.HeadSize = c.countOr("head_dim", b.Width/b.Heads)
	if b.HeadSize == 0 || b.HeadSize > maxHeadSize {
		c.refuse("head_dim", "from 1 to "+show(maxHeadSize))
	}
	b.Inner = c.countOr("intermediate_size", 4*b.Width)
	b.Activation = c.text("hidden_act")
}

// layerTypes returns the config's layer_types, each of which must be full attention or other, or else asks isOther.
func (b *builder) layerTypes(other string, isOther func(index int) bool) []string {
	var types []string
	if !b.config.decode("layer_types", &types) {
		for i := range b.Layers {
			if types = append(types, fullAttention); isOther(i) {
				types[i] = other
			}
		}
	}
	if b.config.overridden("num_hidden_layers") {
		types = types[:min(len(types), b.Layers)]
	}
	if len(types) != b.Layers {
		b.config.refuse("layer_types", "a list of "+show(b.Layers)+" entries, one for each layer")
	}
	for i, name := range types {
		if name != fullAttention && name != other {
			fail("config.json has the layer type %q for layer %d, but a %s layer is %s or %s", name, i, b.Name, fullAttention, other)
		}
	}
	return types
}

// allButEvery picks all layers but the last of each period, whose length a config key gives.
func (b *builder) allButEvery(periodKey string) func(index int) bool {
	return func(index int) bool { return (index+1)%b.config.count(periodKey) != 0 }
}

// window is the number of tokens that a layer of that type sees, or zero for all.
func (b *builder) window(layerType string) int {
	if layerType != slidingAttention {
		return 0
	}
	return b.config.count("sliding_window")
}

// embed looks up the tokens, and returns with them the output head, which is nil in a model that only makes embeddings.
func (b *builder) embed(tableName string, scale float64) (*graph.Node, *weights.Tensor) {
	var architectures []string
	b.config.decode("architectures", &architectures)
	bare := slices.ContainsFunc(architectures, func(name string) bool {
		return strings.HasSuffix(name, "Model") && !strings.HasSuffix(name, "LMHeadModel")
	})
	wanted := b.Causal() && b.pooling == nil && !bare
	table, head := b.store.vocabulary(tableName, b.Vocabulary, b.Width, b.Causal() && b.config.flag("tie_word_embeddings"), wanted)
	b.Vocabulary = table.Rows() // an adapter may bring more tokens
	return b.lookUp(strings.TrimSuffix(tableName, ".weight"), table, scale), head
}

// positions looks up a learned vector for each token's position.
func (b *builder) positions(tableName string, count int) *graph.Node {
	table := b.store.get(tableName, Small, count, b.Width)
	return b.Lookup(graph.Lookup{Table: table, Scale: 1, ByPosition: true}).As("position_embed").For("embed")
}

// unembed ends the model. A limit other than zero caps the logits softly.
func (b *builder) unembed(x *graph.Node, norm *graph.Norm, head *weights.Tensor, limit float64) {
	b.finish(b.normed(b.Alias(x, PreFinalNorm), norm, site{FinalNorm, "final_norm"}), head, limit)
}

// finish declares the outputs that follow from the final states: logits, if there is a head, and any embedding.
func (b *builder) finish(states *graph.Node, head *weights.Tensor, limit float64) {
	var embedding *graph.Node
	if b.pooling != nil {
		embedding = b.pool(states)
	}
	predicts := head != nil && b.Causal()
	if predicts {
		x := b.project(b.Pick(states), b.adapt("lm_head", projection{role: "lm_head", weight: head}), b.Vocabulary)
		if limit != 0 {
			x = b.SoftCap(x.As("uncapped_logits"), float32(limit)).For("softcap")
		}
		b.Output(x.As(Logits))
	}
	if embedding != nil {
		b.Output(embedding)
	}
	if !predicts {
		b.Output(states)
	}
}
