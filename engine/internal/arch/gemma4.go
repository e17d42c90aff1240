package arch

import (
	"cmp"
	"math"
	"strconv"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// gemma4 keeps Gemma 3's layers, with plain norm weights, and adds: wider heads in global layers; a norm on values;
// late layers that reuse an earlier layer's cache; an embedding of each token for each layer; and experts beside the
// dense feed-forward block.
func gemma4(b *builder) {
	c := b.config
	b.readDimensions()
	if mode := c.text("use_bidirectional_attention"); mode != "" && mode != "vision" {
		c.refuse("use_bidirectional_attention", `null or "vision"`)
	}
	types := b.layerTypes(slidingAttention, b.allButEvery("sliding_window_pattern"))
	types[b.Layers-1] = fullAttention // as transformers insists
	firstSharing := b.Layers - c.whole("num_kv_shared_layers")
	latest := map[string]*caches{fullAttention: {}, slidingAttention: {}} // of the last layer of each type that has its own

	x, head := b.embed("embed_tokens.weight", math.Sqrt(float64(b.Width)))
	perLayer := b.perLayerInputs(x.As("embed_out"))
	x = b.decoderLayers(x, func(index int) layer {
		sharing := index >= firstSharing
		a := b.gemma4Attention(types[index], sharing)
		a.caches = latest[types[index]]
		inner := b.Inner
		if sharing && c.flag("use_double_wide_mlp") {
			inner *= 2
		}
		l := b.sandwich(a, b.gatedFFN(mlpNames, inner, false), 0)
		if l.routes = c.flag("enable_moe_block"); l.routes {
			l.ffn = b.besideExperts(l.ffn)
		}
		l.finish = func(x *graph.Node) *graph.Node {
			if perLayer != nil {
				x = b.addPerLayerInput(x, perLayer)
			}
			return b.Scale(x, b.store.get("layer_scalar", Small, 1).Floats()[0]).For("layer_scale")
		}
		return l
	})
	b.unembed(x, b.rmsNorm("norm", b.Width, 0), head, c.numberOr("final_logit_softcapping", 0))
}

func (b *builder) gemma4Attention(layerType string, sharing bool) *attention {
	biased := b.config.flag("attention_bias")
	keysAreValues := layerType == fullAttention && b.config.flag("attention_k_eq_v")

	a := b.attention()
	a.headSize, a.kvHeads = b.gemma4Heads(layerType, keysAreValues)
	a.q = a.loadInput("self_attn.q_proj", "q_proj", b.Heads, biased)
	a.qNorm = b.rmsNorm("self_attn.q_norm", a.headSize, 0)
	if sharing {
		b.skipModule("self_attn.k_proj", "k_proj")
		b.skipModule("self_attn.v_proj", "v_proj")
		b.store.skip("self_attn.k_norm.weight")
	} else {
		a.k = a.loadInput("self_attn.k_proj", "k_proj", a.kvHeads, biased)
		a.kNorm, a.vNorm = b.rmsNorm("self_attn.k_norm", a.headSize, 0), b.bareNorm()
		if !keysAreValues {
			a.v = a.loadInput("self_attn.v_proj", "v_proj", a.kvHeads, biased)
		}
	}
	a.loadOutput("self_attn.o_proj", biased)
	a.rope = b.rope(b.ropeSettingsFor(layerType), a.headSize, false)
	a.Scale, a.Window = 1, b.window(layerType)
	return a
}

// gemma4Heads gives the layer's head size and cache heads. Released configs state those of global layers once,
// and later versions of transformers write them for each layer.
func (b *builder) gemma4Heads(layerType string, keysAreValues bool) (size, kvHeads int) {
	c := b.config
	size, kvHeads = b.HeadSize, b.KVHeads
	var layers map[string]map[string]int
	if !c.decode("per_layer_config", &layers) && layerType == fullAttention {
		if size = c.count("global_head_dim"); keysAreValues {
			kvHeads = c.countOr("num_global_key_value_heads", kvHeads)
		}
	}
	for number, own := range layers {
		index, err := strconv.Atoi(number)
		for key, value := range own {
			if err != nil || key != "head_dim" && key != "num_key_value_heads" || value < 1 || value > maxHeadSize {
				c.refuse("per_layer_config", "an object that gives head_dim and num_key_value_heads by layer number")
			}
		}
		if index == b.index {
			size, kvHeads = cmp.Or(own["head_dim"], size), cmp.Or(own["num_key_value_heads"], kvHeads)
		}
	}
	return size, kvHeads
}

// perLayerInputs returns a vector of size P for each token and layer, as rows of [layers × P]: a table's entry blended
// with a projection of the token's embedding x. It is nil in a model that has none.
func (b *builder) perLayerInputs(x *graph.Node) *graph.Node {
	size := b.config.whole("hidden_size_per_layer_input")
	if size == 0 {
		return nil
	}
	table := b.store.get("embed_tokens_per_layer.weight", Table, b.config.count("vocab_size_per_layer_input"), b.Layers*size)
	entry := b.Lookup(graph.Lookup{Table: table, Scale: float32(math.Sqrt(float64(size)))}).As("per_layer_embed").For("embed")

	x = b.project(x, b.projection("per_layer_model_projection", "per_layer_model_proj", b.Layers*size, b.Width, false), b.Layers, size)
	x = b.Scale(x.As("per_layer_model_proj"), inverseRoot(float64(b.Width)))
	x = b.normed(x, b.rmsNorm("per_layer_projection_norm", size, 0), site{"per_layer_model_norm", "per_layer_norm"})
	return b.Scale(b.Add(entry, x), inverseRoot(2)).As("per_layer_inputs")
}

// addPerLayerInput lets the stream gate this layer's share of the inputs, and adds what passes.
func (b *builder) addPerLayerInput(x, inputs *graph.Node) *graph.Node {
	size := inputs.Last() / b.Layers
	x = b.named(x, "post_ffn")
	own := b.Slice(inputs, b.index*size, (b.index+1)*size).As("per_layer_input")
	gate := b.project(x, b.projection("per_layer_input_gate", "per_layer_gate", size, b.Width, false), size).As("per_layer_gate")
	y := b.Gated(gate, own, b.activation()).As("per_layer_act").For("activation")
	y = b.project(y, b.projection("per_layer_projection", "per_layer_proj", b.Width, size, false), b.Width).As("per_layer_proj")
	y = b.normed(y, b.rmsNorm("post_per_layer_input_norm", b.Width, 0), site{"per_layer_out", "per_layer_norm"})
	return b.Add(x, y).For("per_layer_residual")
}

// besideExperts adds a mixture of experts to a dense block. The router and the experts each norm the stream their own way.
func (b *builder) besideExperts(dense feedForward) feedForward {
	c := b.config
	b.Experts, b.ExpertsPerToken = c.count("num_experts"), c.count("top_k_experts")
	m := b.mixture("router.proj", "experts.", c.count("moe_intermediate_size"))
	m.Normalise, m.Scale = true, b.store.get("router.per_expert_scale", Small, b.Experts)
	routerNorm := b.bareNorm()
	routerNorm.Weight = b.store.get("router.scale", Small, b.Width)
	denseNorm := b.rmsNorm("post_feedforward_layernorm_1", b.Width, 0)
	inNorm, outNorm := b.rmsNorm("pre_feedforward_layernorm_2", b.Width, 0), b.rmsNorm("post_feedforward_layernorm_2", b.Width, 0)

	return func(x, stream *graph.Node) *graph.Node {
		shared := b.normed(dense(x, stream).As("dense_out"), denseNorm, site{"dense_out_norm", "ffn_out_norm"})
		cue := b.Scale(b.Norm(stream, *routerNorm).For("router_norm"), inverseRoot(float64(b.Width))).As("router_in")
		routed := m.apply(b.normed(stream, inNorm, site{"experts_in", "post_attn_norm"}), cue).As("experts_out")
		return b.Add(shared, b.normed(routed, outNorm, site{"experts_out_norm", "ffn_out_norm"})).As("ffn_out")
	}
}
