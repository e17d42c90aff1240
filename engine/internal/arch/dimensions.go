package arch

const (
	fullAttention    = "full_attention"
	slidingAttention = "sliding_attention"
)

// maxHeadSize is far above any real head, and bounds what is computed from the config before a weight confirms it.
const maxHeadSize = 1 << 14

// readDimensions fills in Config from the keys that all families share.
func (b *Builder) readDimensions() {
	b.readLayerDimensions()
	b.Vocabulary, b.ContextLength = b.Settings.Count("vocab_size"), b.Settings.Count("max_position_embeddings")
}

func (b *Builder) readLayerDimensions() {
	const maxLayers = 4096
	c := b.Settings
	b.Layers, b.Width, b.Heads = c.Count("num_hidden_layers"), c.Count("hidden_size"), c.Count("num_attention_heads")
	if b.Layers > maxLayers {
		c.Refuse("num_hidden_layers", "at most "+show(maxLayers))
	}
	b.KVHeads = c.CountOr("num_key_value_heads", b.Heads)
	b.HeadSize = c.CountOr("head_dim", b.Width/b.Heads)
	if b.HeadSize == 0 || b.HeadSize > maxHeadSize {
		c.Refuse("head_dim", "from 1 to "+show(maxHeadSize))
	}
	b.Inner = c.CountOr("intermediate_size", 4*b.Width)
	b.Activation = c.Text("hidden_act")
}

// LayerTypes returns the config's layer_types, each of which must be full attention or other, or else asks isOther.
func (b *Builder) LayerTypes(other string, isOther func(index int) bool) []string {
	var types []string
	if !b.Settings.Decode("layer_types", &types) {
		for i := range b.Layers {
			types = append(types, fullAttention)
			if isOther(i) {
				types[i] = other
			}
		}
	}
	if b.Settings.overridden("num_hidden_layers") {
		types = types[:min(len(types), b.Layers)]
	}
	if len(types) != b.Layers {
		b.Settings.Refuse("layer_types", "a list of "+show(b.Layers)+" entries, one for each layer")
	}
	for i, name := range types {
		if name != fullAttention && name != other {
			Fail("config.json has the layer type %q for layer %d, but a %s layer is %s or %s",
				name, i, b.Name, fullAttention, other)
		}
	}
	return types
}
