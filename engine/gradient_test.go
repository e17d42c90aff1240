package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/nn"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

const gradientTolerance = 1e-3

// byPyTorch reads what testdata/gradients/generate.py wrote.
func byPyTorch(name string) map[string]*tensor.Tensor {
	return must(tensor.ReadAll("testdata/gradients/" + name + ".safetensors"))
}

// scriptTokens is that script's tokens.
func scriptTokens(length, start int) []int {
	return convert(runner.Span(0, length), func(i int) int { return 5 + (7*i+i*i+start)%40 })
}

func TestEveryFamilysGradientsMatchAutograd(t *testing.T) {
	want := byPyTorch("families")
	each(t, floatTargets, func(t *testing.T, on target) {
		for _, family := range someFamilies(t, on, "gemma4_experts") {
			t.Run(family, func(t *testing.T) {
				m, name := on.load(t, fixture(family)), "layer.0.layer_in"
				if family == "qwen3_5" {
					require.ErrorContains(t, errorOf(m.Gradients(t.Context(), text, name, Loss())), "linear_core_out comes from the gated delta rule")
					name = fmt.Sprintf("layer.%d.ffn_in", m.Config.Layers-1)
				}
				check := func(kind string, length int, x Metric, options ...Option) {
					got := must(must(m.Gradients(t.Context(), scriptTokens(length, 0), name, x, options...)).Get(name))
					t.Logf("%s: %.1e", kind, requireNear(t, want[family+"/"+kind], got, gradientTolerance, kind))
				}
				if !m.model.Generates() {
					check("states", 23, MetricOf("final_norm", func(_ *nn.Builder, x nn.Value) nn.Value { return x.Slice(0, 3).Square().Sum() }, nil))
					return
				}
				check("difference", 23, LogitDifference([]int{3}, []int{9}))
				if !strings.HasPrefix(family, "gpt2") && (on == onCPU || fullSize()) { // the tiny GPT-2 has too few positions
					check("loss", 700, Loss(), Positions(0, 1, 300, 511, 512, 698))
				}
			})
		}
	})
}

func TestTinyGradientsSurviveF16(t *testing.T) {
	each(t, []target{onFast}, func(t *testing.T, on target) {
		const name, factor = "layer.0.layer_in", 1e-12
		m, x := on.load(t, fixture("qwen3"), Path("f16")), LogitDifference([]int{3}, []int{9})
		got := must(must(m.Gradients(t.Context(), scriptTokens(23, 0), name, x.Times(factor))).Get(name))
		requireNear(t, byPyTorch("families")["qwen3/difference"].Mul(factor), got, 1e-2, "on f16 activations")
	})
}

func TestTheRealGPT2sAttributionMatchesAutograd(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, download(t, "openai-community/gpt2"))
	const story = "<|endoftext|>When John and Mary went to the shops,%s gave the bag to"
	x := LogitDifference([]int{must(m.Token(" Mary"))}, []int{must(m.Token(" John"))})
	effect := func(m *Model) *tensor.Tensor {
		prompts, sources := []string{fmt.Sprintf(story, " Mary")}, []string{fmt.Sprintf(story, " John")}
		return must(m.Attribute(ctx, prompts, sources, "layer.*.attn_out", x, By("head"))).Effect.Select(0, 0)
	}
	want := byPyTorch("real_gpt2")["effect"]
	t.Logf("cpu: %.1e", requireNear(t, want, effect(m), gradientTolerance, "effects"))
	if fullSize() {
		const name = "layer.0.layer_in"
		long := must(m.Gradients(ctx, scriptTokens(700, 0), name, Loss(), Positions(0, 1, 300, 511, 512, 698)))
		t.Logf("700 tokens: %.1e", requireNear(t, byPyTorch("real_gpt2")["loss"], must(long.Get(name)), gradientTolerance, "long"))
		t.Logf("q4_k: %.1e", gap(t, want, effect(must(m.With(ctx, Quantize("q4_k"))))))
		t.Logf("webgpu: %.1e", requireNear(t, want, effect(must(m.With(ctx, Backend("webgpu")))), 1e-2, "effects"))
	}
}

// A metric's slope along a direction, by Measure alone, checks all that lies between a tensor and the logits.
func TestGradientsAreTheSlopesOfEditedModels(t *testing.T) {
	ctx, base, adapter := t.Context(), onCPU.load(t, fixture("llama")), t.TempDir()
	require.NoError(t, (&Training{Weights: under("end/", byPyTorch("lora_llama"))}).SaveLoRA(adapter))
	width := base.Config.Width
	prompts, x := randomPrompts(seeded("slopes"), base, 6, 9), KL(base).At(-2)
	squash := func(b *nn.Builder, x nn.Value) nn.Value { return x.Add(x.MatMul(b.Weight("w")).Tanh().As("inner")) }
	m := must(base.With(ctx,
		LoRA(adapter), Quantize("q8_0"), Add("layer.0.o_proj", tensor.Noise(1, width).Mul(0.1)),
		Edit("layer.1.layer_in", ProjectOut(tensor.Noise(2, width)), Positions(1, -2)),
		Edit("layer.1.head_out", Zero(), Heads(0)),
		Splice("layer.0.ffn_out", squash, nn.Weights{"w": tensor.Noise(3, width, width).Mul(0.2)}),
	))
	const pattern = "embed_out layer.0.head_out layer.0.q_in layer.0.k_proj layer.0.ffn_out.inner layer.1.layer_in layer.1.v_proj final_norm"
	values, gradients := must(m.TraceAll(ctx, prompts, pattern)), must(m.GradientsAll(ctx, prompts, pattern, x))
	for _, name := range values[0].Names() {
		all := must(gradients.Concat(name))
		direction := all.Sum(0).Div(all.Sum(0).Norm())
		step := 0.01 * must(values.Concat(name)).Std().Item()
		moved := func(step float64) float64 {
			return must(must(m.With(ctx, Edit(name, Plus(direction.Mul(step))))).Measure(ctx, prompts, x)).Sum().Item()
		}
		require.InEpsilon(t, (moved(step)-moved(-step))/(2*step), all.Mul(direction).Sum().Item(), 0.02, name)
	}
	for i, prompt := range prompts {
		requireSameTraces(t, must(m.Gradients(ctx, prompt, pattern, x)), gradients[i], batchTolerance)
	}
}

