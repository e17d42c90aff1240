package engine

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

func TestAnIdentityPatchChangesNothing(t *testing.T) {
	each(t, large(mainTargets...), func(t *testing.T, on target) {
		m, want := on.load(t, fixture("qwen3")), reference(fixture("qwen3"))
		patched := must(m.With(t.Context(), Patch("*", func(x *tensor.Tensor, _ Site) *tensor.Tensor { return x.Mul(1) })))
		requireNear(t, want["logits"], forced(t.Context(), patched, ints(want["tokens"]), 20), on.tolerance)
	})
}

func TestAHeadIsZeroedAsItsWeightsWouldBe(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		const weight = "model.layers.1.self_attn.o_proj.weight"
		m := on.load(t, fixture("llama"))
		ids := must(m.Encode(text))
		without := must(m.Weight(weight)).Reshape(30, 5, 6).Put(1, 2, 0).Reshape(30, 30)
		edited := must(m.With(t.Context(), SetWeight(weight, without)))
		require.Equal(t, without, must(edited.Weight(weight)))
		want := forced(t.Context(), edited, ids, 20)
		require.Greater(t, gap(t, want, must(m.Logits(t.Context(), ids))), 0.05)
		for name, axis := range map[string]int{"layer.1.attn_out": 1, "layer.1.head_out": 1, "layer.1.attn_probs": 0} {
			patched := must(m.With(t.Context(), Patch(name, func(x *tensor.Tensor, _ Site) *tensor.Tensor { return x.Put(axis, 2, 0) })))
			requireNear(t, want, forced(t.Context(), patched, ids, 20), on.tolerance, name)
		}
	})
}

func TestAPatchSplicesAcrossChunksAndSteps(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m := on.load(t, fixture("llama"))
		ids := profile.MadeUp(0, 602, m.Config.Vocabulary)
		source := must(m.Trace(t.Context(), ids, "layer.0.layer_out logits"))
		stream := must(source.Get("layer.0.layer_out"))
		var sites []Site
		spliced := must(m.With(t.Context(), Patch("layer.0.layer_out", func(x *tensor.Tensor, at Site) *tensor.Tensor {
			sites = append(sites, at)
			return stream.Slice(0, at.Start, at.Start+x.Dim(0))
		})))
		g := must(spliced.Generate(t.Context(), make([]int, 600), MaxTokens(3), EndTokens(), Keep("logits")))
		requireNear(t, must(source.Get("logits")), must(g.Trace.Get("logits")), on.tolerance)
		site := func(phase Phase, start, rows int) Site {
			return Site{"layer.0.layer_out", 0, phase, start, rows, 600, 0}
		}
		require.Equal(t, []Site{site(PrefillPhase, 0, 512), site(PrefillPhase, 512, 88), site(DecodePhase, 600, 1), site(DecodePhase, 601, 1)}, sites)
	})
}

func TestAPatchOfLogitsKnowsItsPositions(t *testing.T) {
	m := onCPU.load(t, fixture("llama"), Patch("logits", func(x *tensor.Tensor, at Site) *tensor.Tensor {
		return x.Mul(0).Add(tensor.Range(x.Dim(0)).Add(at.Start).Unsqueeze(1))
	}))
	require.Equal(t, []float32{9, 2, 3, 22}, must(m.Logits(t.Context(), text, Positions(9, 2, 3, -1))).Select(1, 0).Floats())
}

