package engine

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/nn"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

func sae(b *nn.Builder, x nn.Value) nn.Value {
	features := x.Sub(b.Weight("b_dec")).MatMul(b.Weight("W_enc")).Add(b.Weight("b_enc")).ReLU().As("features")
	return features.MatMul(b.Weight("W_dec")).Add(b.Weight("b_dec"))
}

func saeWeights(seed, width, features int) nn.Weights {
	return nn.Weights{
		"W_enc": tensor.Noise(seed, width, features).Mul(0.2), "b_enc": tensor.Noise(seed+1, features),
		"W_dec": tensor.Noise(seed+2, features, width).Mul(0.1), "b_dec": tensor.Noise(seed+3, width),
	}
}

func encode(w nn.Weights, x *tensor.Tensor) *tensor.Tensor {
	return x.Sub(w["b_dec"]).MatMul(w["W_enc"]).Add(w["b_enc"]).ReLU()
}

func TestEachOpOfAModuleMatchesTheTensors(t *testing.T) {
	x, w, wide := tensor.Noise(1, 5, 3, 4), tensor.Noise(2, 4, 6), tensor.Noise(3, 2, 5001)
	type value = nn.Value
	kept := func(x *tensor.Tensor) *tensor.Tensor { return x.Unsqueeze(-1) }
	centred := x.Sub(kept(x.Mean(-1)))
	_, top := wide.TopK(7)
	cases := map[string]struct {
		module   nn.Module
		x, wants *tensor.Tensor
	}{
		"arithmetic": {func(b *nn.Builder, x value) value {
			return b.Where(x.Greater(0), x.Abs().Sqrt().Div(2), x.Square().Add(1).Log().Maximum(0.3)).Sub(x.Less(1)).Mul(x.Exp())
		}, x, tensor.Where(x.Greater(0), x.Abs().Sqrt().Div(2), x.Pow(2).Add(1).Log().Clamp(0.3, 99)).Sub(x.Less(1)).Mul(x.Exp())},
		"activations": {func(_ *nn.Builder, x value) value { return x.GELU().Add(x.SiLU()).Add(x.Sigmoid().Mul(x.Tanh())) },
			x, x.GELU().Add(x.SiLU()).Add(x.Sigmoid().Mul(x.Tanh()))},
		"axes": {func(_ *nn.Builder, x value) value {
			return x.Softmax().Concat(x.LogSoftmax().Slice(1, 3)).Concat(x.Max()).Concat(x.Mean()).Concat(x.LayerNorm(0)).T().Reshape(-1)
		}, x, tensor.Concat(2, x.Softmax(2), x.LogSoftmax(2).Slice(2, 1, 3), kept(x.Max(2)), kept(x.Mean(2)),
			centred.Div(kept(centred.Pow(2).Mean(2).Sqrt()))).Transpose(1, 2).Reshape(5, -1)},
		"products": {func(b *nn.Builder, x value) value {
			return x.MatMul(w).MatMul(b.Constant(w).T()).MatMul(x.T()).MatMul(tensor.Range(3))
		}, x, x.MatMul(w).MatMul(w.Transpose(0, 1)).MatMul(x.Transpose(1, 2)).MatMul(tensor.Range(3))},
		"vectors": {func(b *nn.Builder, x value) value {
			last := x.Gather(-1).Reshape(-1)
			return x.MatMul(last).Concat(b.Constant(w.Transpose(0, 1)).MatMul(last).Slice(-3, -1)).Concat(last.MatMul(last))
		}, x, tensor.Concat(1, tensor.Einsum("thd,td->th", x, x.Select(1, 2)), x.Select(1, 2).MatMul(w).Slice(1, 3, 5),
			kept(x.Select(1, 2).Pow(2).Sum(1)))},
		"top k": {func(_ *nn.Builder, x value) value { return x.TopK(7) }, wide, tensor.FromInts(top, 2, 7)},
	}
	each(t, floatTargets, func(t *testing.T, on target) {
		for name, c := range cases {
			requireNear(t, c.wants, must(Apply(t.Context(), c.module, nil, c.x, on.options()...)), 1e-5, name)
		}
		w := saeWeights(1, 4, 9)
		row := x.Select(0, 0).Select(0, 0)
		got := must(Apply(t.Context(), sae, w, row, append(on.options(), Keep("features"))...))
		requireNear(t, encode(w, row.Unsqueeze(0)).Select(0, 0), got, 1e-5, "one row")
	})
}

