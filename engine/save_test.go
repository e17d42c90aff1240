package engine

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/nn"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

var savedIDs = []int{2, 9, 30, 7, 7, 41, 12, 5, 60, 18, 4, 33, 21, 8}

// result is a model's logits, or its embedding.
func result(t *testing.T, m *Model) *tensor.Tensor {
	name := arch.Logits
	if m.model.Pooling != nil {
		name = arch.Embedding
	}
	return must(must(m.Trace(t.Context(), savedIDs, name)).Get(name))
}

// edited returns a variant in which a matrix of each end, and the last small weight, have other values.
func edited(t *testing.T, m *Model) *Model {
	changed := map[arch.Kind]string{}
	for _, w := range m.model.Weights {
		if w.Kind != arch.Table || changed[w.Kind] == "" {
			changed[w.Kind] = w.Name
		}
	}
	var options []Option
	for _, name := range changed {
		options = append(options, SetWeight(name, must(m.Weight(name)).Mul(0.9).Add(0.01)))
	}
	return must(m.With(t.Context(), options...))
}

// requireSaved saves a model, and returns it as it loads back.
func requireSaved(t *testing.T, m *Model, path string, options ...Option) *Model {
	t.Helper()
	require.NoError(t, m.Save(t.Context(), path, options...))
	var warnings []string
	back := onCPU.load(t, path, collect(&warnings))
	require.Empty(t, warnings)
	requireNear(t, result(t, m), result(t, back), 1e-5, path)
	return back
}

func everyFixture(t *testing.T) (folders []string) {
	for _, kind := range []string{"models", "vision"} {
		for _, name := range fixtureNames(t, kind) {
			folders = append(folders, filepath.Join(fixtures, kind, name))
		}
	}
	return folders
}

func TestEveryFamilyLoadsBackFromAFolder(t *testing.T) {
	for _, folder := range everyFixture(t) {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			var warnings []string
			m := edited(t, onCPU.load(t, folder))
			back := requireSaved(t, m, filepath.Join(t.TempDir(), "new", "saved"), collect(&warnings))
			require.Empty(t, warnings)
			require.Equal(t, m.Config.Parameters, back.Config.Parameters)
			require.Equal(t, must(m.Encode(text)), must(back.Encode(text)))
			require.Equal(t, m.model.Files().Generation, back.model.Files().Generation)
			if m.model.Generates() {
				require.Equal(t, must(m.ChatPrompt(text)), must(back.ChatPrompt(text)))
			}
			requireSaved(t, must(m.With(t.Context(), Quantize("q8_0"))), filepath.Join(t.TempDir(), "decoded"))
		})
	}
}

// beyondGGUF has the fixtures whose settings GGUF lacks: what Save says of each, and the options that mend it.
var beyondGGUF = map[string]struct {
	fault string
	mend  []Option
}{
	"embeddinggemma":    {"scale of attention", []Option{usualScale, Config("pooling", unitMean)}},
	"gemma2":            {"attention is 0.3779645, but would load back as 0.3162278", []Option{usualScale}},
	"gemma3":            {"scale of attention", []Option{usualScale}},
	"gemma3_multimodal": {"scale of attention", nil},
	"gpt_neox_serial":   {"its activation", []Option{Config("hidden_act", "gelu")}},
	"gpt2_scaled":       {"scale of attention", nil},
	"llama_linear":      {"at layer.0.ffn_act, its activation", []Option{Config("hidden_act", "silu")}},
	"mistral":           {"window (sliding_window) is 5", []Option{Config("sliding_window", nil)}},
	"qwen2":             {"window (sliding_window) is 7", []Option{Config("use_sliding_window", false)}},
	"qwen3_moe":         {"layer 0 has no experts", nil},
	"qwen3_moe_stacked": {"layer 0 has no experts", nil},
}

var (
	usualScale = Config("query_pre_attn_scalar", 10)
	unitMean   = map[string]any{"mode": "mean", "normalize": true}
)

