package engine

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/nn"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// nextTokens gives, from a text's logits, the log-probability of each of its tokens but the first.
func nextTokens(logits *tensor.Tensor, ids []int) *tensor.Tensor {
	all, values := logits.LogSoftmax(1), make([]float32, len(ids)-1)
	for i := range values {
		values[i] = all.At(i, ids[i+1])
	}
	return tensor.New(values, len(values))
}

func TestMetricsMatchTransformersLogits(t *testing.T) {
	each(t, everyTarget, func(t *testing.T, on target) {
		ctx, m, want := t.Context(), on.load(t, fixture("gemma2")), reference(fixture("gemma2"))
		ids, logits := ints(want["tokens"]), want["logits"]
		next, last := nextTokens(logits, ids), len(ids)-1
		pair := func(a, b float32) *tensor.Tensor { return tensor.New([]float32{a, b}, 2) }
		prompts := [][]int{ids, ids[:6]}
		measure := func(want *tensor.Tensor, x Metric) {
			requireNear(t, want, must(m.Measure(ctx, prompts, x)), on.tolerance, x.metric.Kind)
		}

		requireNear(t, next, must(m.LogProbs(ctx, ids)), on.tolerance, "LogProbs")
		require.InEpsilon(t, math.Exp(-next.Mean().Item()), must(m.Perplexity(ctx, ids)), on.tolerance)
		scores := must(m.Score(ctx, ids[:4], [][]int{ids[4:9], ids[4:5]}))
		requireNear(t, pair(next.Slice(0, 3, 8).Sum().At(), next.At(3)), scores, on.tolerance, "Score")

		measure(pair(-next.Mean().At(), -next.Slice(0, 0, 5).Mean().At()), Loss())
		measure(pair(next.At(2), next.At(4)), LogProbability([]int{ids[3], ids[5]}).At(2, -2))
		measure(pair(logits.At(last, 3)-logits.At(last, 9), logits.At(5, 4)-logits.At(5, 9)), LogitDifference([]int{3, 4}, []int{9}))

		divergence := func(p, q *tensor.Tensor) float32 {
			return p.Softmax(0).Mul(p.LogSoftmax(0).Sub(q.LogSoftmax(0))).Sum().At()
		}
		first := logits.Select(0, 0)
		measure(pair(divergence(first, logits.Select(0, last)), divergence(first, logits.Select(0, 5))), KL(first))
	})
}

func TestKLFromAModelEqualsKLFromItsLogits(t *testing.T) {
	ctx, base := t.Context(), onCPU.load(t, fixture("gemma2"))
	prompts := randomPrompts(seeded("kl"), base, 4, 9, 6)
	m := must(base.With(ctx, Edit("layer.0.ffn_out", Zero())))
	for _, option := range []Option{Quiet(), Quantize("q8_0"), Add("logits", tensor.Noise(1, m.Config.Vocabulary))} {
		other := must(base.With(ctx, option))
		want := must(m.Measure(ctx, prompts, KL(must(other.LogitsAll(ctx, prompts))).At(2)))
		require.Positive(t, want.Min().Item())
		requireNear(t, want, must(m.Measure(ctx, prompts, KL(other).At(2))), batchTolerance, option.name)
		lasts := must(other.TraceAll(ctx, prompts, "logits", Positions(2)))
		requireNear(t, want, must(m.Measure(ctx, prompts, KL(lasts).At(2))), batchTolerance, option.name)
		require.ErrorContains(t, errorOf(m.Measure(ctx, prompts, KL(lasts))), "no logits at position 3")
	}
}