func TestASplicedModuleEqualsAPatch(t *testing.T) {
	each(t, floatTargets, func(t *testing.T, on target) {
		const name = "layer.1.layer_in"
		ctx, base := t.Context(), on.load(t, fixture("llama"))
		w, before := saeWeights(1, base.Config.Width, 50), Edit(name, Plus(tensor.Noise(9, base.Config.Width)))
		spliced := must(base.With(ctx, before, Splice(name, sae, w), Edit(name+".features", Zero(), Positions(1)), before))
		patched := must(base.With(ctx, before, Patch(name, func(x *tensor.Tensor, at Site) *tensor.Tensor {
			features := encode(w, x)
			if row, ok := at.Row(1); ok {
				features = features.Put(0, row, 0)
			}
			return features.MatMul(w["W_dec"]).Add(w["b_dec"])
		}), before))
		require.Subset(t, spliced.Names(), []string{name, name + ".input", name + ".features"})

		prompts, options := randomPrompts(seeded("splice"), base, 4, 9), []Option{MaxTokens(3), Temperature(0), EndTokens(), Keep("logits " + name)}
		want, got := must(patched.GenerateAll(ctx, prompts, options...)), must(spliced.GenerateAll(ctx, prompts, options...))
		for i := range prompts {
			requireSameTraces(t, want[i].Trace, got[i].Trace, batchTolerance)
		}
		require.Equal(t, want[0].Tokens, must(spliced.Generate(ctx, prompts[0], options[:3]...)).Tokens)
	})
}

func TestAModuleGoesInAtAnyName(t *testing.T) {
	ctx, base := t.Context(), onCPU.load(t, fixture("gemma4"))
	halve := func(_ *nn.Builder, x nn.Value) nn.Value { return x.Mul(0.5) }
	for _, name := range append(base.Names(), "layer.0.q_in") {
		want := must(base.With(ctx, Patch(name, func(x *tensor.Tensor, _ Site) *tensor.Tensor { return x.Mul(0.25) })))
		got := must(base.With(ctx, Splice(name, halve, nil), Splice(name, halve, nil)))
		requireNear(t, must(want.Logits(ctx, text)), must(got.Logits(ctx, text)), 1e-5, name)
	}
}

func TestAModuleSeesOnlyItsOwnKeys(t *testing.T) {
	each(t, []target{onCPU, onExact}, func(t *testing.T, on target) {
		ctx, base := t.Context(), on.load(t, fixture("mistral")) // whose window is 5
		prompts := randomPrompts(seeded("keys"), base, 7, 3)
		sharpen := func(_ *nn.Builder, x nn.Value) nn.Value {
			return x.Mul(3).Softmax().Add(x.Add(1).Sum().Div(x.Sub(2).Max()))
		}
		m := must(base.With(ctx, Splice("layer.0.attn_probs", sharpen, nil)))
		traces := must(m.TraceAll(ctx, prompts, "layer.0.attn_probs layer.0.attn_probs.input"))
		last := func(name string) *tensor.Tensor { return must(traces[0].Get(name)).Select(1, -1) } // [heads, keys]
		seen := last("layer.0.attn_probs.input").Slice(1, 2, 7)
		want := seen.Mul(3).Softmax(1).Add(seen.Add(1).Sum(1).Div(seen.Sub(2).Max(1)).Unsqueeze(1))
		requireNear(t, tensor.Concat(1, tensor.Full(0, 6, 2), want), last("layer.0.attn_probs"), 1e-5, "shares")
		requireNear(t, must(m.Logits(ctx, prompts[1])), must(m.LogitsAll(ctx, prompts))[1], batchTolerance, "in a batch")
		if on != onCPU {
			return
		}
		gradient := must(must(base.Gradients(ctx, prompts[0], "layer.0.attn_probs", Logit([]int{3}))).Get("layer.0.attn_probs"))
		require.Zero(t, gradient.Select(1, -1).Slice(1, 0, 2).Abs().Max().Item())
		require.Positive(t, gradient.Select(1, -1).Slice(1, 2, 7).Abs().Min().Item())

		heat := func(b *nn.Builder, x nn.Value) nn.Value { return x.Mul(b.Weight("g")) }
		losses := must(base.TrainSplice(ctx, prompts, "layer.0.attn_scores", heat, nn.Weights{"g": tensor.Full(0, 6, 1)}, Loss(), Steps(2))).Losses
		require.Less(t, losses.At(1), losses.At(0))
	})
}

