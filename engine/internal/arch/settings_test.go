package arch

import (
	"bytes"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type object = map[string]any

func TestEqualConfigsGiveEqualLogits(t *testing.T) {
	llama3 := object{
		"type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64,
	}
	for name, c := range map[string]struct {
		model   string
		changes object
	}{
		"new RoPE spelling":     {"llama", object{"rope_theta": absent{}, "rope_parameters": object{"rope_type": "default", "rope_theta": 500}}},
		"inner theta wins":      {"llama", object{"rope_theta": 7, "rope_parameters": object{"rope_theta": 500}}},
		"old RoPE spelling":     {"llama3", object{"rope_parameters": absent{}, "rope_theta": 500, "rope_scaling": llama3}},
		"nulls":                 {"llama", object{"rope_scaling": nil, "rope_parameters": nil, "head_dim": nil, "layer_types": nil, "mlp_bias": nil}},
		"unknown keys":          {"llama", object{"notes": object{"a": []int{1}}, "pretraining_tp": 1, "transformers.js_config": object{}}},
		"no model type":         {"qwen3", object{"model_type": absent{}}},
		"no architecture":       {"gemma2", object{"architectures": absent{}}},
		"keys of other models":  {"llama", object{"sliding_window": 3, "qk_norm": true}},
		"Qwen2 has no o bias":   {"qwen2", object{"attention_bias": true}},
		"Gemma's legacy key":    {"gemma2", object{"hidden_act": "gelu"}},
		"listed layer types":    {"lfm2", object{"full_attn_idxs": absent{}, "layer_types": []string{"conv", "full_attention", "conv"}}},
		"LFM2's final width":    {"lfm2", object{"block_ff_dim": absent{}, "intermediate_size": 21, "block_auto_adjust_ff_dim": false}},
		"GGUF's RoPE divisors":  {"llama_linear", object{"rope_scaling": absent{}, "rope_parameters": object{"frequency_divisors": []float64{2.5, 2.5, 2.5}}}},
		"YaRN's implied factor": {"qwen2", object{"rope_scaling": object{"type": "yarn", "factor": nil, "original_max_position_embeddings": 128}}},
		"Gemma 4's global heads": {"gemma4_experts", object{
			"per_layer_config": absent{}, "global_head_dim": 20, "num_global_key_value_heads": 2,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			source := open(t, c.model)
			source.Config = edited(t, source.Config, c.changes) // which also reorders the keys
			requireClose(t, referenceLogits(t, modelFolder(c.model)), logits(t, source))
		})
	}
}

func TestConfigFromAWindowsEditor(t *testing.T) {
	source := open(t, "llama")
	source.Config = append([]byte("\ufeff"), bytes.ReplaceAll(source.Config, []byte("\n"), []byte("\r\n"))...)
	requireClose(t, referenceLogits(t, modelFolder("llama")), logits(t, source))
}

func TestBadConfigsAreRefusedByCause(t *testing.T) {
	for _, c := range []struct {
		model   string
		changes object
		want    string
	}{
		{"llama", object{"model_type": "mamba"}, `unknown architecture: model_type "mamba"`},
		{"llama", object{"model_type": "llava", "text_config": object{"model_type": "llama"}}, `model_type "llava"`},
		{"llama", object{"rope_scaling": object{"type": "spiral"}}, `rope_scaling.type = "spiral", but it must be a supported RoPE type`},
		{"llama", object{"rope_parameters": object{"rope_type": "spiral"}}, `rope_parameters.rope_type = "spiral"`},
		{"llama", object{"rope_scaling": object{"type": "linear"}}, "no value for rope_scaling.factor"},
		{"llama", object{"rope_scaling": object{"factor": 2}}, "rope_scaling.factor = 2"},
		{"llama", object{"rope_scaling": "yarn"}, `rope_scaling = "yarn", but it must be an object`},
		{"llama", object{"rope_parameters": object{"full_attention": object{"rope_theta": 5}}}, "one set of values"},
		{"gemma3", object{"rope_parameters": object{"rope_theta": 5}}, "an object for each layer type"},
		{"llama", object{"partial_rotary_factor": 0.5}, "partial_rotary_factor = 0.5"},
		{"llama", object{"rope_interleaved": true}, "rope_interleaved = true"},
		{"llama", object{"head_dim": 7}, "rotate 7 values"},
		{"llama", object{"hidden_act": "xielu"}, `hidden_act = "xielu"`},
		{"gpt2", object{"activation_function": "mish"}, `activation_function = "mish"`},
		{"llama", object{"hidden_size": absent{}}, "no value for hidden_size"},
		{"llama", object{"hidden_size": "30"}, `hidden_size = "30"`},
		{"llama", object{"hidden_size": 1e18}, "hidden_size = 1000000000000000000"},
		{"llama", object{"num_attention_heads": 0}, "num_attention_heads = 0"},
		{"llama", object{"num_hidden_layers": 1e7}, "at most 4096"},
		{"llama", object{"rms_norm_eps": nil}, "no value for rms_norm_eps"},
		{"llama", object{"tie_word_embeddings": "yes"}, "true or false"},
		{"llama", object{"quantization_config": object{"quant_method": "awq"}}, `method "awq"`},
		{"llama", object{"intermediate_size": 22}, "model.layers.0.mlp.gate_proj.weight has shape [21 30], but the config needs [22 30]"},
		{"llama", object{"num_hidden_layers": 3}, "lacks the tensor model.layers.2.input_layernorm.weight"},
		{"llama", object{"num_hidden_layers": 1}, "does not use: model.layers.1.input_layernorm.weight"},
		{"llama", object{"tie_word_embeddings": false}, "lacks the tensor lm_head.weight"},
		{"qwen3", object{"model_type": "llama"}, "does not use: model.layers.0.self_attn.k_norm.weight"},
		{"qwen3", object{"head_dim": nil}, "q_proj.weight has shape [48 18], but the config needs [18 18]"},
		{"gemma2", object{"layer_types": []string{"full_attention"}}, "a list of 2 entries"},
		{"gemma2", object{"layer_types": []string{"full_attention", "chunked_attention"}}, `"chunked_attention" for layer 1`},
		{"mixtral", object{"num_experts_per_tok": 6}, "the shape [5] is not a vector with 6 values"},
		{"gemma4_experts", object{"per_layer_config": object{"1": object{"sliding_window": 3}}}, "per_layer_config"},
		{"gemma4_experts", object{"num_kv_shared_layers": 1}, "num_kv_shared_layers = 1, but it must be few enough"},
		{"bert", object{"position_embedding_type": "relative_key"}, `position_embedding_type = "relative_key"`},
	} {
		source := open(t, c.model)
		source.Config = edited(t, source.Config, c.changes)
		_, err := Build(source)
		assert.ErrorContains(t, err, c.want)
	}
	_, err := Build(Source{Config: []byte("{\n\"a\": 1,\n}")})
	assert.ErrorContains(t, err, "config.json: line 3")
}

// Each case spoils the file, and mends it with an override, which may be in another spelling.
func TestOverridesWin(t *testing.T) {
	for name, c := range map[string]struct {
		model             string
		spoilt, overrides object
	}{
		"plain":               {"llama", object{"rope_theta": 9}, object{"rope_theta": 500}},
		"over a nested value": {"llama", object{"rope_parameters": object{"rope_theta": 9}}, object{"rope_theta": float32(500)}},
		"dotted":              {"llama_linear", object{"rope_scaling": object{"type": "linear", "factor": 9}}, object{"rope_parameters.factor": 2.5}},
		"an object":           {"llama_linear", object{"rope_scaling": nil}, object{"rope_scaling": object{"rope_type": "linear", "factor": 2.5}}},
		"null":                {"llama", object{"rope_parameters": object{"rope_type": "linear", "factor": 9}}, object{"rope_scaling": nil}},
		"a local base":        {"gemma3", object{"rope_local_base_freq": 9}, object{"text_config.rope_local_base_freq": 50}},
		"the family's key":    {"gpt2", object{"n_head": 5}, object{"n_head": 3}},
		"the common key":      {"gpt2", object{"n_head": 5}, object{"num_attention_heads": 3}},
		"the model type":      {"mistral", object{"model_type": "llama"}, object{"model_type": "mistral"}},
		"a constant":          {"mistral", object{"model_type": "llama"}, object{"sliding_window": 5}},
	} {
		t.Run(name, func(t *testing.T) {
			source, want := open(t, c.model), referenceLogits(t, modelFolder(c.model))
			source.Config = edited(t, source.Config, c.spoilt)
			requireApart(t, want, logits(t, source))
			source.Overrides = c.overrides
			requireClose(t, want, logits(t, source))
		})
	}
}

func TestOverridesThatDoNothingAreRefused(t *testing.T) {
	for want, overrides := range map[string]object{
		`"rope_thta" has no effect on this Llama model; the nearest keys that it reads are rope_theta`: {"rope_thta": 5},
		`"final_logit_softcapping" has no effect`:                                                      {"final_logit_softcapping": 5},
		`"rope_scaling.facter" has no effect`:                                                          {"rope_scaling": object{"type": "linear", "factor": 2, "facter": 2}},
		`rope_theta was set to "big"`:                                                                  {"rope_theta": "big"},
		`unknown field "normalise"`:                                                                    {"pooling": object{"mode": "mean", "normalise": true}},
		"not one that JSON can hold":                                                                   {"rope_theta": func() {}},
	} {
		source := open(t, "llama")
		source.Overrides = overrides
		_, err := Build(source)
		assert.ErrorContains(t, err, want)
	}
}

func TestAWindowThatNoLayerGetsIsRefused(t *testing.T) {
	for _, types := range []any{absent{}, []string{fullAttention, fullAttention}} {
		source := open(t, "qwen3")
		source.Config = edited(t, source.Config, object{"layer_types": types, "max_window_layers": 2})
		source.Overrides = object{"use_sliding_window": true, "sliding_window": 3}
		_, err := Build(source)
		assert.ErrorContains(t, err, `"sliding_window" has no effect`)
	}
}

func TestFewerLayersWarnOfUnusedWeights(t *testing.T) {
	source := open(t, "qwen3_5")
	source.Overrides = object{"num_hidden_layers": 2}
	model := mustBuild(t, source)
	require.Len(t, model.Warnings, 1)
	assert.Contains(t, model.Warnings[0], "layers.2.")
	tokens, want := reference(t, modelFolder("qwen3_5"))
	requireClose(t, want["layer.1.layer_out"].Floats(), run(t, model, tokens, 9, "pre_final_norm")["pre_final_norm"])

	source = open(t, "qwen3")
	source.Config, source.Overrides = edited(t, source.Config, object{"model_type": "llama"}), object{"rope_theta": 5}
	_, err := Build(source)
	assert.ErrorContains(t, err, "does not use", "an override does not excuse tensors that were unused without it")
}

func TestAcceptNeedsNoWeights(t *testing.T) {
	config := []byte(`{"model_type": "mamba"}`)
	assert.ErrorContains(t, Accept(Source{Config: config}), "the known model types are bert, gemma2")
	assert.NoError(t, Accept(Source{Config: config, Overrides: object{"model_type": "llama"}}))
}

func TestYaRNStretchesTheContext(t *testing.T) {
	source := open(t, "qwen3")
	source.Overrides = object{"rope_scaling": object{"type": "yarn", "factor": 4}}
	assert.Equal(t, 4*2048, mustBuild(t, source).Transformer.ContextLength)
}

func TestPresetsExtend(t *testing.T) {
	files := func(child string) fstest.MapFS {
		return fstest.MapFS{
			"models/child.json": {Data: []byte(child)},
			"models/parent.json": {Data: []byte(`{"family": "llama", "detection": {"modelTypes": ["parent"]},
				"defaults": {"a": 1, "b": 2}, "prefixes": ["x.", "y."]}`)},
		}
	}
	all, err := readPresets(files("\ufeff{\r\n" + `"prefixes": ["z."], "defaults": {"b": null}, "extends": "parent"}`))
	require.NoError(t, err)
	assert.Equal(t, &preset{id: "child", Extends: "parent", Family: "llama", Defaults: object{"a": 1.0, "b": nil}, Prefixes: []string{"z."}}, all[0])

	for child, want := range map[string]string{
		`{"extends": "child"}`: "child extends itself",
		`{"extends": "uncle"}`: "there is no preset uncle; the presets are child, parent",
		`{"default": {}}`:      `unknown field "default"`,
		`{"family": "mamba", "detection": {"modelTypes": ["mamba"]}}`: `"mamba", which has no code`,
	} {
		_, err := readPresets(files(child))
		assert.ErrorContains(t, err, want)
	}
}

// A model that is accepted must also run: no value of any key that it reads may end in a panic, here or in a backend.
func TestOddValuesAreRefusedOrRun(t *testing.T) {
	odd := []any{nil, 0, 1, 3, -1, 0.5, maxCount, true, "text", []int{}, []int{7}, object{}}
	for _, name := range []string{
		"phi3_long", "gpt_neox", "olmo2", "granite",
		"llama3", "qwen2", "gpt2", "bert", "gemma3", "gemma4", "gemma4_experts", "lfm2", "qwen3_5", "qwen3_moe",
		"../vision/idefics3", "../vision/qwen3_vl",
	} {
		source := open(t, name)
		for _, key := range sortedNames(build(source).Settings.read) {
			for _, value := range odd {
				source.Overrides = object{key: value}
				require.NotPanics(t, func() {
					if model, err := Build(source); err == nil {
						run(t, model, []int{2}, 1, "final_norm")
					}
				}, "%s with %s = %v", name, key, value)
			}
		}
	}
}

// FuzzBuild holds that no config or pipeline makes Build panic.
func FuzzBuild(f *testing.F) {
	var sources []Source
	for i, name := range folders(f, "models") {
		sources = append(sources, open(f, name))
		f.Add(uint8(i), sources[i].Config, []byte(nil))
		f.Add(uint8(i), sources[i].Config, []byte(twoNormPipeline))
	}
	f.Fuzz(func(t *testing.T, which uint8, config, pipeline []byte) {
		source := sources[int(which)%len(sources)]
		if source.Config = config; len(pipeline) > 0 {
			source.Pipeline = pipeline
		}
		model, err := Build(source)
		assert.NotEqual(t, err == nil, model == nil)
	})
}
