package gguf

import (
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// family says how one of GGUF's architectures is told in transformers' terms.
type family struct {
	modelType string
	names     naming
	// adjust adds the family's own settings, and undoes the converter's changes to its tensors.
	adjust func(*translation, dimensions)
}

var families = map[string]family{
	"llama":           {"llama", llamaNames, (*translation).llama},
	"qwen2":           {"qwen2", llamaNames, (*translation).decoder},
	"qwen3":           {"qwen3", llamaNames, (*translation).decoder},
	"qwen3moe":        {"qwen3_moe", llamaNames, (*translation).qwen3MoE},
	"qwen35":          {"qwen3_5_text", qwen35Names, (*translation).qwen35},
	"gemma2":          {"gemma2", gemmaNames, (*translation).gemma2},
	"gemma3":          {"gemma3_text", gemmaNames, (*translation).gemma3},
	"gemma-embedding": {"gemma3_text", gemmaNames, (*translation).embeddingGemma},
	"gemma4":          {"gemma4_text", gemma4Names, (*translation).gemma4},
	"lfm2":            {"lfm2", lfm2Names, (*translation).lfm2},
	"gpt2":            {"gpt2", gpt2Names, (*translation).gpt2},
	"bert":            {"bert", bertNames, (*translation).splitQKV},
	"gptneox":         {"gpt_neox", gptNeoXNames, (*translation).gptNeoX},
	"phi3":            {"phi3", phi3Names, (*translation).phi3},
	"olmo2":           {"olmo2", olmo2Names, (*translation).olmo2},
	"granite":         {"granite", llamaNames, (*translation).granite},
}

// decoder is what the families with one rotation for all layers share.
func (t *translation) decoder(d dimensions) {
	t.Config["rope_parameters"] = t.rope(d)
	t.splitQKV(d)
}

// llama is Mistral and Mixtral too. GGML rotates neighbouring values where transformers
// rotates a head's two halves, so the converter interleaves the halves of q and k.
func (t *translation) llama(d dimensions) {
	t.decoder(d)
	t.change(func(x *weights.Tensor) *weights.Tensor { return t.regrouped(x, 0, d.headSize/2, 2, 1) },
		"attn_q.weight", "attn_q.bias", "attn_k.weight", "attn_k.bias")
	if t.readExperts("num_local_experts", "num_experts_per_tok") {
		t.Config["model_type"] = "mixtral"
	}
}

func (t *translation) readExperts(countName, usedName string) bool {
	count, used := t.whole(".expert_count", 0), t.whole(".expert_used_count", 0)
	inner := t.whole(".expert_feed_forward_length", 0)
	if count > 0 {
		t.Config[countName], t.Config[usedName] = count, used
		if inner > 0 {
			t.Config["moe_intermediate_size"] = inner
		}
	}
	return count > 0
}

func (t *translation) qwen3MoE(d dimensions) {
	t.decoder(d)
	t.readExperts("num_experts", "num_experts_per_tok")
	t.Config["norm_topk_prob"] = true // GGUF does not say; llama.cpp and every released model do so
}

// gemma is what Gemma 2 and 3 share. GGUF does not hold the scale of attention, so like
// llama.cpp this knows the 27B model, the only one to differ, by its number of layers.
func (t *translation) gemma(d dimensions, period, largestLayers int) {
	t.splitQKV(d)
	t.removeNormOffset()
	if t.Config["query_pre_attn_scalar"] = d.headSize; d.layers == largestLayers {
		t.Config["query_pre_attn_scalar"] = d.width / d.heads
	}
	t.readWindows(d, period)
}

// readWindows returns the layers' types. Unless the file lists them, every period-th is global.
func (t *translation) readWindows(d dimensions, period int) []string {
	const patternKey = ".attention.sliding_window_pattern"
	window := t.whole(".attention.sliding_window", 0)
	_, listed := t.value(patternKey).([]float64)
	pattern := t.perLayer(patternKey, d.layers, period)
	types := foreign.LayerTypes(d.layers, foreign.SlidingAttention, func(i int) bool {
		if listed {
			return pattern[i] != 0
		}
		return window > 0 && (pattern[i] == 0 || (i+1)%pattern[i] != 0)
	})
	t.Config["layer_types"], t.Config["sliding_window"] = types, window
	t.Config["final_logit_softcapping"] = t.number(".final_logit_softcapping", 0)
	return types
}

func (t *translation) gemma2(d dimensions) {
	t.gemma(d, 2, 46)
	t.Config["rope_parameters"] = t.rope(d)
	t.copy(t.Config, ".attn_logit_softcapping", "attn_logit_softcapping")
}

func (t *translation) gemma3(d dimensions) {
	t.gemma(d, 6, 62)
	t.readTwoRopes(d)
}

func (t *translation) readTwoRopes(d dimensions) {
	t.Config["rope_parameters"] = foreign.Object{
		foreign.FullAttention:    t.rope(d),
		foreign.SlidingAttention: foreign.Object{"rope_type": "default", "rope_theta": t.number(".rope.freq_base_swa", 10000)},
	}
}

func (t *translation) embeddingGemma(d dimensions) {
	t.gemma3(d)
	delete(t.Config, "is_causal")
	t.Config["use_bidirectional_attention"] = true
}

func (t *translation) gemma4(d dimensions) {
	types := t.readWindows(d, 6)
	t.readTwoRopes(d)
	localSize, shared := t.count(".attention.key_length_swa"), t.whole(".attention.shared_kv_layers", 0)
	for _, key := range []string{".attention.value_length_swa", ".rope.dimension_count_swa"} {
		if t.whole(key, localSize) != localSize {
			t.refuse(key, "the same as key_length_swa")
		}
	}
	global, keysAreValues := foreign.Object{}, false
	for i, layerType := range types {
		size := localSize
		if layerType == foreign.FullAttention {
			size = d.headSize
			global[strconv.Itoa(i)] = foreign.Object{"head_dim": size, "num_key_value_heads": d.kvHeads[i]}
		} else {
			t.Config["num_key_value_heads"] = d.kvHeads[i]
		}
		t.splitLayerQKV(i, d.heads*size, d.kvHeads[i]*size)
		keysAreValues = keysAreValues || t.stored[inLayer(i, "attn_k.weight")] != nil && t.stored[inLayer(i, "attn_v.weight")] == nil
	}
	maps.Copy(t.Config, foreign.Object{
		"head_dim": localSize, "per_layer_config": global, "attention_k_eq_v": keysAreValues,
		"num_kv_shared_layers": shared, "use_double_wide_mlp": d.inner[d.layers-1] != d.inner[0],
		"hidden_size_per_layer_input": t.whole(".embedding_length_per_layer_input", 0),
		"vocab_size_per_layer_input":  t.Config["vocab_size"],
		"enable_moe_block":            t.readExperts("num_experts", "top_k_experts"),
	})
}

func (t *translation) lfm2(d dimensions) {
	t.decoder(d)
	maps.Copy(t.Config, foreign.Object{
		"layer_types":  foreign.LayerTypes(d.layers, foreign.Convolution, func(i int) bool { return d.kvHeads[i] == 0 }),
		"conv_L_cache": t.count(".shortconv.l_cache"), "norm_eps": t.Config["rms_norm_eps"], "block_auto_adjust_ff_dim": false,
	})
}

func (t *translation) qwen35(d dimensions) {
	rope := t.partialRope(d)
	if sections := t.numbers(".rope.dimension_sections"); len(sections) >= 3 {
		rope["mrope_section"] = sections[:3]
	}
	interval, listed := t.whole(".full_attention_interval", 4), t.has(".attention.recurrent_layers")
	recurrent := t.perLayer(".attention.recurrent_layers", d.layers, 0)
	types := foreign.LayerTypes(d.layers, foreign.LinearAttention, func(i int) bool {
		return recurrent[i] != 0 || !listed && (i+1)%max(interval, 1) != 0
	})
	keyHeads, keySize := t.count(".ssm.group_count"), t.count(".ssm.state_size")
	heads, inner := t.count(".ssm.time_step_rank"), t.count(".ssm.inner_size")
	maps.Copy(t.Config, foreign.Object{
		"rope_parameters": rope, "layer_types": types, "linear_conv_kernel_dim": t.count(".ssm.conv_kernel"),
		"linear_num_key_heads": keyHeads, "linear_key_head_dim": keySize,
		"linear_num_value_heads": heads, "linear_value_head_dim": inner / heads,
	})

	keyRows := 2 * keyHeads * keySize // of queries and keys, before those of values
	for i, layerType := range types {
		if layerType == foreign.FullAttention {
			t.splitLayerQKV(i, 2*d.heads*d.headSize, d.kvHeads[i]*d.headSize) // q comes with its gate
		}
		t.split(inLayer(i, "attn_qkv_gate.weight"), part{inLayer(i, "attn_qkv.weight"), keyRows + inner}, part{inLayer(i, "attn_gate.weight"), inner})
		t.split(inLayer(i, "ssm_beta_alpha.weight"), part{inLayer(i, "ssm_beta.weight"), heads}, part{inLayer(i, "ssm_alpha.weight"), heads})
	}
	t.removeNormOffset()
	t.change(func(x *weights.Tensor) *weights.Tensor { // stored as the rate itself, -exp(A_log)
		return x.Mapped("log of minus", func(rate float32) float32 { return float32(math.Log(float64(-rate))) })
	}, "ssm_a")

	// transformers puts the value heads of one key head together, and the converter deals them out in turn.
	if heads == keyHeads {
		return
	}
	gathered := func(skip, size int) func(*weights.Tensor) *weights.Tensor {
		return func(x *weights.Tensor) *weights.Tensor { return t.regrouped(x, skip, heads/keyHeads, keyHeads, size) }
	}
	t.change(gathered(keyRows, inner/heads), "attn_qkv.weight", "ssm_conv1d.weight")
	t.change(gathered(0, inner/heads), "attn_gate.weight")
	t.change(gathered(0, 1), "ssm_alpha.weight", "ssm_beta.weight", "ssm_a", "ssm_dt.bias")
	t.change(func(x *weights.Tensor) *weights.Tensor { // here the heads run along each row
		if !slices.Equal(x.Shape, []int{d.width, inner}) || inner%heads != 0 {
			return x // its shape is reported when the model is built
		}
		ordered := gathered(0, 1)(x.Reshaped(d.width*heads, inner/heads)).Reshaped(x.Shape...)
		if ordered.Type != x.Type { // a block spans heads
			return ordered.RegroupedFrom(x, heads, keyHeads)
		}
		return ordered
	}, "ssm_out.weight")
}

func (t *translation) gpt2(d dimensions) {
	t.Config["n_inner"], t.Config["layer_norm_epsilon"], t.Config["linear_layout"] = d.inner[0], t.Config["layer_norm_eps"], "out_in"
}

// gptNeoX keeps each head's q, k and v together, where the converter puts all queries first.
func (t *translation) gptNeoX(d dimensions) {
	t.Config["rope_parameters"] = t.partialRope(d)
	t.Config["use_parallel_residual"] = t.flag(".use_parallel_residual", true)
	t.Config["attention_bias"] = false // unless readBiases finds some
	t.change(func(x *weights.Tensor) *weights.Tensor { return t.regrouped(x, 0, 3, d.heads, d.headSize) },
		"attn_qkv.weight", "attn_qkv.bias")
}

func (t *translation) phi3(d dimensions) {
	t.Config["rope_parameters"] = t.rope(d)
	t.copy(t.Config, ".rope.scaling.original_context_length", "original_max_position_embeddings")
	if window := t.whole(".attention.sliding_window", 0); window > 0 {
		t.Config["sliding_window"] = window
	}
}

func (t *translation) olmo2(d dimensions) {
	if t.has(".attention.sliding_window") {
		t.refuse(".attention.sliding_window", "absent: OLMo 3 is not supported")
	}
	t.decoder(d)
}

// graniteFactors are GGUF's keys for Granite's constants, and transformers'.
var graniteFactors = [][2]string{
	{".embedding_scale", "embedding_multiplier"}, {".attention.scale", "attention_multiplier"},
	{".residual_scale", "residual_multiplier"}, {".logit_scale", "logits_scaling"},
}

func (t *translation) granite(d dimensions) {
	if t.whole(".expert_count", 0) > 0 {
		t.refuse(".expert_count", "zero: Granite's experts are not supported")
	}
	if !t.flag(".rope.scaling.finetuned", true) { // which is how llama.cpp turns this family's rotation off
		t.refuse(".rope.scaling.finetuned", "true: a Granite without RoPE is not supported")
	}
	t.llama(d)
	t.Config["attention_multiplier"] = 1 / math.Sqrt(float64(d.headSize))
	for _, keys := range graniteFactors {
		if factor := t.number(keys[0], 0); factor != 0 {
			t.Config[keys[1]] = factor
		}
	}
}
