package families

import (
	"cmp"
	"math"
	"strconv"

	"github.com/dopplernb/dopplernb/engine/nn"
)

// gemma4 keeps Gemma 3's layers, with plain norm weights, and adds: wider heads in global layers; a norm on values;
// late layers that reuse an earlier layer's cache; an embedding of each token for each layer; and experts beside the
// dense feed-forward block.
func gemma4(b *nn.Builder) nn.Value {
	c := b.Config()
	if mode := c.Text("use_bidirectional_attention"); mode != "" && mode != "vision" {
		c.Refuse("use_bidirectional_attention", `null or "vision"`)
	}
	types := c.LayerTypes("sliding_attention", allButEvery(c, "sliding_window_pattern"))
	types[c.Layers-1] = "full_attention" // as transformers insists
	firstSharing, perLayer := c.Layers-c.Whole("num_kv_shared_layers"), c.Whole("hidden_size_per_layer_input")
	latest := map[string][]nn.Value{} // the keys and values of the last layer of each type that has its own

	x := b.Embed("embed_tokens", "lm_head", math.Sqrt(float64(c.Width))).As("embed_out") // [W]
	var inputs nn.Value
	if perLayer > 0 {
		inputs = perLayerInputs(b, x, perLayer)
	}
	x = b.Layers(x, func(index int, x nn.Value) nn.Value {
		h := rmsNorm(b, x, "input_layernorm").As("post_input_norm")
		h = gemma4Attention(b, h, index, types[index], index >= firstSharing, latest).As("o_proj")
		x = x.Add(rmsNorm(b, h, "post_attention_layernorm").As("o_norm")).As("post_attn")

		inner := c.Inner
		if index >= firstSharing && c.Flag("use_double_wide_mlp") {
			inner *= 2
		}
		h = gatedFFN(b, rmsNorm(b, x, "pre_feedforward_layernorm").As("ffn_in"), inner, false)
		if c.Flag("enable_moe_block") {
			h = besideExperts(b, h.As("dense_out"), x)
		}
		x = x.Add(rmsNorm(b, h.As("ffn_out"), "post_feedforward_layernorm").As("ffn_out_norm"))
		if perLayer > 0 {
			own := inputs.Slice(index*perLayer, (index+1)*perLayer).As("per_layer_input")
			x = addPerLayerInput(b, x.As("post_ffn"), own)
		}
		return x.Mul(b.Weight("layer_scalar", 1))
	})
	return capped(c, b.Unembed(rmsNorm(b, x, "norm")))
}

// gemma4Attention is the attention block. A layer that shares a cache has queries alone.
func gemma4Attention(
	b *nn.Builder, x nn.Value, index int, layerType string, sharing bool, latest map[string][]nn.Value,
) nn.Value {
	c := b.Config()
	biased, keysAreValues := c.Flag("attention_bias"), layerType == "full_attention" && c.Flag("attention_k_eq_v")
	size, kvHeads := gemma4Heads(c, index, layerType, keysAreValues)
	rotation := c.RotationIn(layerType, size)

	q := x.Linear("self_attn.q_proj", biased, c.Heads, size).As("q_proj") // [H, D]
	if sharing {
		b.Ignore("self_attn.k_proj", "self_attn.v_proj", "self_attn.k_norm")
		q = rmsNorm(b, q, "self_attn.q_norm").As("q_norm").RoPE(rotation).As("q_rope")
	} else {
		k := x.Linear("self_attn.k_proj", biased, kvHeads, size).As("k_proj")
		v := k
		if !keysAreValues {
			v = x.Linear("self_attn.v_proj", biased, kvHeads, size)
		}
		v = v.As("v_proj")
		q, k = rmsNorm(b, q, "self_attn.q_norm").As("q_norm"), rmsNorm(b, k, "self_attn.k_norm").As("k_norm")
		v = v.RMSNorm(c.Number("rms_norm_eps")).As("v_norm")
		q, k = q.RoPE(rotation).As("q_rope"), k.RoPE(rotation).As("k_rope")
		latest[layerType] = []nn.Value{k, v}
	}
	kv := latest[layerType]
	if kv == nil {
		c.Refuse("num_kv_shared_layers", "few enough to leave a layer of each type that computes keys and values")
	}
	heads := b.Attention(q, kv[0], kv[1], nn.Attention{Scale: 1, Window: window(c, layerType)}).As("attn_out")
	return heads.Linear("self_attn.o_proj", biased, c.Width)
}

