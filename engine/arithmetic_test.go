package engine

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/internal/gputest"
)

// halfTolerance is how far the default path may be from transformers where it rounds its factors to f16.
const halfTolerance = 5e-3

// onMatrices has the default path run as on a GPU with tensor cores. If it is false, the test has run in another process.
func onMatrices(t *testing.T) bool {
	if !gputest.OnCurrent(t) {
		return false
	}
	t.Setenv(webgpu.EmulateVariable, "1")
	return true
}

func requireRounds(t *testing.T, m *Model) {
	t.Helper()
	plan := must(m.Plan(t.Context(), PrefillPhase, PromptTokens(40)))
	require.Contains(t, plan.String(), "f16 factors with f32 sums")
}

func aloneAt(c *Comparison, name string) float64 {
	return c.Tensors[slices.IndexFunc(c.Tensors, func(d Difference) bool { return d.Name == name })].Alone
}

func TestAnEmbeddingModelSplitsItsProducts(t *testing.T) {
	if !onMatrices(t) {
		return
	}
	plan := must(onFast.load(t, fixture("bert")).Plan(t.Context(), PrefillPhase, PromptTokens(20))).String()
	require.Contains(t, plan, "factors split into two f16s")
	require.NotContains(t, plan, "f16 factors")
}

func TestTheGatesRoundAlike(t *testing.T) {
	if !onMatrices(t) {
		return
	}
	ctx := t.Context()
	m, reference := onFast.load(t, fixture("qwen3")), onCPU.load(t, fixture("qwen3"))
	requireRounds(t, m)
	ids := profile.MadeUp(0, 40, m.Config.Vocabulary)

	t.Run("Compare", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "trace.safetensors")
		require.NoError(t, must(m.Trace(ctx, ids, "*")).Save(file))
		saved := must(ReadTrace(file))
		for name, compare := range map[string]func(...Option) (*Comparison, error){
			"the candidate rounds": func(o ...Option) (*Comparison, error) { return Compare(ctx, reference, m, ids, o...) },
			"the reference rounds": func(o ...Option) (*Comparison, error) { return Compare(ctx, m, reference, ids, o...) },
			"a saved trace rounds": func(o ...Option) (*Comparison, error) { return Compare(ctx, saved, reference, nil, o...) },
		} {
			t.Run(name, func(t *testing.T) {
				loose, tight := must(compare()), must(compare(Tolerance(2e-5)))
				require.NoError(t, loose.Require())
				// A row within the tolerance keeps its error, which shows how much of it was rounding.
				for _, tensor := range []string{"layer.0.o_proj", "layer.1.ffn_out"} {
					assert.Greater(t, aloneAt(loose, tensor), 1e-4, tensor)
					assert.LessOrEqual(t, aloneAt(tight, tensor), 2e-5, tensor)
				}
			})
		}
	})

	t.Run("two traces", func(t *testing.T) {
		c := must(Compare(ctx, must(reference.Trace(ctx, ids, "*")), must(m.Trace(ctx, ids, "*")), nil))
		require.NoError(t, c.Require())
	})

	t.Run("Compare still finds a small fault", func(t *testing.T) {
		const weight = "model.layers.1.mlp.down_proj.weight"
		skewed := must(m.With(ctx, SetWeight(weight, must(m.Weight(weight)).Mul(1.002))))
		defer skewed.Close()
		c := must(Compare(ctx, reference, skewed, ids))
		assert.Equal(t, []any{false, "layer.1.ffn_out"}, []any{c.OK, c.First}, "%v", c)
	})

	t.Run("Check", func(t *testing.T) {
		kernel := must(m.KernelAt(ctx, "layer.0.ffn_out", PrefillPhase))
		require.Equal(t, "matmul_coop", kernel.Name)
		checked := must(m.Check(ctx, kernel, "layer.0.ffn_out", PrefillPhase, Tolerance(2e-5)))
		assert.True(t, checked.OK && checked.Rounds, "%v", checked)
		silent := must(Kernel(strings.Replace(kernel.Source, "//! arithmetic", "//", 1)))
		checked = must(m.Check(ctx, silent, "layer.0.ffn_out", PrefillPhase, Tolerance(2e-5)))
		assert.False(t, checked.OK || checked.Rounds, "%v", checked)
	})

	t.Run("the header does not excuse attention", func(t *testing.T) {
		exact := must(m.With(ctx, Path("exact")))
		defer exact.Close()
		source := "//! arithmetic f16\n" + must(BuiltinKernel("attention_streaming")).Source
		skewed := strings.Replace(source, "1.0 / total", "1.004 / total", 1)
		require.NotEqual(t, source, skewed)
		assert.True(t, must(exact.Check(ctx, must(Kernel(source)), "layer.0.attn_out", DecodePhase)).OK)
		assert.False(t, must(exact.Check(ctx, must(Kernel(skewed)), "layer.0.attn_out", DecodePhase)).OK)
	})

	t.Run("Gemma 4 splits", func(t *testing.T) {
		plan := must(onFast.load(t, fixture("gemma4")).Plan(ctx, PrefillPhase, PromptTokens(40))).String()
		assert.Contains(t, plan, "factors split into two f16s")
		assert.NotContains(t, plan, "f16 factors")
	})

	t.Run("mutants", func(t *testing.T) {
		for _, one := range []mutant{
			{"matmul_coop", down, PrefillPhase, "row == 39u && column == 0u", true},
			{"matmul_gated_coop", "layer.*.ffn_act", PrefillPhase, "row == 17u", false},
			{"matmul_qkv_coop", "layer.*.q_proj", PrefillPhase, "row >= 32u", false},
			{"attention_coop", attention, PrefillPhase, "row % H == 1u && row / H > 20u", false},
		} {
			if !one.quick && !fullSize() {
				continue
			}
			kernel := one.planted(t)
			v := must(m.With(ctx, Use(kernel, one.at, one.phase)))
			c := must(Compare(ctx, m, v, ids))
			v.Close()
			assert.Equal(t, []any{false, "mutant"}, []any{c.OK, c.Kernel}, "%s: %v", one.kernel, c)
			if fullSize() {
				assert.False(t, must(m.Check(ctx, kernel, strings.Replace(one.at, "*", "0", 1), one.phase)).OK, one.kernel)
			}
		}
	})

	t.Run("tracing changes no result", func(t *testing.T) {
		traced := must(must(m.Trace(ctx, ids, "*")).Get("logits"))
		assert.Equal(t, must(m.Logits(ctx, ids)).Floats(), traced.Floats())
	})
}