func TestEveryFamilyLoadsBackFromGGUF(t *testing.T) {
	for _, name := range fixtureNames(t, "models") {
		t.Run(name, func(t *testing.T) {
			m, folder := edited(t, onCPU.load(t, fixture(name))), t.TempDir()
			if beyond, ok := beyondGGUF[name]; ok {
				require.ErrorContains(t, m.Save(t.Context(), filepath.Join(folder, "refused.gguf")), beyond.fault)
				require.Empty(t, must(os.ReadDir(folder)))
				if beyond.mend == nil {
					return
				}
				m = must(m.With(t.Context(), beyond.mend...))
			}
			back := requireSaved(t, m, filepath.Join(folder, "saved.gguf"))
			requireSaved(t, back, filepath.Join(folder, "folder"))
			requireSaved(t, must(m.With(t.Context(), Quantize("q4_k"))), filepath.Join(folder, "decoded.gguf"))
		})
	}
}

func TestSavedAdaptersMatchPEFT(t *testing.T) {
	for _, entry := range must(os.ReadDir("testdata/adapters")) {
		t.Run(entry.Name(), func(t *testing.T) {
			c := readPEFTCase(t, entry.Name())
			tuned := onCPU.load(t, c.base, LoRA(c.folder))
			back := requireSaved(t, tuned, filepath.Join(t.TempDir(), "saved"))
			c.require(t, back)
			require.Equal(t, c.Tokens, must(back.ChatPrompt(peftQuestion)))
			if _, beyond := beyondGGUF[filepath.Base(c.base)]; !beyond {
				c.require(t, requireSaved(t, tuned, filepath.Join(t.TempDir(), "saved.gguf")))
			}
		})
	}
}

// overridden are Config options, by fixture, that have to be written in another spelling than they were given in.
var overridden = map[string][]Option{
	"llama":           {Config("rope_parameters", map[string]any{"type": "linear", "factor": 2, "rope_theta": 70})},
	"llama3":          {Config("rope_theta", 90), Config("rope_scaling.factor", 2), Config("rms_norm_eps", 1)},
	"llama_linear":    {Config("rope_scaling", nil)},
	"gpt_neox":        {Config("rope_theta", 20), Config("use_parallel_residual", false)},
	"gpt_neox_serial": {Config("rope_theta", 20), Config("partial_rotary_factor", 1)},
	"qwen3_yarn":      {Config("rope_scaling", nil)},
	"gpt2":            {Config("hidden_act", "relu"), Config("num_hidden_layers", 1)},
	"qwen3_5":         {Config("num_hidden_layers", 2), Config("text_config.rope_theta", 20)},

	"gemma3_multimodal": {Config("rope_theta", 70), Config("rope_local_base_freq", 7), Config("hidden_act", "silu")},
}

func TestSaveAppliesConfig(t *testing.T) {
	for name, options := range overridden {
		t.Run(name, func(t *testing.T) {
			m := onCPU.load(t, fixture(name))
			back := requireSaved(t, must(m.With(t.Context(), options...)), filepath.Join(t.TempDir(), "saved"))
			require.Greater(t, gap(t, result(t, m), result(t, back)), 1e-3)
		})
	}
}

func typesOf(m *Model) map[string]weights.Type {
	types := map[string]weights.Type{}
	for _, w := range m.model.Weights {
		types[w.Name] = w.Tensor.Stored().Type
	}
	return types
}

func TestPackedWeightsStayPackedInGGUF(t *testing.T) {
	var warnings []string
	save := func(m *Model) *Model {
		warnings = nil
		path := filepath.Join(t.TempDir(), "saved.GGUF")
		require.NoError(t, m.Save(t.Context(), path, collect(&warnings)))
		back := onCPU.load(t, path)
		for _, w := range m.model.Weights {
			if w.Kind == arch.Matrix {
				require.True(t, slices.Equal(w.Tensor.Floats(), must(back.Weight(w.Name)).Floats()), w.Name)
			}
		}
		return back
	}
	// Its blocks span heads, which are in another order in the file.
	back := save(onCPU.load(t, regroupedFile))
	require.Equal(t, weights.Q4K, typesOf(back)[regroupedWeight])
	require.Empty(t, warnings)

	m := must(editedSmolLM2(t).With(t.Context(), Config("num_hidden_layers", 1), QuantizeWeights("embed_*", "none")))
	back = save(m)
	require.Equal(t, "BF16, Q8_0, Q4_K", back.Config.Format)
	require.Empty(t, warnings)

	back = save(onCPU.load(t, fixture("llama"), Quantize("q4_k"))) // of 30 and 21 columns
	require.Equal(t, "F32", back.Config.Format)
	require.Regexp(t, `blk.0.attn_k.weight, .* and 13 more have rows that GGUF's blocks cannot hold`, warnings)
}