func TestKLsReferenceHasToLineUp(t *testing.T) {
	ctx, base := t.Context(), onCPU.load(t, fixture("llama"))
	m, prompts := must(base.With(ctx, Edit("layer.0.ffn_out", Zero()))), [][]int{{1, 2}, {3, 4}}
	measure := func(x Metric) (*tensor.Tensor, error) { return m.Measure(ctx, prompts, x) }
	whole, lasts := must(base.TraceAll(ctx, prompts, "logits")), must(base.LogitsAll(ctx, prompts, Positions(-1)))
	longer := must(base.TraceAll(ctx, [][]int{{1, 2, 5}, {3, 4, 5}}, "logits"))
	stack := must(whole.Stack("logits"))
	first, rows := stack.Select(0, 0), stack.Select(1, -1)

	want := must(measure(KL(base)))
	for _, x := range []Metric{
		KL(lasts), KL(stack), KL(rows.Unsqueeze(1)), KL(stack.Softmax(-1).Log()), KL(longer).At(1),
	} {
		requireNear(t, want, must(measure(x)), batchTolerance, x)
	}
	requireNear(t, must(measure(KL(whole[0]).At(0))), must(measure(KL(first.Unsqueeze(0)).At(0))), 0, "one for all")
	requireNear(t, want.Slice(0, 0, 1), must(m.Measure(ctx, prompts[:1], KL(first))), batchTolerance, "one prompt")
	for want, x := range map[string]Metric{
		"taken for the last position":          KL(lasts).At(0),
		"is of 3 tokens, but the prompt has 2": KL(longer),
		"holds probabilities":                  KL(stack.Softmax(-1)),
		"could be prompts or positions":        KL(first),
		"largest logit is NaN":                 KL(stack.Mul(math.NaN())),
		"has shape [3 ":                        KL(must(longer.Stack("logits"))),
	} {
		require.ErrorContains(t, errorOf(measure(x)), want)
	}
}

// watched is a device that notes the widest row which any of its programs brings to the host.
type watched struct {
	backend.Device
	widest *int
}

func (w watched) Compile(ctx context.Context, program *graph.Program) (backend.Plan, error) {
	for n := range program.Kept {
		*w.widest = max(*w.widest, n.Width(1))
	}
	return w.Device.Compile(ctx, program)
}

func TestNoVocabularyOfLogitsReachesTheHost(t *testing.T) {
	ctx, m, widest := t.Context(), onCPU.load(t, fixture("llama")), 0
	m.model.Runner.Device, m.model.Runner.Group = watched{m.model.Runner.Device, &widest}, "watched"
	prompts := [][]int{{1, 2, 3}, {4, 5}}
	must(m.LogProbs(ctx, slices.Repeat([]int{3}, 600)))
	must(m.Perplexity(ctx, text))
	must(m.Score(ctx, prompts[0], prompts))
	must(m.Measure(ctx, prompts, Loss()))
	require.Equal(t, 1, widest)
	must(m.Measure(ctx, prompts, KL(m)))
	must(m.GenerateAll(ctx, prompts, MaxTokens(2), TopK(5), KeepLogProbs()))
	require.Less(t, widest, m.Config.Vocabulary/2)
}

func TestPerplexityRunsInWindows(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, fixture("llama"), ContextLength(8))
	ids := randomPrompts(seeded("windows"), m, 15)[0]
	sum := func(start, from, end int) float64 {
		return nextTokens(must(m.Logits(ctx, ids[start:end])), ids[start:end]).Slice(0, from-start-1, end-start-1).Sum().Item()
	}
	require.InEpsilon(t, math.Exp(-(sum(0, 1, 8)+sum(4, 8, 12)+sum(8, 12, 15))/14), must(m.Perplexity(ctx, ids)), 1e-5)
}

func TestScoreCountsBackFromThePromptsEnd(t *testing.T) {
	ctx, base := t.Context(), onCPU.load(t, fixture("llama"), ContextLength(700))
	steer := Plus(tensor.Noise(1, base.Config.Width))
	for _, ids := range randomPrompts(seeded("choices"), base, 4, 600) {
		score := func(position int) *tensor.Tensor {
			m := must(base.With(ctx, Edit("layer.0.layer_out", steer, Positions(position))))
			return must(m.Score(ctx, ids, [][]int{{7}, {8, 9}}))
		}
		requireNear(t, score(len(ids)-1), score(-1), 0, "scores")
		require.Greater(t, gap(t, must(base.Score(ctx, ids, [][]int{{7}, {8, 9}})), score(-1)), 1e-3)
	}
}