func TestAddIsAPatchOnTheDevice(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m, vector := on.load(t, fixture("llama")), tensor.Noise(1, 30)
		plus := func(x *tensor.Tensor, _ Site) *tensor.Tensor { return x.Add(vector) }
		double := Patch("*.post_attn", func(x *tensor.Tensor, _ Site) *tensor.Tensor { return x.Mul(2) })
		added := must(must(m.With(t.Context(), Add("*.post_attn", vector))).With(t.Context(), double))
		want := must(must(m.With(t.Context(), Patch("*.post_attn", plus), double)).Logits(t.Context(), text))
		requireNear(t, want, must(added.Logits(t.Context(), text)), on.tolerance)
		require.Greater(t, gap(t, want, must(must(m.With(t.Context(), double, Add("*.post_attn", vector))).Logits(t.Context(), text))), 0.01, "order matters")

		must(m.Chat(t.Context(), "hi", MaxTokens(1)))
		for _, token := range []int{40, 41} {
			steered := must(m.With(t.Context(), Add("logits", tensor.Full(0, 67).Put(0, token, 100))))
			g := must(steered.Chat(t.Context(), "hi", MaxTokens(5)))
			require.Equal(t, slices.Repeat([]int{token}, 5), g.Tokens)
			require.Zero(t, g.Stats.ReusedTokens)
		}
		require.ErrorContains(t, errorOf(m.With(t.Context(), Add("embed_out", tensor.Noise(1, 31)))), "[31]")
	})
}

func TestAPatchMayRunTheModel(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m := on.load(t, fixture("llama"))
		var seen []*tensor.Tensor
		nested := must(m.With(t.Context(), Patch("layer.0.ffn_out", func(x *tensor.Tensor, _ Site) *tensor.Tensor {
			seen = append(seen, x)
			must(m.Generate(t.Context(), "other", MaxTokens(2)))
			return x.Mul(0)
		})))
		plain := must(m.With(t.Context(), Patch("layer.0.ffn_out", func(x *tensor.Tensor, _ Site) *tensor.Tensor { return x.Mul(0) })))
		require.Equal(t, must(plain.Generate(t.Context(), text, varied(MaxTokens(4))...)).Tokens, must(nested.Generate(t.Context(), text, varied(MaxTokens(4))...)).Tokens)
		requireNear(t, must(must(m.Trace(t.Context(), text, "layer.0.ffn_out")).Get("layer.0.ffn_out")), seen[0], on.tolerance, "the x that the patch kept")
	})
}

func TestAFailedPatchLeavesTheModelWhole(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		before := must(FindDevice(on.backend)).Allocated
		m := on.load(t, fixture("llama"))
		run := func(edit func(*tensor.Tensor, Site) *tensor.Tensor) error {
			return errorOf(must(m.With(t.Context(), Patch("layer.1.q_rope", edit))).Logits(t.Context(), text))
		}
		require.ErrorContains(t, run(func(*tensor.Tensor, Site) *tensor.Tensor { return nil }), "returned nil")
		require.ErrorContains(t, run(func(x *tensor.Tensor, _ Site) *tensor.Tensor { return x.Select(0, 0) }), "shape [5 6] for shape [23 5 6]")
		require.PanicsWithValue(t, "stop", func() { _ = run(func(*tensor.Tensor, Site) *tensor.Tensor { panic("stop") }) })
		requireNear(t, reference(fixture("llama"))["logits"], must(m.Logits(t.Context(), text)), on.tolerance)
		require.NoError(t, m.Close())
		require.Equal(t, before, m.Device().Allocated)
	})
}

func TestConfigTriesAGuess(t *testing.T) {
	want := reference(fixture("llama"))["logits"]
	wrong := onCPU.load(t, fixture("llama"), Config("rope_theta", 1e6))
	require.Greater(t, gap(t, want, must(wrong.Logits(t.Context(), text))), 0.01)
	requireNear(t, want, must(must(wrong.With(t.Context(), Config("rope_theta", 500))).Logits(t.Context(), text)), 1e-4)
	require.ErrorContains(t, errorOf(wrong.With(t.Context(), Config("rope_thta", 500))), "rope_thta")
	require.ErrorContains(t, errorOf(wrong.With(t.Context(), SetWeight("norm", tensor.Full(1, 30)))), `no weight named "norm"`)
	require.ErrorContains(t, errorOf(wrong.With(t.Context(), SetWeight("model.norm.weight", tensor.Full(1, 31)))), "[31]")
}

func TestAPipelineSkipsALayer(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m := on.load(t, fixture("llama"), Pipeline(`{"overrides": [{"layers": [1], "steps": [{"op": "noop"}]}]}`))
		want := must(m.Unembed(t.Context(), reference(fixture("llama"))["layer.0.layer_out"]))
		requireNear(t, want, must(m.Logits(t.Context(), text)), on.tolerance)
	})
}