func TestAnEditThatFitsKeepsTheTypeAndTheTie(t *testing.T) {
	const table = "model.embed_tokens.weight"
	m := onCPU.load(t, fixture("llama"))
	doubled := must(m.With(t.Context(), SetWeight(table, must(m.Weight(table)).Mul(2))))
	for _, name := range []string{"saved", "saved.gguf"} {
		back := requireSaved(t, doubled, filepath.Join(t.TempDir(), name))
		require.Equal(t, "BF16", back.Config.Format)
		require.False(t, back.model.Files().Weights.Has("lm_head.weight"))
	}
}

func TestQuantizeWeights(t *testing.T) {
	m := onCPU.load(t, fixture("llama"))
	const table, head, layer = "model.embed_tokens.weight", "lm_head.weight", "model.layers.0."
	v := must(m.With(t.Context(), QuantizeWeights("*.v_proj.weight layers.0.mlp.*", "Q8_0"), Quantize("q4_k"),
		QuantizeWeights("*.down_proj.*", "none"), QuantizeWeights("embed_tokens.weight", "f16")))
	for name, want := range map[string]weights.Type{
		layer + "self_attn.q_proj.weight": weights.Q4K, layer + "self_attn.v_proj.weight": weights.Q8_0,
		layer + "mlp.up_proj.weight": weights.Q8_0, "model.layers.1.mlp.up_proj.weight": weights.Q4K,
		layer + "mlp.down_proj.weight": weights.BF16, layer + "input_layernorm.weight": weights.BF16,
		table: weights.F16, head: weights.F16,
	} {
		assert.Equal(t, want, typesOf(v)[name], name)
	}
	require.Equal(t, m.Config.Parameters, v.Config.Parameters)

	parted := must(m.With(t.Context(), Quantize("q4_k"), QuantizeWeights(head, "none")))
	require.Equal(t, must(m.Weight(head)), must(parted.Weight(head)))
	require.Equal(t, weights.Q8_0, typesOf(parted)[table])
	requireSaved(t, parted, filepath.Join(t.TempDir(), "parted"))

	for fault, option := range map[string]Option{
		`no matrix matches "*.v_porj.weight"`: QuantizeWeights("*.q_proj.weight *.v_porj.weight", "q8_0"),
		"norms, biases and routers are never": QuantizeWeights("*norm*", "q8_0"),
		`cannot be stored as "q6_k"`:          QuantizeWeights("*", "q6_k"),
		"the pattern is empty":                QuantizeWeights(" ", "q8_0"),
	} {
		assert.ErrorContains(t, errorOf(m.With(t.Context(), option)), fault)
	}
}

func TestSaveNamesWhatItCannotHold(t *testing.T) {
	m, folder := onCPU.load(t, fixture("llama")), t.TempDir()
	for fault, option := range map[string]Option{
		"layer.0.attn_out: Patch": Patch("layer.0.attn_out", identity),
		"layer.1.layer_in: Add":   Add("layer.1.layer_in", tensor.New(make([]float32, 30), 30)),
		"layer.0.ffn_out: ":       Edit("layer.0.ffn_out", Zero()),
		"Pipeline":                Pipeline(`{"steps": [{"op": "noop"}]}`),
		// No Llama has a window in transformers.
		"is 3, but would load back as 0": Config("sliding_window", 3),
	} {
		for _, name := range []string{"saved", "saved.gguf"} {
			v := must(m.With(t.Context(), option))
			assert.ErrorContains(t, v.Save(t.Context(), filepath.Join(folder, name)), fault)
		}
	}
	seeing := onCPU.load(t, filepath.Join(fixtures, "vision", "idefics3"))
	assert.ErrorContains(t, seeing.Save(t.Context(), filepath.Join(folder, "x.gguf")), "for the family idefics3")
	assert.ErrorContains(t, must(seeing.Vision(t.Context())).Save(t.Context(), folder), "tower cannot be saved alone")
	assert.ErrorContains(t, m.Save(t.Context(), filepath.Join(folder, "x.safetensors")), "name a folder")
	assert.ErrorContains(t, m.Save(t.Context(), ""), "the path is empty")
	require.Empty(t, must(os.ReadDir(folder)))
}