func TestScoreEncodesPromptAndChoiceTogether(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, download(t, smolLM2))
	const prompt = "The capital of France is"
	ids, paris := must(m.Encode(prompt)), must(m.Token(" Paris"))
	want := must(m.Logits(ctx, ids, Positions(-1))).LogSoftmax(1).At(0, paris)
	for _, scores := range slices.Concat(
		[]*tensor.Tensor{must(m.Score(ctx, ids, [][]int{{paris}}))},
		must(m.ScoreAll(ctx, []string{prompt, prompt + " "}, [][]string{{" Paris", " Rome, Italy"}, {"Paris"}})),
	) {
		require.InEpsilon(t, want, scores.At(0), 1e-3)
	}
	for want, err := range map[string]error{
		`choice 1: the token " Paris" lies across`: errorOf(m.Score(ctx, prompt+" Par", []string{" x", "is"})),
		"the prompt is empty":                      errorOf(m.Score(ctx, "", []string{"A"})), // no start token is made up
		"the choice is empty":                      errorOf(m.Score(ctx, prompt+" ", []string{""})),
		"has 1 list, but the call has 2 prompts":   errorOf(m.ScoreAll(ctx, []string{"a", "b"}, [][]string{{" c"}})),
		"not string":                               errorOf(m.Score(ctx, prompt, " Paris")),
	} {
		require.ErrorContains(t, err, want)
	}
}

func TestAMetricThatDoesNotFitIsRefused(t *testing.T) {
	m, prompts := onCPU.load(t, fixture("llama")), [][]int{{1, 2, 3}, {4}, {5, 6}}
	for want, x := range map[string]Metric{
		"has 2 ids, but the call has 3 prompts":        LogitDifference([]int{1, 2}, []int{3}),
		"several tokens, use Score":                    Logit([]int{1, 2}),
		"At also takes":                                Logit([]int{1}).At(2),
		"has 0 ids":                                    LogProbability(nil),
		"out of range":                                 Logit([]int{1 << 30}),
		"prompt 1: the metric: there is no position 1": Logit([]int{1}).At(1),
		"prompt 1: the metric: it has one token":       Loss(),
		"Loss is a mean":                               Loss().At(0),
		"the Metric is empty":                          {},
		"not <nil>":                                    KL(nil),
		"has shape [7]":                                KL(tensor.Full(0, 7)),
	} {
		require.ErrorContains(t, errorOf(m.Measure(t.Context(), prompts, x)), want)
	}
}

func TestLogitPartsSumToTheLogit(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		for _, family := range someFamilies(t, on, "gpt2") {
			ctx, base := t.Context(), on.load(t, fixture(family))
			if !base.model.Generates() {
				continue
			}
			prompts, x := randomPrompts(seeded(family), base, 5, 9), LogitDifference([]int{3, 4}, []int{9}).At(-2)
			steered := must(base.With(ctx, Add("layer.0.layer_out final_norm", tensor.Noise(1, base.Config.Width))))
			for _, m := range []*Model{base, steered} {
				parts := must(m.LogitParts(ctx, prompts, x))
				requireNear(t, must(m.Measure(ctx, prompts, x)), parts.Total, on.tolerance, family)
				require.Less(t, parts.Values.Sum(1).Sub(parts.Total).Abs().Max().Item(), 1e-4*parts.Values.Abs().Max().Item(), family)
				require.Equal(t, m == steered, slices.Contains(parts.Names, "layer.0.layer_out"), family)
			}
		}
	})
}

func TestAModuleHasThePartsOfAnEqualPatch(t *testing.T) {
	ctx, base := t.Context(), onCPU.load(t, fixture("llama"))
	prompts, x := randomPrompts(seeded("spliced parts"), base, 5, 9), Logit([]int{7})
	for _, name := range []string{"layer.0.layer_out", "layer.1.o_proj", "final_norm", "logits"} {
		w := saeWeights(1, base.model.Graph.Node(name).Last(), 20)
		patch := func(x *tensor.Tensor, _ Site) *tensor.Tensor {
			return encode(w, x).MatMul(w["W_dec"]).Add(w["b_dec"])
		}
		want := must(must(base.With(ctx, Patch(name, patch))).LogitParts(ctx, prompts, x))
		got := must(must(base.With(ctx, Splice(name, sae, w))).LogitParts(ctx, prompts, x))
		require.Equal(t, want.Names, got.Names)
		requireNear(t, want.Values, got.Values, 1e-4, name)
		requireNear(t, got.Total, got.Values.Sum(1), 1e-4, name)
	}
}

