package arch

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

func adapterFolder(name string) string { return filepath.Join("testdata", "adapters", name) }

func readAdapter(t *testing.T, path string) *Adapter {
	adapter, err := ReadAdapter(path)
	require.NoError(t, err)
	return adapter
}

// adapted returns an adapter's base model with the adapter attached once for each scale.
func adapted(t *testing.T, name string, scales ...float64) Source {
	base, _, _ := strings.Cut(name, "-")
	source := open(t, base)
	for _, scale := range scales {
		source.Adapters = append(source.Adapters, ScaledAdapter{readAdapter(t, adapterFolder(name)), scale})
	}
	return source
}

// copyWith copies a folder, and changes keys of one of its JSON files.
func copyWith(t *testing.T, folder, file string, changes object) string {
	target := t.TempDir()
	require.NoError(t, os.CopyFS(target, os.DirFS(folder)))
	data, err := os.ReadFile(filepath.Join(target, file))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(target, file), edited(t, data, changes), 0o600))
	return target
}

func TestAdaptersMatchPEFT(t *testing.T) {
	for _, name := range folders(t, "adapters") {
		t.Run(name, func(t *testing.T) {
			want, base := referenceLogits(t, adapterFolder(name)), logits(t, adapted(t, name))
			requireApart(t, want, base)
			requireClose(t, want, logits(t, adapted(t, name, 1)))
			requireClose(t, want, logits(t, adapted(t, name, 1.5, -0.5)), "scales add up")
			assert.Equal(t, base, logits(t, adapted(t, name, 0)))
		})
	}
}

func TestAdaptedTensorsKeepTheirNames(t *testing.T) {
	assert.Equal(t, mustBuild(t, open(t, "llama")).Graph.Names(), mustBuild(t, adapted(t, "llama-all", 1)).Graph.Names())
}

func TestDopplersFusedModuleInAWeightsFile(t *testing.T) {
	parts := readAdapter(t, adapterFolder("llama-doppler")).deltas
	gate, up := parts["layer.1.gate_proj"], parts["layer.1.up_proj"]
	up.down = gate.down
	source := open(t, "llama")
	source.Adapters = []ScaledAdapter{{&Adapter{deltas: map[string]delta{"layer.1.gate_proj": gate, "layer.1.up_proj": up}}, 1}}
	want := logits(t, source)

	folder := copyWith(t, adapterFolder("llama-doppler"), "manifest.json", nil)
	file := filepath.Join(folder, "fused.safetensors")
	require.NoError(t, weights.WriteSafetensors(file, []*weights.Tensor{
		gate.down.Renamed("Layers.1.gateup.lora_A"), weights.Concat("Layers.1.gateup.lora_B", gate.up, up.up),
	}, nil))
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	folder = copyWith(t, folder, "manifest.json", object{
		"tensors": absent{}, "weightsPath": "fused.safetensors", "checksum": fmt.Sprintf("%x", sha256.Sum256(content)),
	})
	source.Adapters[0].Adapter = readAdapter(t, filepath.Join(folder, "manifest.json"))
	requireClose(t, want, logits(t, source))
}

func TestBadAdaptersAreRefusedByCause(t *testing.T) {
	for want, changes := range map[string]object{
		"use_dora = true":                  {"use_dora": true},
		`modules_to_save = ["lm_head"]`:    {"modules_to_save": []string{"lm_head"}},
		"kasa_config = {}":                 {"kasa_config": object{}},
		"is all that the adapter changes":  {"target_modules": "absent"},
		`peft_type "IA3"`:                  {"peft_type": "IA3"},
		"lora_alpha null":                  {"lora_alpha": absent{}},
		"changes the base weights":         {"init_lora_weights": "pissa"},
		"has rank 3, but adapter_config":   {"r": 4},
		`alpha_pattern "(": error parsing`: {"alpha_pattern": object{"(": 1}},
	} {
		_, err := ReadAdapter(copyWith(t, adapterFolder("llama-all"), peftConfigFile, changes))
		assert.ErrorContains(t, err, want)
	}

	only := func(tensor object) object { return object{"checksum": nil, "tensors": []object{tensor}} }
	for want, changes := range map[string]object{
		"but the manifest says 00":   {"checksum": "00"},
		"leaves the folder":          {"tensors": nil, "weightsPath": "../other.safetensors"},
		"holds no tensors":           {"tensors": nil, "checksum": nil},
		"only one of lora_A and":     only(object{"name": "layer.0.q_proj.lora_a", "shape": []int{1, 1}, "data": []int{1}}),
		"must be a whole f32 matrix": only(object{"name": "layer.0.q_proj.lora_a", "shape": []int{3, 30}, "data": []int{1}}),
		"neither data nor base64":    only(object{"name": "layer.0.q_proj.lora_a", "shape": []int{3, 30}, "opfsPath": "a.bin"}),
		"is not the lora_A or":       only(object{"name": "q_proj.lora_magnitude_vector", "shape": []int{1, 1}, "data": []int{1}}),
	} {
		_, err := ReadAdapter(copyWith(t, adapterFolder("llama-doppler"), "manifest.json", changes))
		assert.ErrorContains(t, err, want)
	}

	_, err := ReadAdapter(modelFolder("llama"))
	assert.ErrorContains(t, err, "must be a folder with PEFT's adapter_config.json")
}