func TestSaveWithAFamilyOfOnesOwn(t *testing.T) {
	var warnings []string
	folder, p := t.TempDir(), newPort()
	doubled := Family(func(b *nn.Builder) nn.Value { return p.family(b).Mul(2) })
	m := edited(t, onCPU.load(t, fixture("gpt_neox"), doubled))
	assert.ErrorContains(t, m.Save(t.Context(), filepath.Join(folder, "x.gguf")), "Family or Preset describes another")
	require.NoError(t, m.Save(t.Context(), folder, collect(&warnings)))
	require.Regexp(t, `Load needs its Family again, since the built-in "gpt_neox" computes something else`, warnings)
	require.Equal(t, result(t, m), result(t, onCPU.load(t, folder, doubled)))

	warnings = nil
	same := onCPU.load(t, fixture("granite"), Preset(`{"extends": "granite"}`))
	requireSaved(t, same, filepath.Join(t.TempDir(), "saved"), collect(&warnings))
	require.Empty(t, warnings)
}

func TestAPresetsValuesAreSaved(t *testing.T) {
	for _, test := range []struct {
		family, preset string
		options        []Option
	}{
		{"llama", `{"extends": "llama", "constants": {"rope_theta": 70, "rms_norm_eps": 0.1}}`, nil},
		{"llama", `{"extends": "llama", "defaults": {"rope_theta": 70, "rms_norm_eps": 0.1}}`, nil},
		{"llama", `{"extends": "llama", "constants": {"rope_scaling": {"type": "linear", "factor": 4}}}`, nil},
		{"llama", `{"extends": "llama", "constants": {"rope_theta": 70}}`, []Option{Config("rope_theta", 9)}},
		{"gpt2", `{"extends": "gpt2", "defaults": {"layer_norm_epsilon": 0.1}}`, nil},
		{"gpt_neox", `{"extends": "gpt_neox", "constants": {"use_parallel_residual": false}}`, nil},
	} {
		m := onCPU.load(t, fixture(test.family), append(test.options, Preset(test.preset))...)
		require.Greater(t, gap(t, result(t, m), result(t, onCPU.load(t, fixture(test.family)))), 1e-3, test.preset)
		var warnings []string
		requireSaved(t, m, filepath.Join(t.TempDir(), "saved"), collect(&warnings))
		require.Empty(t, warnings, test.preset)
		requireSaved(t, m, filepath.Join(t.TempDir(), "saved.gguf"))
	}

	// A default yields to the file's value in another spelling.
	modern := withKeys(t, "llama", "config.json", map[string]any{"rope_parameters": map[string]any{"rope_theta": 30}})
	var config map[string]any
	readJSONFile(t, filepath.Join(modern, "config.json"), &config)
	delete(config, "rope_theta")
	writeFile(t, modern, "config.json", string(must(json.Marshal(config))))
	m := onCPU.load(t, modern, Preset(`{"extends": "llama", "defaults": {"rope_theta": 70}}`))
	requireSaved(t, m, filepath.Join(t.TempDir(), "saved"))
}

func TestSaveOfAPresetForAnotherModelType(t *testing.T) {
	// As in Seed-OSS, attention_bias means biases on q, k and v alone.
	source := withKeys(t, "qwen2", "config.json",
		map[string]any{"model_type": "mine", "attention_bias": true, "use_sliding_window": false})
	for _, text := range []string{
		`{"extends": "qwen2", "constants": {"rope_theta": 70}}`,
		`{"extends": "llama", "constants": {"rope_theta": 70, "qkv_bias": true, "attention_bias": false}}`,
	} {
		var warnings []string
		m, folder := onCPU.load(t, source, Preset(text)), t.TempDir()
		require.NoError(t, m.Save(t.Context(), folder, collect(&warnings)))
		require.Regexp(t, `Load needs its Preset again, .* "mine".* Config\("model_type", "qwen2"\), it`, warnings)
		require.Equal(t, strings.Contains(text, "llama"), strings.Contains(warnings[0], "attention_bias, qkv_bias"))
		var config map[string]any
		readJSONFile(t, filepath.Join(folder, "config.json"), &config)
		require.Subset(t, config, map[string]any{"rope_theta": 70.0, "attention_bias": true, "model_type": "mine"})
		require.Equal(t, result(t, m), result(t, onCPU.load(t, folder, Preset(text))))

		requireSaved(t, must(m.With(t.Context(), Config("model_type", "qwen2"))), filepath.Join(t.TempDir(), "saved"))
		require.Equal(t, "qwen2", requireSaved(t, m, filepath.Join(t.TempDir(), "saved.gguf")).model.Transformer.Family)
	}

	var warnings []string
	windowed := onCPU.load(t, fixture("llama"), Preset(`{"extends": "llama", "constants": {"sliding_window": 3}}`))
	require.NoError(t, windowed.Save(t.Context(), t.TempDir(), collect(&warnings)))
	require.Regexp(t, `does not have the Preset's sliding_window; .* Config\("model_type", "mistral"\)`, warnings)
}

