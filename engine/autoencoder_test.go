package engine

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/hub/hubtest"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/nn"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

const (
	autoencoders = "testdata/autoencoders"
	centreKey    = "model_from_pretrained_kwargs.center_writing_weights"
	scopeFolder  = "gemma2/gemma-scope-2b-pt-res/layer_0/width_16k"
	scope2Folder = "gemma2/gemma-scope-2-1b-pt/mlp_out/layer_0_width_16k"
)

// autoencoderNames gives the tensor of each fixture.
var autoencoderNames = map[string]string{
	"gpt2/centred":             "layer.1.layer_in",
	"gpt2/centred_attention":   "layer.0.o_proj",
	"gpt2/neurons":             "layer.0.ffn_act",
	"gpt2/rescaled":            "layer.0.ffn_out",
	"gpt2/old_layer_norm":      "layer.0.layer_out",
	"gemma2/never_centred":     "layer.0.o_norm",
	"gemma2/old_constant_norm": "layer.0.layer_out",
	"gemma2/old_average_norm":  "layer.1.ffn_out_norm",
	scopeFolder:                "layer.0.layer_out",
	scope2Folder:               "layer.0.ffn_out_norm",

	"gemma2/gemma-scope-2b-pt-res/embedding/width_4k": "embed_out",
	"gemma2/gemma-scope-2b-pt-mlp/layer_1/width_16k":  "layer.1.ffn_out_norm",
	"gemma2/gemma-scope-2b-pt-att/layer_0/width_16k":  "layer.0.attn_out",
}

// copyAutoencoder returns a copy of a fixture, at a path below a new folder.
func copyAutoencoder(t *testing.T, name, path string) string {
	folder := filepath.Join(t.TempDir(), path)
	require.NoError(t, os.CopyFS(folder, os.DirFS(filepath.Join(autoencoders, name))))
	return folder
}

func requireSameAsSAELens(t *testing.T, on target, name string) {
	ctx, folder, family := t.Context(), filepath.Join(autoencoders, name), strings.Split(name, "/")[0]
	var options []Option
	if name == "gemma2/old_average_norm" {
		options = append(options, Config("norm_scaling_factor", 1.7))
	}
	m, want := on.load(t, fixture(family)), must(tensor.ReadAll(filepath.Join(folder, "expected.safetensors")))
	a := must(m.LoadAutoencoder(ctx, folder, options...))
	require.Equal(t, autoencoderNames[name], a.Name)

	prompt, worst := ints(want["tokens"]), 0.0
	check := func(key string, got *tensor.Tensor) {
		worst = max(worst, requireNear(t, want[key], got.Reshape(want[key].Shape()...), 1e-4, key))
	}
	last := func(m *Model) *tensor.Tensor { return must(m.Logits(ctx, prompt, Positions(-1))) }
	spliced := must(m.With(ctx, Splice(a.Name, a.WithError, a.Weights)))
	check("with_error", last(m))
	check("with_error", last(spliced))
	check("without_error", last(must(m.With(ctx, Splice(a.Name, a.Module, a.Weights)))))
	check("edited", last(must(spliced.With(ctx, Edit(a.Name+".features", Plus(tensor.Range(12).Div(12)))))))

	if strings.HasPrefix(name, "gpt2/centred") { // here the mean is taken away after the input, and there before it
		gradient := want["input_gradient"]
		want["input_gradient"] = gradient.Sub(gradient.Mean(1).Unsqueeze(1))
	}
	trace := must(spliced.Trace(ctx, prompt, a.Name+".*"))
	gradients := must(spliced.Gradients(ctx, prompt, a.Name+".*", Loss()))
	for _, part := range []string{"features", "error"} {
		check(part, must(trace.Get(a.Name+"."+part)))
	}
	for _, part := range []string{"features", "error", "input"} {
		check(part+"_gradient", must(gradients.Get(a.Name+"."+part)))
	}
	input := must(trace.Get(a.Name + ".input"))
	check("features", must(Apply(ctx, a.Module, a.Weights, input, append(on.options(), Keep("features"))...)))
	t.Logf("off by at most %.2g", worst)
}

func TestAutoencodersMatchSAELens(t *testing.T) {
	for name := range autoencoderNames {
		t.Run(name, func(t *testing.T) { requireSameAsSAELens(t, onCPU, name) })
	}
}

func TestAutoencodersMatchSAELensOnDevices(t *testing.T) {
	each(t, []target{onExact, onXLA}, func(t *testing.T, on target) {
		requireSameAsSAELens(t, on, "gpt2/old_layer_norm")
	})
}

