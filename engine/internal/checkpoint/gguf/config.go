package gguf

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
)

// dimensions are the sizes that every architecture states.
type dimensions struct {
	layers, width, heads, headSize int
	kvHeads, inner                 []int // for each layer
}

// translate fills the model in. Any failure is left in err.
func (t *translation) translate() {
	if kind := t.text("general.type", "model"); kind != "model" {
		t.fail("it is a GGUF %s, not a model; LoRA adapters are read in PEFT's form", kind)
	}
	t.architecture = t.text("general.architecture", "")
	f, ok := families[t.architecture]
	if !ok {
		t.fail("its architecture %q is not supported; these are: %s", t.architecture, strings.Join(slices.Sorted(maps.Keys(families)), ", "))
		return
	}
	d := t.readDimensions()
	if t.err != nil {
		return
	}
	t.Config["model_type"] = f.modelType
	t.readPooling()
	f.adjust(t, d)
	t.readBiases()
	t.renameTensors(f)
	t.readTokenizer()
	t.readSampling()
	if unread := t.unread(); len(unread) > 0 {
		t.Warn("its settings %s are not known and have no effect, so results may differ from llama.cpp's", strings.Join(unread, ", "))
	}
}

func (t *translation) readDimensions() dimensions {
	// The last blocks may predict further tokens, and are no part of the model proper.
	d := dimensions{layers: t.count(".block_count") - t.whole(".nextn_predict_layers", 0), width: t.count(".embedding_length")}
	if d.layers < 1 || d.layers > foreign.MaxLayers {
		t.refuse(".block_count", "a possible number of layers")
		return d
	}
	t.dropLayers(d.layers, t.count(".block_count"))
	heads := t.perLayer(".attention.head_count", d.layers, 0)
	if d.heads = heads[0]; d.heads == 0 || len(slices.Compact(heads)) > 1 {
		t.refuse(".attention.head_count", "the same positive number for all layers")
		return d
	}
	d.kvHeads, d.inner = t.perLayer(".attention.head_count_kv", d.layers, d.heads), t.perLayer(".feed_forward_length", d.layers, 0)
	if d.headSize = t.whole(".attention.key_length", d.width/d.heads); t.whole(".attention.value_length", d.headSize) != d.headSize || d.headSize == 0 {
		t.refuse(".attention.value_length", "the same as key_length, and positive")
	}
	table := t.stored["token_embd.weight"]
	if table == nil {
		t.fail("it lacks the tensor token_embd.weight, so it holds no whole model")
		return d
	}
	t.has(".vocab_size") // the table decides
	t.Config = foreign.Object{
		"num_hidden_layers": d.layers, "hidden_size": d.width, "intermediate_size": d.inner[0],
		"num_attention_heads": d.heads, "num_key_value_heads": slices.Max(d.kvHeads), "head_dim": d.headSize,
		"vocab_size": table.Rows(), "max_position_embeddings": t.count(".context_length"),
		"tie_word_embeddings": t.stored["output.weight"] == nil,
	}
	t.copy(t.Config, ".attention.layer_norm_rms_epsilon", "rms_norm_eps")
	t.copy(t.Config, ".attention.layer_norm_epsilon", "layer_norm_eps")
	t.copy(t.Config, ggml+"token_type_count", "type_vocab_size")
	if !t.flag(".attention.causal", true) {
		t.Config["is_causal"] = false
	}
	return d
}

// copy puts a number into object, if the file states it.
func (t *translation) copy(object foreign.Object, key, name string) {
	if t.has(key) {
		object[name] = t.number(key, 0)
	}
}