func TestQuantizeRunsWhatWeightShows(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m := on.load(t, fixture("gpt2"))
		plain, errors := must(m.Logits(t.Context(), text)), map[string]float64{}
		for format, formats := range map[string]string{"q8_0": "Q8_0", "q4_k": "Q4_K, Q8_0"} {
			quantised := must(m.With(t.Context(), Quantize(format)))
			require.Equal(t, formats, quantised.Config.Format)
			require.Equal(t, m.Config.Parameters, quantised.Config.Parameters)
			var expanded []Option
			for _, name := range m.WeightNames() {
				expanded = append(expanded, SetWeight(name, must(quantised.Weight(name))))
			}
			got := forced(t.Context(), quantised, must(m.Encode(text)), 20)
			requireNear(t, must(must(m.With(t.Context(), expanded...)).Logits(t.Context(), text)), got, on.tolerance, format)
			errors[format] = gap(t, plain, got)
		}
		require.Less(t, errors["q8_0"], 0.03)
		require.Greater(t, errors["q4_k"], 2*errors["q8_0"])
	})
}

func TestAVariantKeepsTheConfigThatItWasGiven(t *testing.T) {
	m, scaling := onCPU.load(t, fixture("llama")), map[string]any{"rope_type": "linear", "factor": 2}
	halved := must(m.With(t.Context(), Config("rope_scaling", scaling)))
	want := must(halved.Logits(t.Context(), text))

	scaling["factor"] = 8
	require.Greater(t, must(must(m.With(t.Context(), Config("rope_scaling", scaling))).Logits(t.Context(), text)).RelativeError(want), 1e-3)
	require.Zero(t, must(must(halved.With(t.Context(), Quiet())).Logits(t.Context(), text)).RelativeError(want))
	require.ErrorContains(t, errorOf(m.With(t.Context(), Config("rope_theta", func() {}))), "rope_theta cannot be written")
}

// atPosition scales one position's row of a tensor.
func atPosition(name string, position int, factor float64) Option {
	return Patch(name, func(x *tensor.Tensor, at Site) *tensor.Tensor {
		if row, ok := at.Row(position); ok {
			return x.Put(0, row, x.Select(0, row).Mul(factor))
		}
		return x
	})
}

// Compare decodes a trace's last tokens, which are still the prompt's.
func TestAPatchFindsTheLastPositionOfAComparedTrace(t *testing.T) {
	m, ctx := onCPU.load(t, fixture("llama")), t.Context()
	v := must(m.With(ctx, atPosition("layer.0.ffn_out", -1, 0)))
	ids := profile.MadeUp(0, 12, m.Config.Vocabulary)
	own := must(v.Trace(ctx, ids, "*_out logits"))
	require.True(t, must(Compare(ctx, own, v, nil)).OK)
	last := must(m.Trace(ctx, ids, "*_out logits", Positions(-1)))
	require.False(t, must(Compare(ctx, last, v, nil)).OK)
}

func TestAPatchFindsAPositionInAPromptThatComesInPieces(t *testing.T) {
	var warnings []string
	m := onCPU.load(t, fixture("llama"), OnWarning(func(message string) { warnings = append(warnings, message) }))
	v, ctx := must(m.With(t.Context(), atPosition("embed_out", -1, 0))), t.Context()
	zeroed := func(length int) (positions []int) {
		ids := profile.MadeUp(0, length, m.Config.Vocabulary)
		rows := must(must(v.Generate(ctx, ids, MaxTokens(3), EndTokens(), Keep("embed_out"))).Trace.Get("embed_out"))
		for position, size := range rows.Abs().Max(1).Floats() {
			if size == 0 {
				positions = append(positions, position)
			}
		}
		return positions
	}
	require.Equal(t, []int{19}, zeroed(20))
	require.Empty(t, warnings)
	require.Equal(t, []int{599}, zeroed(600))
	require.Equal(t, []int{699}, zeroed(700))
	require.Len(t, warnings, 1)
	require.Contains(t, warnings[0], "600 rows in pieces")
}