// gemma4Heads gives a layer's head size and cache heads. Released configs state those of global layers once,
// and later versions of transformers write them for each layer.
func gemma4Heads(c *nn.Config, index int, layerType string, keysAreValues bool) (size, kvHeads int) {
	size, kvHeads = c.HeadSize, c.KVHeads
	var layers map[string]map[string]int
	if !c.Decode("per_layer_config", &layers) && layerType == "full_attention" {
		size = c.Count("global_head_dim")
		if keysAreValues && c.Has("num_global_key_value_heads") {
			kvHeads = c.Count("num_global_key_value_heads")
		}
	}
	for number, own := range layers {
		layer, err := strconv.Atoi(number)
		for key, value := range own {
			if err != nil || key != "head_dim" && key != "num_key_value_heads" || value < 1 || value > 1<<14 {
				c.Refuse("per_layer_config", "an object that gives head_dim and num_key_value_heads by layer number")
			}
		}
		if layer == index {
			size, kvHeads = cmp.Or(own["head_dim"], size), cmp.Or(own["num_key_value_heads"], kvHeads)
		}
	}
	return size, kvHeads
}

// perLayerInputs gives each token a vector for each layer, [layers × size]: a table's entry, blended with a projection
// of the token's embedding x.
func perLayerInputs(b *nn.Builder, x nn.Value, size int) nn.Value {
	c := b.Config()
	entries := c.Count("vocab_size_per_layer_input")
	entry := b.Lookup("embed_tokens_per_layer", entries, c.Layers*size, math.Sqrt(float64(size))).As("per_layer_embed")
	x = x.Linear("per_layer_model_projection", false, c.Layers, size).As("per_layer_model_proj")
	x = rmsNorm(b, x.Mul(1/math.Sqrt(float64(c.Width))), "per_layer_projection_norm").As("per_layer_model_norm")
	return entry.Add(x.Reshape(-1)).Mul(1 / math.Sqrt2).As("per_layer_inputs")
}

// addPerLayerInput lets the stream gate the layer's own input, and adds what passes.
func addPerLayerInput(b *nn.Builder, x, input nn.Value) nn.Value {
	gate := x.Linear("per_layer_input_gate", false, input.Size()).As("per_layer_gate")
	y := gate.Activate(b.Config().Activation).Mul(input).As("per_layer_act")
	y = y.Linear("per_layer_projection", false, x.Size()).As("per_layer_proj")
	return x.Add(rmsNorm(b, y, "post_per_layer_input_norm").As("per_layer_out"))
}

// besideExperts adds a mixture of experts to a dense block's output. The router and the experts each norm the stream
// their own way.
func besideExperts(b *nn.Builder, dense, stream nn.Value) nn.Value {
	c := b.Config()
	experts := c.Count("num_experts")
	dense = rmsNorm(b, dense, "post_feedforward_layernorm_1").As("dense_out_norm")
	cue := stream.RMSNorm(c.Number("rms_norm_eps")).Mul(b.Weight("router.scale", c.Width))
	cue = cue.Mul(1 / math.Sqrt(float64(c.Width))).As("router_in")
	x := rmsNorm(b, stream, "pre_feedforward_layernorm_2").As("experts_in")

	logits := cue.Router("router.proj", false, experts).As("router_logits") // [E]
	ids := logits.TopK(c.Count("top_k_experts")).As("expert_ids")           // [K]
	scales := b.Weight("router.per_expert_scale", experts).Gather(ids)
	shares := logits.Gather(ids).Softmax().Mul(scales).As("expert_weights")
	outputs := chosenExperts(b, x, ids, "experts", experts, c.Count("moe_intermediate_size")) // [K, W]
	routed := shares.MatMul(outputs).As("experts_out")
	return dense.Add(rmsNorm(b, routed, "post_feedforward_layernorm_2").As("experts_out_norm"))
}
