package engine

import (
	"math"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

func TestTraceChoosesLayersAndPositions(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m, want := on.load(t, fixture("llama")), reference(fixture("llama"))
		trace := must(m.Trace(t.Context(), text, "logits *.layer_out", Layers(-1), Positions(-1, 2, 2)))
		require.Equal(t, []string{"layer.1.layer_out", "logits"}, trace.Names())
		require.Equal(t, []string{"<bos>", "T", "h"}, trace.Pieces[:3])
		for _, name := range trace.Names() {
			require.Equal(t, []int{22, 2, 2}, must(trace.Positions(name)))
			requireNear(t, want[name].Take(0, []int{22, 2, 2}), must(trace.Get(name)), on.tolerance, name)
		}
		probabilities := must(must(m.Trace(t.Context(), text, "layer.0.attn_probs", Positions(7, 3))).Get("layer.0.attn_probs"))
		requireNear(t, want["layer.0.attn_probs"].Take(1, []int{7, 3}), probabilities, on.tolerance)
	})
}

func TestKeepFollowsEachGeneratedToken(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m := on.load(t, fixture("mistral"))
		g := must(m.Generate(t.Context(), "abc", varied(MaxTokens(30), Keep("*"))...))
		require.Equal(t, append(must(m.Encode("abc")), g.Tokens[:29]...), g.Trace.Tokens)
		require.Equal(t, m.Names(), g.Trace.Names())
		whole := must(m.Trace(t.Context(), g.Trace.Tokens, "*"))
		for _, name := range m.Names() {
			requireNear(t, must(whole.Get(name)), must(g.Trace.Get(name)), on.tolerance, name)
		}
		require.True(t, math.IsInf(float64(must(g.Trace.Get("layer.0.attn_scores")).At(0, 1, 20)), -1), "a key that came later")

		some := must(m.Generate(t.Context(), "abc", varied(MaxTokens(30), Keep("logits"), Positions(1, -2, 9))...)).Trace
		require.Equal(t, []int{1, 31, 9}, must(some.Positions("logits")))
		requireNear(t, must(whole.Get("logits")).Take(0, []int{1, 31, 9}), must(some.Get("logits")), on.tolerance)
	})
}

func TestWhatTheHostCannotHoldIsRefused(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, fixture("llama"), ContextLength(20000))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 30))
	long := profile.MadeUp(0, 10000, m.Config.Vocabulary) // whose attention probabilities take 2 GB a layer
	require.ErrorContains(t, errorOf(m.Trace(ctx, long, "*.attn_probs")), "keeping 2 tensors for 10000 tokens takes about 3814 MB")
	require.ErrorContains(t, errorOf(m.Generate(ctx, long, Keep("layer.0.attn_probs"))), "keep fewer tensors, or fewer tokens with the option Positions")
	v := must(LoadVAE(ctx, "demo", Backend(device.CPU)))
	defer v.Close()
	latents := tensor.Full(0, v.Config.LatentChannels, 8192/v.Config.Scale, 8192/v.Config.Scale)
	require.ErrorContains(t, errorOf(v.Decode(ctx, latents)), "add the option Tiles(512)")
}

func TestAGenerationThatKeptNothingSaysSo(t *testing.T) {
	trace := must(onCPU.load(t, fixture("llama")).Generate(t.Context(), text, MaxTokens(1))).Trace
	require.Empty(t, trace.Names())
	require.ErrorContains(t, trace.Save(filepath.Join(t.TempDir(), "run.safetensors")), "the option Keep")
}

func TestUnknownNamesGetNearOnes(t *testing.T) {
	m := onCPU.load(t, fixture("llama"))
	for pattern, near := range map[string]string{
		"layer.1.q_rop":            "are layer.1.q_rope,",
		"q_proj":                   "are layer.*.q_proj,",
		"layer.7.ffn_out":          "are layer.*.ffn_out,",
		"blocks.0.hook_resid_post": "are layer.0.layer_out,",
		"embed_out logit":          `"logit"; the nearest are logits,`,
		" ":                        "pattern is empty",
	} {
		require.ErrorContains(t, errorOf(m.Trace(t.Context(), text, pattern)), near)
		require.ErrorContains(t, errorOf(m.With(t.Context(), Patch(pattern, identity))), near)
	}
	require.ErrorContains(t, errorOf(must(m.Trace(t.Context(), text, "embed_out")).Get("logits")), "embed_out")
	require.ErrorContains(t, errorOf(m.Weight("model.norm")), "model.norm.weight")
}

func TestCachesHoldKeysAndValues(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		for name, windowed := range map[string]bool{"llama": false, "mistral": true} {
			m := on.load(t, fixture(name))
			caches, trace := must(m.Cache(t.Context(), text, "*", Layers(1))), must(m.Trace(t.Context(), text, "layer.1.k_rope layer.1.v_proj"))
			positions := must(caches.Positions("layer.1.k_cache"))
			require.Equal(t, windowed, len(positions) < 23)
			require.Equal(t, 22, positions[len(positions)-1])
			requireNear(t, must(trace.Get("layer.1.k_rope")).Take(0, positions), must(caches.Get("layer.1.k_cache")), on.tolerance)
			requireNear(t, must(trace.Get("layer.1.v_proj")).Take(0, positions), must(caches.Get("layer.1.v_cache")), on.tolerance)
		}
	})
}