func TestARefusalNamesAFactorInWords(t *testing.T) {
	scaled := Preset(`{"extends": "granite", "constants": {"logits_scaling": 2}}`)
	m := onCPU.load(t, fixture("granite"), scaled, Config("model_type", "mine"), Config("logits_scaling", 4))
	require.ErrorContains(t, m.Save(t.Context(), t.TempDir()), "its constant factor is 0.25, but would load back as 0.5")
}

func TestSaveKeepsWhatWasEditedInItsFolder(t *testing.T) {
	source := copyFixture(t, "llama")
	writeFile(t, source, "chat_template.jinja", "{{ messages[0].content }}")
	m, folder := onCPU.load(t, source), t.TempDir()
	require.NoError(t, m.Save(t.Context(), folder))
	for _, name := range []string{"config.json", "chat_template.jinja", "model.safetensors"} {
		data := must(os.ReadFile(filepath.Join(folder, name)))
		data[len(data)-1]++
		writeFile(t, folder, name, string(data))
		before := contents(t, folder)
		require.ErrorContains(t, m.Save(t.Context(), folder), "its "+name+" has changed since Save wrote it")
		require.Equal(t, before, contents(t, folder))

		require.NoError(t, os.Remove(filepath.Join(folder, name)))
		require.NoError(t, m.Save(t.Context(), folder))
	}
	editing := OnProgress(func(Progress) { writeFile(t, folder, "config.json", "{}") })
	require.ErrorContains(t, m.Save(t.Context(), folder, editing), "its config.json has changed")
}

// withPhi3Tokens returns a fixture whose special tokens swallow the space after them, as Phi-3's do.
func withPhi3Tokens(t *testing.T) string {
	folder := withByteLevelTokenizer(t, "phi3")
	var file map[string]any
	readJSONFile(t, filepath.Join(folder, "tokenizer.json"), &file)
	vocabulary := file["model"].(map[string]any)["vocab"].(map[string]any)
	added := file["added_tokens"].([]any)
	for old, token := range map[string]string{"X": "<s>", "Y": "</s>", "Z": "<|endoftext|>"} {
		added = append(added, map[string]any{"id": vocabulary[old], "content": token, "special": true})
		vocabulary[token] = vocabulary[old]
		delete(vocabulary, old)
	}
	for _, entry := range added {
		token := entry.(map[string]any)
		token["rstrip"] = !slices.Contains([]any{"<unk>", "<s>", "<|endoftext|>"}, token["content"])
	}
	file["added_tokens"] = added
	writeFile(t, folder, "tokenizer.json", string(must(json.Marshal(file))))
	return folder
}

// namedFiles saves models under names by which llama.cpp would change a tokenizer, and under one by which it would not.
func namedFiles(t *testing.T, visit func(m *Model, file string, swallows bool)) {
	for source, swallows := range map[string]bool{withByteLevelTokenizer(t, "phi3"): false, withPhi3Tokens(t): true} {
		m := onCPU.load(t, source)
		for _, name := range []string{"distilled-from-phi3", "Phi-3-tuned", "Modern-BERT", "tuned"} {
			file := filepath.Join(t.TempDir(), name+".gguf")
			require.NoError(t, m.Save(t.Context(), file))
			visit(m, file, swallows)
		}
	}
}

const spacedTokens = "a <eos> b <unk> c"

func TestAGGUFFilesNameSaysOnlyWhatItsTokenizerDoes(t *testing.T) {
	namedFiles(t, func(m *Model, file string, swallows bool) {
		_, rest, _ := strings.Cut(string(must(os.ReadFile(file))), "general.name")
		name, _, _ := strings.Cut(strings.ToLower(rest), "general.")
		require.Equal(t, swallows, strings.Contains(name, "phi3") || strings.Contains(name, "phi-3"), name)
		require.NotContains(t, name, "modern-bert")
		require.Equal(t, must(m.Encode(spacedTokens)), must(onCPU.load(t, file).Encode(spacedTokens)))
	})
}