func TestAutoencodersNormaliseARowOfZeros(t *testing.T) {
	for _, name := range []string{"gpt2/old_layer_norm", "gemma2/old_constant_norm"} {
		ctx, m := t.Context(), onCPU.load(t, fixture(filepath.Dir(name)))
		a := must(m.LoadAutoencoder(ctx, filepath.Join(autoencoders, name)))
		m = must(m.With(ctx, Edit(a.Name, Zero(), Positions(1)), Splice(a.Name, a.Module, a.Weights)))
		gradient := must(must(m.Gradients(ctx, text, a.Name+".input", Loss())).Get(a.Name + ".input"))
		requireNear(t, gradient, gradient, 0, "a gradient with no NaN")
	}
}

func TestAutoencoderFromTheHub(t *testing.T) {
	files := map[string]string{}
	fixtures := os.DirFS(autoencoders)
	require.NoError(t, fs.WalkDir(fixtures, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[strings.Replace(name, "never_centred", "run:v1", 1)] = string(must(fs.ReadFile(fixtures, name)))
		}
		return err
	}))
	ctx, m, hub := t.Context(), onCPU.load(t, fixture("gemma2")), hubtest.New(t, files)
	load := func(path string) (*Autoencoder, error) { return m.LoadAutoencoder(ctx, hubtest.Repository+"/"+path) }

	assert.Equal(t, "layer.0.o_norm", must(load("gemma2/run:v1")).Name)
	assert.Equal(t, []string{"gemma2/run:v1/cfg.json", "gemma2/run:v1/sae_weights.safetensors"}, hub.Downloads())
	assert.Equal(t, "layer.0.layer_out", must(load(scopeFolder+"/params.npz@main")).Name)
	assert.Equal(t, []string{scopeFolder + "/params.npz"}, hub.Downloads())
	assert.Equal(t, "layer.0.ffn_out_norm", must(load(scope2Folder+"/params.safetensors")).Name)
	assert.Len(t, hub.Downloads(), 2)

	require.ErrorContains(t, errorOf(load("gpt2/centred")), "cfg.json: d_in is 15, but layer.1.layer_in has a width")
	assert.Equal(t, []string{"gpt2/centred/cfg.json"}, hub.Downloads(), "no weights")
	require.ErrorContains(t, errorOf(load("gpt2")), "it has such as centred/sae_weights.safetensors")

	t.Setenv("HF_HUB_OFFLINE", "1")
	assert.Equal(t, "a sparse autoencoder of layer.0.o_norm, with 12 features", must(load("gemma2/run:v1")).String())
}

func TestAutoencoderHooks(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, fixture("gemma2"), Config("sliding_window", 4))
	moved := copyAutoencoder(t, scopeFolder, "moved")
	require.ErrorContains(t, errorOf(m.LoadAutoencoder(ctx, moved)), `name the tensor, as in Config("hook_name"`)
	for hook, want := range map[string]string{
		"layer.1.o_proj":          "layer.1.o_proj",
		"blocks.1.hook_resid_mid": "layer.1.post_attn",
		"blocks.1.hook_in":        "layer.1.layer_in",
		"model.layers.1":          "layer.1.layer_out",
		"model.layers.1.output":   "layer.1.layer_out",
		"model.layers.0.mlp":      "layer.0.ffn_out",
	} {
		assert.Equal(t, want, must(m.LoadAutoencoder(ctx, moved, Config("hook_name", hook))).Name)
	}
	for path, want := range map[string]string{
		"models--google--gemma-scope-9b-it-res/snapshots/0a/layer_1/width_16k/average_l0_9": "layer.1.layer_out",
		"gemma-scope-2-4b-it/mlp_out_all/layer_1_width_16k_l0_big":                          "layer.1.ffn_out_norm",
	} {
		assert.Equal(t, want, must(m.LoadAutoencoder(ctx, copyAutoencoder(t, scopeFolder, path))).Name)
	}
	for _, path := range []string{"gemma-scope-2b-pt-transcoders/layer_1", "gemma-scope-2-1b-pt/transcoder/layer_1_w"} {
		folder := copyAutoencoder(t, scopeFolder, path)
		require.ErrorContains(t, errorOf(m.LoadAutoencoder(ctx, folder)), `type is "transcoder`)
	}
}