func TestUnembedOfTheLastLayerIsTheLogits(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m, want := on.load(t, fixture("gemma2")), reference(fixture("gemma2"))
		last := want[m.Names()[slices.Index(m.Names(), arch.PreFinalNorm)-1]]
		requireNear(t, tensor.Stack(want["logits"], want["logits"]), must(m.Unembed(t.Context(), tensor.Stack(last, last))), on.tolerance)
		require.ErrorContains(t, errorOf(m.Unembed(t.Context(), tensor.Full(0, 2, 3))), "shape [2 3]")
		require.ErrorContains(t, errorOf(m.Unembed(t.Context(), last, Layers(0))), "Layers does not apply to Unembed")

		edited := must(m.With(t.Context(), Add(arch.FinalNorm, tensor.Noise(1, m.Config.Width)), atPosition(arch.FinalNorm, 3, 2)))
		logits := must(edited.Logits(t.Context(), text))
		require.Greater(t, gap(t, want["logits"], logits), 0.1)
		requireNear(t, logits, must(edited.Unembed(t.Context(), last)), on.tolerance)
		requireNear(t, logits.Take(0, []int{5, 3}), must(edited.Unembed(t.Context(), last, Positions(5, 3))), on.tolerance)
	})
}

func TestProbes(t *testing.T) {
	m, want := onCPU.load(t, fixture("llama")), reference(fixture("llama"))
	list := `[{"id": "out", "stage": "layer_out", "layers": [1], "tokens": [-1, 3], "dims": [0, 7]}, {"stage": "logits_final", "dims": [5]}]`
	for _, probes := range []string{list, `{"runtime": {"shared": {"debug": {"probes": ` + list + `}}}}`} {
		readings := must(m.Probe(t.Context(), text, probes))
		require.Len(t, readings, 3)
		require.InDelta(t, want["layer.1.layer_out"].At(22, 7), readings[0].Values[1], 1e-4)
		require.InDelta(t, want["layer.1.layer_out"].At(3, 0), readings[1].Values[0], 1e-4)
		require.InDelta(t, want["logits"].At(0, 5), readings[2].Values[0], 1e-4)
		require.Regexp(t, `^out layer.1.layer_out token 22: 0=-?\d+\.\d{4} 7=`, readings[0].String())
	}
	require.ErrorContains(t, errorOf(m.Probe(t.Context(), text, `[{"stage": "ffn_in", "dims": [30]}]`)), "no dim 30")
	require.ErrorContains(t, errorOf(m.Probe(t.Context(), text, `[{"stage": "ffn_inn"}]`)), "layer.*.ffn_in")
	require.ErrorContains(t, errorOf(m.Probe(t.Context(), text, `[{"stage": "ffn_in", "dim": [3]}]`)), `no "dims"`)
	require.ErrorContains(t, errorOf(m.Probe(t.Context(), text, `{}`)), "there are none")
}

func TestTracesAreSavedAndRead(t *testing.T) {
	m, file := onCPU.load(t, fixture("llama")), filepath.Join(t.TempDir(), "run.safetensors")
	for _, options := range [][]Option{nil, {Positions(-1, 0)}} {
		trace := must(m.Generate(t.Context(), "abc", varied(append(options, MaxTokens(3), Keep("*"))...)...)).Trace
		require.NoError(t, trace.Save(file))
		require.Equal(t, trace, must(ReadTrace(file)))
		require.Equal(t, must(trace.Get("layer.0.attn_probs")), must(tensor.ReadAll(file))["layer.0.attn_probs"])
	}
	for header, message := range map[string]string{
		`{"version": 2, "tokens": "new"}`:                                                                              "format version 2",
		`{"version": 1, "tokens": [1], "pieces": ["a"]}`:                                                               "corrupt",
		`{"version": 1, "tokens": [1], "pieces": ["a"], "prompt": 1, "tensors": [{"name": "x"}]}`:                      "does not fit",
		`{"version": 1, "tokens": [1], "pieces": ["a"], "prompt": 1, "tensors": [{"name": "x", "positions": [0, 4]}]}`: "no position 4",
	} {
		require.NoError(t, weights.WriteSafetensors(file, []*weights.Tensor{weights.FromFloats("x", []float32{1, 2}, 2, 1)}, map[string]string{"dopplernb.trace": header}))
		require.ErrorContains(t, errorOf(ReadTrace(file)), message)
	}
	require.ErrorContains(t, errorOf(ReadTrace(filepath.Join(fixture("llama"), "model.safetensors"))), "no trace")
}