func TestReleasedModelsOnMatrices(t *testing.T) {
	if !fullSize() {
		t.Skip("a software driver takes minutes over it, so it needs DOPPLERNB_TEST_FULL=1")
	}
	if !onMatrices(t) {
		return
	}
	t.Run("SmolLM2", func(t *testing.T) {
		m := onFast.load(t, download(t, smolLM2))
		requireRounds(t, m)
		want, _ := released(t, "smollm2")
		ids := slices.Concat(ints(want["prompt"]), ints(want["greedy"])[:63])
		t.Log(requireNear(t, want["logits"], sketch(must(m.Logits(t.Context(), ids)), want["logits"]), halfTolerance))
		requireAgrees(t, m, ids[:24])
	})
	t.Run("MiniLM", func(t *testing.T) { requireReleasedEmbeddings(t, "sentence-transformers/all-MiniLM-L6-v2", "minilm") })
	t.Run("GPT-2", func(t *testing.T) {
		m := onFast.load(t, download(t, "openai-community/gpt2"))
		requireRounds(t, m)
		want, _ := released(t, "gpt2")
		effects := directEffects(t, m, "When Mary and John went to the store,%s gave a drink to", " Mary", " John")
		t.Log("the heads' effects", requireNear(t, want["direct"], effects, halfTolerance))
		requireAgrees(t, m, ints(want["clean"]))
	})
}

// requireAgrees compares a model with itself on cpu, which other tests hold to transformers.
func requireAgrees(t *testing.T, m *Model, ids []int) {
	reference := must(m.With(t.Context(), Path("exact"), Backend("cpu")))
	defer reference.Close()
	c := must(Compare(t.Context(), reference, m, ids, Steps(1)))
	require.NoError(t, c.Require())
	var worst Difference
	for _, d := range c.Tensors {
		if d.Accumulated > worst.Accumulated {
			worst = d
		}
		if d.Name == "logits" {
			require.LessOrEqual(t, d.Accumulated, halfTolerance)
			t.Log("logits in", d.Phase, d.Accumulated)
		}
	}
	t.Log(fmt.Sprint("the worst tensor is ", worst.Name, ", at ", worst.Accumulated))
}