func TestAutoencoderWarnings(t *testing.T) {
	ctx, m, x := t.Context(), onCPU.load(t, fixture("gpt2")), tensor.Noise(1, 2, 15).Add(1)
	load := func(path, config string) (features *tensor.Tensor, warnings string) {
		folder := copyAutoencoder(t, "gpt2/centred", path)
		if config != "" {
			writeFile(t, folder, "cfg.json", config)
		}
		a := must(m.LoadAutoencoder(ctx, folder, OnWarning(func(message string) { warnings += message + "\n" })))
		return must(Apply(ctx, a.Module, a.Weights, x, Backend("cpu"), Keep("features"))), warnings
	}
	centred, warnings := load("current", "")
	assert.Empty(t, warnings)

	const old = `{"hook_point": "blocks.1.hook_resid_pre", "model_name": "gpt2-small", "prepend_bos": false, "lr": 0.1}`
	features, warnings := load("models--jbloom--GPT2-Small-SAEs-Reformatted/snapshots/0a/b", old)
	assert.Empty(t, warnings)
	requireNear(t, centred, features, 0, "a release that is known to be centred")
	features, warnings = load("unknown", old)
	assert.Contains(t, warnings, "does not say whether TransformerLens centred")
	assert.Greater(t, gap(t, centred, features), 0.1)

	_, warnings = load("other", `{"hook_name": "blocks.1.hook_resid_pre", "model_name": "org/distilgpt2", "novel": 1}`)
	assert.Contains(t, warnings, "have no effect: novel\n")
	assert.Contains(t, warnings, "it was trained on distilgpt2")
	assert.NotContains(t, warnings, "prepend_bos")

	bare := copyFixture(t, "gpt2")
	var tokenizer map[string]any
	require.NoError(t, jsonfile.Read(filepath.Join(bare, "tokenizer.json"), &tokenizer))
	delete(tokenizer, "post_processor")
	writeFile(t, bare, "tokenizer.json", string(must(json.Marshal(tokenizer))))
	m = onCPU.load(t, bare)
	_, warnings = load("started", `{"metadata": {"hook_name": "blocks.1.hook_resid_pre", "prepend_bos": true}}`)
	assert.Contains(t, warnings, "which this model's tokenizer does not add")
}

func TestAutoencoderRefusals(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, fixture("gpt2"))
	refused := func(source, want string, options ...Option) {
		t.Helper()
		assert.ErrorContains(t, errorOf(m.LoadAutoencoder(ctx, source, options...)), want)
	}
	folder := copyAutoencoder(t, "gpt2/rescaled", "copy")
	for want, option := range map[string]Option{
		`cfg.json: architecture is "gated", but`:   Config("architecture", "gated"),
		`activation_fn is "tanh-relu"`:             Config("activation_fn_str", "tanh-relu"),
		"signed is true":                           Config("activation_fn_kwargs.signed", true),
		"k is not stated":                          Config("k", nil),
		"k is 2.5, but":                            Config("k", 2.5),
		"12 features, but its config keeps the":    Config("k", 13),
		"hook_head_index is 0":                     Config("metadata.hook_head_index", 0),
		"neither a hook that is known":             Config("hook_name", "blocks.0.ln1.hook_normalized"),
		"the model has no layer.2.layer_in":        Config("hook_name", "blocks.2.hook_resid_pre"),
		"the positions' embeddings":                Config("hook_name", "hook_embed"),
		`give Config("norm_scaling_factor", f)`:    Config("normalize_activations", true),
		`is "covariance_whitening", but`:           Config("normalize_activations", "covariance_whitening"),
		`center_writing_weights is "yes", but`:     Config(centreKey, "yes"),
		"Config sets norm_scaling_factor, which":   Config("norm_scaling_factor", 2),
		"W_dec has shape [12 15], but 13 features": Config("d_sae", 13),
		"does not apply to LoadAutoencoder":        Backend("cpu"),
	} {
		refused(folder, want, option)
	}
	refused(folder, "fold_value_biases is true",
		Config("hook_name", "blocks.0.attn.hook_z"), Config("model_from_pretrained_kwargs.fold_value_biases", true))

	file := filepath.Join(folder, "sae_weights.safetensors")
	for want, change := range map[string]nn.Weights{
		"it holds W_dec, W_enc, b_dec, b_enc, threshold, but": {"threshold": tensor.Range(12)},
		"scaling_factor is not all ones":                      {"scaling_factor": tensor.Range(12)},
		"b_enc has values that are not finite":                {"b_enc": tensor.Range(12).Log()},
	} {
		weights := must(tensor.ReadAll(filepath.Join(autoencoders, "gpt2/rescaled/sae_weights.safetensors")))
		maps.Copy(weights, change)
		require.NoError(t, tensor.SaveAll(file, weights))
		refused(folder, want)
	}
	writeFile(t, folder, "cfg.json", `{"hook_name": "blocks.0.mlp.hook_in", "hook_name_out": "blocks.0.hook_mlp_out"}`)
	refused(folder, "hook_name_out is")
	require.NoError(t, os.Remove(filepath.Join(folder, "cfg.json")))
	refused(file, "has no cfg.json beside it")
	refused(autoencoders, "name the folder of one autoencoder")
}