func TestAttributionIsTheWayTimesTheGradient(t *testing.T) {
	each(t, floatTargets, func(t *testing.T, on target) {
		const pattern = "layer.1.attn_scores layer.1.attn_probs layer.1.attn_out"
		ctx, m, random := t.Context(), on.load(t, fixture("llama")), seeded("attribution")
		prompts, sources, x := randomPrompts(random, m, 5, 5), randomPrompts(random, m, 5, 5), LogProbability([]int{3})
		s := must(m.Attribute(ctx, prompts, sources, pattern, x, By("head", "position")))
		requireNear(t, must(m.Measure(ctx, prompts, x)), s.Base, batchTolerance, "Base")

		reference := must(m.With(ctx, Backend("cpu")))
		own, other := must(reference.TraceAll(ctx, prompts, pattern)), must(reference.TraceAll(ctx, sources, pattern))
		gradients := must(reference.GradientsAll(ctx, prompts, pattern, x))
		for i, name := range s.Names {
			finite := func(ts Traces) *tensor.Tensor { return must(ts.Stack(name)).Clamp(-1e6, 1e6) }
			want := finite(other).Sub(finite(own)).Mul(must(gradients.Stack(name))).Sum(3)
			if name == "layer.1.attn_out" {
				want = want.Transpose(1, 2)
			}
			requireNear(t, want, s.Effect.Select(1, i), gradientTolerance, name)
		}
	})
}

func TestIntegratedGradientsSumToThePatch(t *testing.T) {
	const pattern = "layer.*.attn_out layer.0.attn_probs"
	ctx, m, random := t.Context(), onCPU.load(t, fixture("llama")), seeded("integrated")
	prompts, sources, x := randomPrompts(random, m, 5, 8), randomPrompts(random, m, 5, 8), Loss()
	patched := must(m.PatchEach(ctx, prompts, sources, pattern, x))
	integrated := must(m.Attribute(ctx, prompts, sources, pattern, x, By("head"), Integrated(64)))
	requireNear(t, patched.Effect, integrated.Effect.Sum(2), 1e-3, "effects")
	requireNear(t, patched.Base, integrated.Base, batchTolerance, "Base")
	require.Greater(t, gap(t, patched.Effect, must(m.Attribute(ctx, prompts, sources, pattern, x)).Effect), 0.05)
}

func TestAPatchHasNoDerivative(t *testing.T) {
	ctx, base := t.Context(), onCPU.load(t, fixture("llama"))
	const name, x = "layer.0.layer_in", "layer.1.ffn_out"
	m := must(base.With(ctx, Patch(x, identity)))
	require.ErrorContains(t, errorOf(m.Gradients(ctx, text, name, Loss())), "the Patch of layer.1.ffn_out is a callback")
	require.NoError(t, errorOf(m.Gradients(ctx, text, x, Loss())), "it is not on the way back")

	frozen := must(base.With(ctx, Edit(x, From(must(base.Trace(ctx, text, x))))))
	want := must(frozen.Gradients(ctx, text, name, Loss()))
	requireSameTraces(t, want, must(m.Gradients(ctx, text, name, Loss(), HoldPatches())), 1e-6)
	require.Greater(t, gap(t, must(want.Get(name)), must(must(base.Gradients(ctx, text, name, Loss())).Get(name))), 0.01)
}

func TestCompareAndProfileGoBackward(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, fixture("llama"))
	require.NoError(t, must(Compare(ctx, m, m, text, Backward(Loss()))).Require())
	// The same values forwards, and twice the gradient backwards.
	doubled := func(_ *nn.Builder, x nn.Value) nn.Value { return x.Mul(2).Sub(x.Detach()) }
	wrong := must(m.With(ctx, Splice("layer.1.ffn_act", doubled, nil)))
	require.NoError(t, must(Compare(ctx, m, wrong, text)).Require())
	require.Equal(t, "layer.1.ffn_up", must(Compare(ctx, m, wrong, text, Backward(Loss()))).First)

	steps := must(m.Profile(ctx, text, Backward(Loss()))).Steps
	i := slices.IndexFunc(steps, func(step StepTime) bool { return step.Op == "back_down_proj" })
	require.Equal(t, []any{"through", float64(2 * 23 * m.Config.Width * m.Config.Inner)}, []any{steps[i].Kernel, steps[i].FLOPs})
}