func TestAdaptersOfOtherModelsAreRefused(t *testing.T) {
	for model, want := range map[string]string{"qwen3": "trained on another model", "gpt2": "has no linear module for"} {
		source := open(t, model)
		source.Adapters = adapted(t, "llama-all", 1).Adapters
		_, err := Build(source)
		assert.ErrorContains(t, err, want)
	}
}

func TestAdaptersMayHoldModulesThatNeverRun(t *testing.T) {
	d := readAdapter(t, adapterFolder("qwen3_5-stabilised")).deltas["model.language_model.layers.0.mlp.down_proj"]
	attached := func(modules ...string) Source {
		source, adapter := open(t, "gemma4"), &Adapter{deltas: map[string]delta{}}
		for _, module := range modules {
			adapter.deltas[module] = d
		}
		source.Adapters = []ScaledAdapter{{adapter, 1}}
		return source
	}
	const vision, sharedKeys, down = "model.vision_tower.fc1", "model.layers.4.self_attn.k_proj", "model.layers.0.mlp.down_proj"
	assert.Equal(t, logits(t, attached(down)), logits(t, attached(down, vision, sharedKeys)))
	_, err := Build(attached(vision))
	assert.ErrorContains(t, err, vision)
}

func TestEveryKeyOfPEFTsIsKnown(t *testing.T) {
	var saved object
	require.NoError(t, jsonfile.Read(filepath.Join(adapterFolder("llama-all"), peftConfigFile), &saved))
	assert.Subset(t, slices.Concat(peftUsed, peftHarmless, peftVariants), sortedNames(saved))

	adapter := readAdapter(t, copyWith(t, adapterFolder("llama-all"), peftConfigFile, object{"novel": 3, "idle": false}))
	require.Len(t, adapter.Warnings, 1)
	assert.Contains(t, adapter.Warnings[0], "novel = 3")
}

func TestWholeTensorsMustFit(t *testing.T) {
	for want, whole := range map[string]*weights.Tensor{
		"changes score.weight, which":         weights.FromFloats("score.weight", make([]float32, 60), 2, 30),
		"model.norm.weight with shape [3]":    weights.FromFloats("model.norm.weight", make([]float32, 3), 3),
		"67 tokens, but an output head for 2": weights.FromFloats("lm_head.weight", make([]float32, 60), 2, 30),
	} {
		source := adapted(t, "llama-all", 1)
		source.Adapters[0].Adapter.copies[whole.Name] = whole
		_, err := Build(source)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzPEFTConfig(f *testing.F) {
	folder := f.TempDir()
	require.NoError(f, os.CopyFS(folder, os.DirFS(adapterFolder("llama-all"))))
	const plain = `{"peft_type": "LORA", "r": 3, "lora_alpha": 5, `
	f.Add(plain + `"target_modules": ["q_proj"], "layers_to_transform": 1, "alpha_pattern": {"q_.*": 2}}`)
	f.Add(plain + `"exclude_modules": "(?!.*q_).*", "modules_to_save": ["score"], "ensure_weight_tying": true}`)
	f.Fuzz(func(t *testing.T, config string) {
		require.NoError(t, os.WriteFile(filepath.Join(folder, peftConfigFile), []byte(config), 0o600))
		if adapter, err := ReadAdapter(folder); err == nil {
			require.NotEmpty(t, adapter.changed())
		}
	})
}