// rope returns the rope_parameters of the full-attention layers.
func (t *translation) rope(d dimensions) foreign.Object {
	rope := foreign.Object{"rope_type": "default", "rope_theta": t.number(".rope.freq_base", 10000)}
	if rotated := t.whole(".rope.dimension_count", d.headSize); rotated != d.headSize {
		share := float64(rotated) / float64(d.headSize)
		if int(share*float64(d.headSize)) < rotated { // its reader rounds the product down
			share = math.Nextafter(share, 2)
		}
		rope["partial_rotary_factor"] = share
	}
	if divisors := t.take("rope_freqs.weight"); divisors != nil {
		rope["frequency_divisors"] = divisors.Floats()
	}
	t.has(".rope.scaling.finetuned") // a note, not a setting
	factor := cmp.Or(t.number(".rope.scaling.factor", 0), t.number(".rope.scale_linear", 0), 1)
	kind := t.text(".rope.scaling.type", "linear")
	if kind != "none" && (kind != "linear" || factor != 1) {
		rope["rope_type"], rope["factor"] = kind, factor
	}
	t.copy(rope, ".rope.scaling.original_context_length", "original_max_position_embeddings")
	t.copy(rope, ".rope.scaling.yarn_beta_fast", "beta_fast")
	t.copy(rope, ".rope.scaling.yarn_beta_slow", "beta_slow")
	t.copy(rope, ".rope.scaling.yarn_attn_factor", "attention_factor")
	if !t.flag(".rope.scaling.yarn_truncate", true) {
		rope["truncate"] = false
	}
	short, long := t.take("rope_factors_short.weight"), t.take("rope_factors_long.weight")
	if short != nil && long != nil {
		rope["rope_type"], rope["short_factor"], rope["long_factor"] = "longrope", short.Floats(), long.Floats()
		rope["attention_factor"] = t.number(".rope.scaling.attn_factor", 1)
	} else if short != nil || long != nil {
		t.fail("it has only one of the tensors rope_factors_short.weight and rope_factors_long.weight")
	}
	return rope
}

// partialRope is rope for a family whose default is to rotate only a part of each head.
func (t *translation) partialRope(d dimensions) foreign.Object {
	rope := t.rope(d)
	if t.has(".rope.dimension_count") && rope["partial_rotary_factor"] == nil {
		rope["partial_rotary_factor"] = 1
	}
	return rope
}

// readBiases goes by the tensors, since no key says whether there are any.
func (t *translation) readBiases() {
	for tensor, key := range map[string]string{"attn_output": "attention_bias", "ffn_down": "mlp_bias", "shortconv.conv": "conv_bias"} {
		for name := range t.stored {
			if strings.HasSuffix(name, "."+tensor+".bias") {
				t.Config[key] = true
			}
		}
	}
}

// readPooling describes an embedding model. Like llama.cpp, it gives vectors of length one.
func (t *translation) readPooling() {
	modes := []string{"", "mean", "cls", "lasttoken"}
	kind := t.whole(".pooling_type", 0)
	if kind >= len(modes) {
		t.refuse(".pooling_type", "0 to 3; rerankers are not supported")
	} else if kind > 0 {
		dense := []foreign.Object{}
		for _, module := range []string{"dense_2", "dense_3"} {
			t.has("." + module + "_feat_in") // the tensor's shape says the same
			t.has("." + module + "_feat_out")
			if name := module + ".weight"; t.stored[name] != nil {
				dense = append(dense, foreign.Object{"weight": name})
			}
		}
		t.Config["pooling"] = foreign.Object{"mode": modes[kind], "normalize": true, "dense": dense}
	}
}

func (t *translation) readSampling() {
	for key, name := range map[string]string{
		"temp": "temperature", "top_k": "top_k", "top_p": "top_p", "min_p": "min_p", "penalty_repeat": "repetition_penalty",
	} {
		t.copy(t.Config, "general.sampling."+key, name)
	}
	for _, key := range []string{"xtc_probability", "mirostat"} {
		t.copy(t.Config, "general.sampling."+key, key)
	}
	if order := t.text("general.sampling.sequence", ""); order != "" {
		t.Config["sampler_sequence"] = order
	}
	// llama.cpp penalises only so many of the last tokens: none at zero, and all at -1.
	if last := t.number("general.sampling.penalty_last_n", -1); last == 0 {
		delete(t.Config, "repetition_penalty")
	} else if last > 0 && t.number("general.sampling.penalty_repeat", 1) != 1 {
		t.Config["penalty_last_n"] = last
	}
	if t.has(ggml + "suppress_tokens") {
		t.Config["suppress_tokens"] = t.numbers(ggml + "suppress_tokens")
	}
	if t.has("general.sampling.temp") {
		t.Config["do_sample"] = t.number("general.sampling.temp", 0) > 0
	}
}