func TestWhatAFamilyDoesToItsLogitsIsAPartOrRefused(t *testing.T) {
	ctx, prompts, x := t.Context(), []string{text}, Logit([]int{7})
	split := func(change func(logits nn.Value) nn.Value) (*Parts, error) {
		family := func(b *nn.Builder) nn.Value { return change(newPort().family(b)) }
		return onCPU.load(t, fixture("gpt_neox"), Family(family)).LogitParts(ctx, prompts, x)
	}
	plain := must(split(func(logits nn.Value) nn.Value { return logits }))
	biased := must(split(func(logits nn.Value) nn.Value { return logits.Add(tensor.Range(67)).Mul(2) }))
	require.Equal(t, append(plain.Names, "logits"), biased.Names)
	requireNear(t, tensor.Concat(1, plain.Values, tensor.Full(7, 1, 1)).Mul(2), biased.Values, 1e-6, "parts")
	require.ErrorContains(t, errorOf(split(nn.Value.LogSoftmax)), "the logits are no sum of parts")
}

func TestAHeadsPartIsItsWriteAtTheStreamsScale(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, fixture("gpt2"))
	ids := must(m.Encode(text))
	trace := must(m.Trace(ctx, ids, "layer.1.head_out pre_final_norm", Positions(-1)))
	stream, write := must(trace.Get("pre_final_norm")).Select(0, 0), must(trace.Get("layer.1.head_out")).Select(0, 0).Select(0, 2)
	scale := stream.Sub(stream.Mean()).Pow(2).Mean().Add(1e-5).Pow(0.5)
	want := write.Sub(write.Mean()).Div(scale).Mul(must(m.Weight("ln_f.weight"))).Mul(must(m.Weight("wte.weight")).Select(0, 7)).Sum()

	parts := must(m.LogitParts(ctx, [][]int{ids}, Logit([]int{7})))
	require.InEpsilon(t, want.Item(), parts.Heads.At(0, 1, 2), 1e-3)
	require.Equal(t, parts.Heads.At(0, 1, 2), parts.Values.At(0, slices.Index(parts.Names, "layer.1.head.2")))
	require.ErrorContains(t, errorOf(m.LogitParts(ctx, [][]int{ids}, Loss())), "only Logit and LogitDifference")
}

func TestTopExamplesAreEachUnitsPeaks(t *testing.T) {
	each(t, floatTargets, func(t *testing.T, on target) {
		const name, k = "layer.1.attn_out", 3
		ctx, m := t.Context(), on.load(t, fixture("llama"))
		cramp(m, 32, 0)
		corpus := randomPrompts(seeded("corpus"), m, 9, 1, 520, 14, 20, 6)
		traces, top := must(m.TraceAll(ctx, corpus, name)), must(m.TopExamples(ctx, slices.Values(corpus), name, k))
		require.Len(t, top, m.Config.Heads*m.Config.HeadSize)
		for unit, examples := range top {
			along := func(prompt int) *tensor.Tensor {
				return must(traces[prompt].Get(name)).Reshape(-1, len(top)).Select(1, unit)
			}
			peaks := convert(runner.Span(0, len(corpus)), func(prompt int) float64 { return along(prompt).Max().Item() })
			slices.Sort(peaks)
			require.Len(t, examples, k)
			for rank, e := range examples {
				require.InDelta(t, peaks[len(peaks)-1-rank], e.Value, 1e-4)
				require.InDelta(t, along(e.Prompt).At(e.Position), e.Value, 1e-4)
				require.Equal(t, traces[e.Prompt].Pieces, e.Pieces)
			}
		}
	})
}

func TestTopExamplesKeepToPositions(t *testing.T) {
	const name = "layer.0.ffn_out"
	ctx, m := t.Context(), onCPU.load(t, fixture("llama"))
	corpus, positions := [][]int{{1, 2, 3, 4}, {5, 6, 7}}, Positions(1, -2)
	traces := must(m.TraceAll(ctx, corpus, name))
	for unit, examples := range must(m.TopExamples(ctx, slices.Values(corpus), name, 2, positions)) {
		for _, e := range examples {
			values := must(traces[e.Prompt].Get(name)).Select(1, unit)
			require.InDelta(t, max(values.At(1), values.At(-2)), e.Value, 1e-4)
			require.InDelta(t, values.At(e.Position), e.Value, 1e-4)
		}
	}
	require.ErrorContains(t, errorOf(m.TopExamples(ctx, corpus, name, 1, Positions(3))), "prompt 1: there is no")
}
