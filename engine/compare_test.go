package engine

import (
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/engine/tensor"
	"github.com/dopplernb/dopplernb/internal/peertest"
)

// fault scales a tensor a little, in one phase.
func fault(name string, phase Phase, factor float64) Option {
	return Patch(name, func(x *tensor.Tensor, at Site) *tensor.Tensor {
		if at.Phase != phase {
			return x
		}
		return x.Mul(factor)
	})
}

func TestBackendsAgreeAtEveryName(t *testing.T) {
	names := []string{"qwen3", "bert"}
	if exhaustive() {
		names = fixtureNames(t, "models")
	} else if fullSize() {
		names = append(names, "gemma4_experts", "qwen3_5")
	}
	each(t, everyTarget[1:], func(t *testing.T, on target) {
		for _, name := range names {
			m := onCPU.load(t, fixture(name))
			c := must(Compare(t.Context(), m, must(m.With(t.Context(), on.options()...)), text, Keep("*")))
			require.NoError(t, c.Require(), name)
			require.Len(t, c.Tensors, len(m.model.Phases())*len(m.Names()))
		}
	})
}

func TestCompareNamesTheOpAtFault(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m := on.load(t, fixture("qwen3"))
		same := must(Compare(t.Context(), m, m, text))
		require.True(t, same.OK)
		require.Zero(t, same.KL)
		require.Equal(t, 1.0, same.Top1)

		const weight = "model.layers.0.mlp.up_proj.weight"
		for _, test := range []struct {
			option Option
			first  string
			phase  Phase
		}{
			{SetWeight(weight, must(m.Weight(weight)).Mul(1.003)), "layer.0.ffn_up", PrefillPhase},
			{Config("rms_norm_eps", 1e-2), "layer.0.post_input_norm", PrefillPhase},
			{Config("rope_theta", 9e5), "layer.0.q_rope", PrefillPhase},
			{fault("layer.1.attn_out", DecodePhase, 1.02), "layer.1.attn_out", DecodePhase},
			{fault("layer.1.attn_probs", PrefillPhase, 1.02), "layer.1.attn_probs", PrefillPhase},
			{fault("layer.1.layer_in", PrefillPhase, 1.003), "layer.1.layer_in", PrefillPhase},
			{fault("layer.0.k_proj", DecodePhase, math.NaN()), "layer.0.k_proj", DecodePhase},
		} {
			c := must(Compare(t.Context(), m, must(m.With(t.Context(), test.option)), text))
			require.Equal(t, []any{false, test.first, test.phase}, []any{c.OK, c.First, c.Phase}, "%v", c)
			require.ErrorContains(t, c.Require(), "part at "+test.first)
		}
	})
}

func TestCompareTellsAnOpsErrorFromWhatAccumulates(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		const weight = "model.layers.0.self_attn.o_proj.weight"
		m := on.load(t, fixture("llama"))
		v, ids := must(m.With(t.Context(), SetWeight(weight, must(m.Weight(weight)).Mul(1.5)))), profile.MadeUp(0, 300, m.Config.Vocabulary)
		c := must(Compare(t.Context(), m, v, ids, Steps(0)))
		require.NotEmpty(t, c.Kernel)
		for _, d := range c.Tensors {
			switch {
			case d.Name == "layer.0.o_proj":
				require.InDelta(t, 0.5, d.Alone, 1e-3)
			case d.Name == "layer.0.post_attn" && on == onFast: // fused with the product, and so at fault with it
			case d.Layer == 1:
				require.Greater(t, d.Accumulated, 0.01, d.Name)
				fallthrough
			default:
				require.LessOrEqual(t, d.Alone, d.Tolerance, d.Name)
			}
		}

		ours, theirs := must(m.Logits(t.Context(), ids)).LogSoftmax(1), must(v.Logits(t.Context(), ids)).LogSoftmax(1)
		require.InEpsilon(t, ours.Exp().Mul(ours.Sub(theirs)).Sum(1).Mean().Item(), c.KL, 1e-2)
		agreed, top := 0, theirs.ArgMax()
		for i, token := range ours.ArgMax() {
			if token == top[i] {
				agreed++
			}
		}
		require.InDelta(t, float64(agreed)/300, c.Top1, 1e-9)
		require.True(t, must(Compare(t.Context(), m, v, text, Tolerance(10))).OK)
	})
}