func TestAModuleCanAttend(t *testing.T) {
	ctx, base := t.Context(), onCPU.load(t, fixture("qwen2"), Config("rope_theta", 500), Config("rope_scaling", nil))
	c, rotation := base.Config, nn.NewRotation(500, base.Config.HeadSize)
	// The model's own attention again, from its own weights.
	attention := func(b *nn.Builder, x nn.Value) nn.Value {
		project := func(name string) nn.Value {
			return x.MatMul(b.Weight(name+".weight").T()).Add(b.Weight(name+".bias")).Reshape(-1, c.HeadSize)
		}
		heads := b.Attention(project("q_proj").RoPE(rotation), project("k_proj").RoPE(rotation), project("v_proj"), nn.Attention{}).As("heads")
		return x.Add(heads.Reshape(-1).Sum().Mul(0))
	}
	weights := nn.Weights{}
	for _, name := range []string{"q_proj.weight", "q_proj.bias", "k_proj.weight", "k_proj.bias", "v_proj.weight", "v_proj.bias"} {
		weights[name] = must(base.Weight("layers.0.self_attn." + name))
	}
	m := must(base.With(ctx, Splice("layer.0.post_input_norm", attention, weights)))
	trace := must(m.Generate(ctx, text, MaxTokens(3), EndTokens(), Keep("layer.0.*heads layer.0.attn_out layer.0.*attn_probs"))).Trace
	requireNear(t, must(trace.Get("layer.0.attn_out")), must(trace.Get("layer.0.post_input_norm.heads")), 1e-5, "heads")
	requireNear(t, must(trace.Get("layer.0.attn_probs")), must(trace.Get("layer.0.post_input_norm.attn_probs")), 1e-5, "shares")
}

func TestAModuleKnowsPositions(t *testing.T) {
	const name = "layer.0.ffn_out"
	ctx, base, options := t.Context(), onCPU.load(t, fixture("llama")), []Option{MaxTokens(3), EndTokens(), Temperature(0), Keep(name)}
	vector := tensor.Noise(1, base.Config.Width)
	steer := func(b *nn.Builder, x nn.Value) nn.Value { return x.Add(b.At(-1).Add(b.At(2)).Mul(vector)) }
	m := must(base.With(ctx, Splice(name, steer, nil)))
	want := must(must(base.With(ctx, Edit(name, Plus(vector), Positions(-1, 2)))).Generate(ctx, text, options...))
	requireSameTraces(t, want.Trace, must(m.Generate(ctx, text, options...)).Trace, 1e-6)
	require.ErrorContains(t, errorOf(m.Logits(ctx, []int{1, 2})), "there is no position 2")
}

func TestALensPastAModuleThatNeedsPositionsIsRefused(t *testing.T) {
	last := func(b *nn.Builder, x nn.Value) nn.Value { return x.Mul(b.At(-1)) }
	m := onCPU.load(t, fixture("llama"), Splice("final_norm", last, nil))
	require.ErrorContains(t, errorOf(m.Lens(t.Context(), text)), "a module after it uses At")
}

func TestAModuleIsCalledOnceForEachPlace(t *testing.T) {
	ctx, m, calls := t.Context(), onCPU.load(t, fixture("llama")), 0
	counted := func(_ *nn.Builder, x nn.Value) nn.Value { calls++; return x }
	v := must(must(m.With(ctx, Splice("layer.0.o_proj", counted, nil))).With(ctx, Quantize("q8_0")))
	must(v.Generate(ctx, text, MaxTokens(2)))
	must(v.Gradients(ctx, text, "embed_out layer.0.q_in", Loss()))
	require.Equal(t, 1, calls)
}

// kernelsOf lists all that the backend makes a model's pipelines of, and by which it finds those that it has compiled.
func kernelsOf(t *testing.T, m *Model) (kernels []string) {
	for phase, rows := range map[Phase]int{PrefillPhase: 23, DecodePhase: 1} {
		require.NoError(t, m.model.WithPlan(t.Context(), m.model.Plain(phase), func(plan backend.Plan) {
			for i, step := range plan.Steps(rows, 1) {
				source, shapes := webgpu.StepKernel(plan, rows, i).Source, webgpu.StepContract(plan, rows, i)
				kernels = append(kernels, fmt.Sprint(source, shapes, step.Constants))
			}
		}))
	}
	slices.Sort(kernels)
	return kernels
}