// contents returns every file below a folder.
func contents(t *testing.T, folder string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[path] = string(must(os.ReadFile(path)))
		}
		return err
	}))
	return files
}

func TestSaveLosesNothing(t *testing.T) {
	source := copyFixture(t, "llama")
	root := filepath.Dir(source)
	m := onCPU.load(t, source)
	v := edited(t, m)
	for _, name := range []string{"saved", "saved.gguf"} {
		path := filepath.Join(root, name)
		loaded := requireSaved(t, m, path)
		link := filepath.Join(root, "link-"+name)
		require.NoError(t, os.Symlink(path, link))
		before := contents(t, root)
		assert.ErrorContains(t, v.Save(t.Context(), path), "a model that is loaded")
		assert.ErrorContains(t, v.Save(t.Context(), link), "a model that is loaded")
		require.NoError(t, loaded.Close())

		ctx, cancel := context.WithCancel(t.Context())
		err := v.Save(ctx, path, OnProgress(func(Progress) { cancel() }))
		require.True(t, errors.Is(err, context.Canceled), err)
		require.Equal(t, before, contents(t, root))

		require.NoError(t, requireSaved(t, v, link).Close())
		require.Len(t, contents(t, root), len(before))
	}
	writeFile(t, filepath.Join(root, "saved"), "notes.txt", "mine")
	before := contents(t, root)
	assert.ErrorContains(t, v.Save(t.Context(), filepath.Join(root, "saved")), "notes.txt, which Save did not write")
	assert.ErrorContains(t, v.Save(t.Context(), source), "a model that is loaded")
	assert.ErrorContains(t, v.Save(t.Context(), filepath.Join(source, "config.json")), "it is a file")
	require.Equal(t, before, contents(t, root))

	require.NoError(t, os.Remove(filepath.Join(source, "tokenizer.json")))
	assert.ErrorContains(t, v.Save(t.Context(), filepath.Join(root, "late")), "files have changed or gone")
	require.NoDirExists(t, filepath.Join(root, "late"))
}

// editedSmolLM2 has lost a head, has another base for its rotations, and has two types of matrix.
func editedSmolLM2(t *testing.T) *Model {
	m := onCPU.load(t, download(t, smolLM2))
	const name = "layers.0.self_attn.v_proj.weight"
	values := must(m.Weight(name)).Floats()
	clear(values[:m.Config.HeadSize*m.Config.Width])
	return must(m.With(t.Context(), SetWeight(name, tensor.New(values, -1, m.Config.Width)),
		Config("rope_theta", 80000), Quantize("q8_0"), QuantizeWeights("*.down_proj.weight", "q4_k")))
}

func TestSaveSaysWhatGGUFLeavesOut(t *testing.T) {
	var warnings []string
	folder := copyFixture(t, "llama")
	writeFile(t, folder, "generation_config.json", `{"stop_strings": ["a"], "num_beams": 2}`)
	writeFile(t, folder, "chat_template.jinja", `{% include "other" %}`)
	require.NoError(t, onCPU.load(t, folder).Save(t.Context(), filepath.Join(folder, "x.gguf"), collect(&warnings)))
	for _, lost := range []string{"no tokenizer like", "stop_strings", "not applied here", "chat template cannot be"} {
		assert.Regexp(t, lost, warnings)
	}
}

func TestSavedSmolLM2KeepsItsText(t *testing.T) {
	m := onCPU.load(t, download(t, smolLM2), Config("num_hidden_layers", 1))
	var warnings []string
	first := requireSaved(t, m, filepath.Join(t.TempDir(), "saved.gguf"), collect(&warnings))
	second := requireSaved(t, first, filepath.Join(t.TempDir(), "saved"), collect(&warnings))
	require.Empty(t, warnings)
	for _, back := range []*Model{first, second} {
		question := strings.Repeat("Is 1234 in h\u00e9r <|im_end|>  list?\n", 2)
		require.Equal(t, must(m.ChatPrompt(question)), must(back.ChatPrompt(question)))
		require.True(t, slices.Contains(back.model.Files().Generation.EndTokens, must(m.Token("<|im_end|>"))))
	}
}