func TestCompareWithATraceFromTransformers(t *testing.T) {
	trace := must(ReadTrace("testdata/qwen3_trace.safetensors"))
	each(t, mainTargets, func(t *testing.T, on target) {
		m := on.load(t, fixture("qwen3"))
		c := must(Compare(t.Context(), trace, m, nil))
		require.NoError(t, c.Require())
		require.Len(t, c.Tensors, 2*len(trace.Names()), "in prefill and in decode")

		wrong := must(m.With(t.Context(), fault("layer.1.ffn_act", DecodePhase, 1.003)))
		require.Equal(t, "layer.1.ffn_act", must(Compare(t.Context(), trace, wrong, trace.Tokens)).First)
		require.Equal(t, "layer.1.ffn_act", must(Compare(t.Context(), wrong, trace, nil)).First)
		require.True(t, must(Compare(t.Context(), trace, wrong, nil, Steps(0))).OK)
	})

	m := onCPU.load(t, fixture("qwen3"))
	wrong := must(m.With(t.Context(), fault("layer.1.v_proj", PrefillPhase, 1.003)))
	require.True(t, must(Compare(t.Context(), trace, must(m.Trace(t.Context(), trace.Tokens, "*", Positions(4))), nil)).OK)
	require.Equal(t, "layer.1.v_proj", must(Compare(t.Context(), trace, must(wrong.Trace(t.Context(), trace.Tokens, "*")), nil)).First)
}

func TestCompareNeverPassesOnNothing(t *testing.T) {
	m := onCPU.load(t, fixture("llama"))
	trace := func(pattern string, options ...Option) *Trace {
		return must(m.Trace(t.Context(), text, pattern, options...))
	}
	var none *Model
	for message, err := range map[string]error{
		"different token ids from position 4": errorOf(Compare(t.Context(), trace("logits"), m, "Them")),
		"no tensor names in common":           errorOf(Compare(t.Context(), trace("logits"), trace("embed_out"), nil)),
		"no positions in common":              errorOf(Compare(t.Context(), trace("logits", Positions(1)), trace("logits", Positions(2)), nil)),
		"embed_out has rows of [30]":          errorOf(Compare(t.Context(), m, onCPU.load(t, fixture("qwen3")), text)),
		"Steps(23) is not possible":           errorOf(Compare(t.Context(), trace("logits"), m, nil, Steps(23))),
		"a prompt is a string":                errorOf(Compare(t.Context(), m, m, nil)),
		"is nil":                              errorOf(Compare(t.Context(), nil, m, text)),
		"model is empty":                      errorOf(Compare(t.Context(), m, none, text)),
	} {
		require.ErrorContains(t, err, message)
	}
}

func TestCompareNamesWhatWentUnchecked(t *testing.T) {
	m, ctx := onCPU.load(t, fixture("llama")), t.Context()
	whole, layers := must(m.Trace(ctx, text, "*_out logits")), must(m.Trace(ctx, text, "*_out"))
	for _, reference := range []Subject{m, whole} {
		c := must(Compare(ctx, reference, layers, nil))
		require.Equal(t, []any{false, "logits"}, []any{c.OK, c.First})
		require.Contains(t, c.Unchecked, "logits")
		require.ErrorContains(t, c.Require(), "logits, has no counterpart")

		chosen := must(Compare(ctx, reference, layers, nil, Keep("layer.*.layer_out")))
		require.NoError(t, chosen.Require())
		require.Contains(t, chosen.String(), "not checked, since the candidate lacks them")
	}
	c := must(Compare(ctx, layers, m, nil))
	require.NoError(t, c.Require())
	require.Contains(t, c.String(), "the candidate's logits is not checked")
}

func TestTheTraceScriptKnowsEveryFamily(t *testing.T) {
	python := peertest.Python(t)
	const forEach = `
import runpy, sys
script, out, prompt, *models = sys.argv[1:]
for i, model in enumerate(models):
    sys.argv = [script, model, f"{out}/{i:02}", "--prompt", prompt, "--names", "*"]
    runpy.run_path(script, run_name="__main__")`
	var folders []string
	for _, name := range fixtureNames(t, "models") {
		folders = append(folders, fixture(name))
	}
	out := t.TempDir()
	output, err := exec.CommandContext(t.Context(), python, slices.Concat([]string{"-c", forEach, "../tools/trace_transformers.py", out, text}, folders)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	files := must(filepath.Glob(filepath.Join(out, "*")))
	for i, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			c := must(Compare(t.Context(), must(ReadTrace(files[i])), onCPU.load(t, folder), text))
			require.NoError(t, c.Require())
			require.NotContains(t, c.String(), "is not rounding")
			t.Log(len(c.Tensors), c.Notes)
		})
	}
}