func TestAModuleThatIsSplicedInAgainNeedsNoNewKernel(t *testing.T) {
	each(t, []target{onFast}, func(t *testing.T, on target) {
		ctx, base := t.Context(), on.load(t, fixture("llama"))
		runCell := func(seed, features int) *Model {
			w := saeWeights(seed, base.Config.Width, features)
			w["gain"] = tensor.Full(float64(seed), 1) // one value, which a kernel could have taken into its text
			anew := func(b *nn.Builder, x nn.Value) nn.Value { return sae(b, x).Mul(b.Weight("gain")) }
			return must(base.With(ctx, Splice("layer.1.layer_in", anew, w)))
		}
		first, retrained := runCell(2, 50), runCell(3, 50)
		want := kernelsOf(t, first)
		require.Equal(t, want, kernelsOf(t, runCell(2, 50)), "the same cell")
		require.Equal(t, want, kernelsOf(t, retrained), "other weights")
		require.Greater(t, gap(t, must(first.Logits(ctx, text)), must(retrained.Logits(ctx, text))), 0.1)
		require.NotEqual(t, want, kernelsOf(t, runCell(2, 40)), "other shapes")
	})
}

func TestAWrongModuleIsRefused(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, fixture("llama"))
	type value = nn.Value
	var escaped value
	must(Apply(ctx, func(_ *nn.Builder, x value) value { escaped = x; return x }, nil, tensor.Range(3)))
	weights := nn.Weights{"w": tensor.Full(0, 5, 2)}
	for want, module := range map[string]nn.Module{
		"Add: the shapes [3] and [5 2] do not broadcast":          func(b *nn.Builder, x value) value { return x.Add(b.Weight("w")) },
		"MatMul: the shape [3] cannot be multiplied by the shape": func(b *nn.Builder, x value) value { return x.MatMul(b.Weight("w")) },
		`no weight "W"; the module was given ["w"]`:               func(b *nn.Builder, _ value) value { return b.Weight("W") },
		"never reads the weights w":                               func(_ *nn.Builder, x value) value { return x },
		"Reshape: the shape [3] cannot become [2 -1]":             func(_ *nn.Builder, x value) value { return x.Reshape(2, -1) },
		"Slice: ":                               func(_ *nn.Builder, x value) value { return x.Slice(2, 9) },
		"Mul takes a Value, a tensor or a":      func(_ *nn.Builder, x value) value { return x.Mul("2") },
		`two tensors are named "a"`:             func(_ *nn.Builder, x value) value { return x.As("a").As("a") },
		"belongs to another call":               func(_ *nn.Builder, x value) value { return x.Add(escaped) },
		"only inside the module's function":     func(*nn.Builder, value) value { return value{}.ReLU() },
		"returns a Value that it did not make":  func(*nn.Builder, value) value { return value{} },
		"At needs a module that is spliced in ": func(b *nn.Builder, _ value) value { return b.At(0) },
		"Gather: 3 is no index among 3 entries": func(_ *nn.Builder, x value) value { return x.Gather(3) },
		"Mul gives the shape [30000 30000] for each row": func(_ *nn.Builder, x value) value {
			long := x.Gather(tensor.Full(0, 30000))
			return long.Reshape(-1, 1).Mul(long)
		},
		"the module is nil": nil,
	} {
		require.ErrorContains(t, errorOf(Apply(ctx, module, weights, tensor.Range(3))), want)
	}
	narrow := func(_ *nn.Builder, x value) value { return x.Slice(0, 2) }
	require.ErrorContains(t, errorOf(m.With(ctx, Splice("embed_out", narrow, nil))), "at embed_out: the module returns rows of [2] for rows of")
	require.ErrorContains(t, errorOf(m.Measure(ctx, []string{text}, MetricOf("embed_out", narrow, nil))), "this one returns [2]")
}

func TestAModuleIsAMetric(t *testing.T) {
	const name = "layer.0.layer_out"
	ctx, m := t.Context(), onCPU.load(t, fixture("llama"))
	prompts, direction := randomPrompts(seeded("probe"), m, 4, 7), tensor.Noise(1, m.Config.Width)
	x := MetricOf(name, func(b *nn.Builder, x nn.Value) nn.Value { return x.MatMul(b.Weight("w")) }, nn.Weights{"w": direction}).At(1)
	want := must(must(m.TraceAll(ctx, prompts, name, Positions(1))).Concat(name)).Mul(direction).Sum(1)
	requireNear(t, want, must(m.Measure(ctx, prompts, x)), 1e-5, "values")
	requireNear(t, want.Mul(-1), must(m.PatchEach(ctx, prompts, Zero(), name, x)).Effect.Select(1, 0), 1e-5, "effects")
	gradient := must(must(m.Gradients(ctx, prompts[0], name, x)).Get(name))
	requireNear(t, tensor.Full(0, 4, m.Config.Width).Put(0, 1, direction), gradient, 1e-6, "gradient")
	require.False(t, slices.Contains(m.Names(), "metric"))
}
