package engine

import (
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/tensor"
)

// atRow returns the patch that changes the row of one position, on the host.
func atRow(name string, position int, change func(row *tensor.Tensor, at Site) *tensor.Tensor) Option {
	return Patch(name, func(x *tensor.Tensor, at Site) *tensor.Tensor {
		row, ok := at.Row(position)
		if !ok {
			return x
		}
		return x.Put(0, row, change(x.Select(0, row), at))
	})
}

func TestEditsEqualPatches(t *testing.T) {
	each(t, floatTargets, func(t *testing.T, on target) {
		const heads, stream, probs = "layer.0.attn_out", "layer.1.layer_in", "layer.0.attn_probs"
		ctx, m, random := t.Context(), on.load(t, fixture("llama")), seeded("edits")
		prompts := randomPrompts(random, m, 4, 7, 5)
		paired := must(m.TraceAll(ctx, randomPrompts(random, m, 4, 7, 5), heads+" "+probs))
		others := must(m.TraceAll(ctx, randomPrompts(random, m, 9, 3, 5), heads+" "+stream))
		lasts := must(m.TraceAll(ctx, randomPrompts(random, m, 9, 3, 5), stream, Positions(-1)))
		vector := tensor.Noise(1, m.Config.Width)
		unit := vector.Div(vector.Norm())
		of := func(ts Traces, name string, at Site) *tensor.Tensor { return must(ts[at.Prompt].Get(name)) }
		inPrefill := func(name string, change func(*tensor.Tensor, Site) *tensor.Tensor) Option {
			return Patch(name, func(x *tensor.Tensor, at Site) *tensor.Tensor {
				if at.Phase == DecodePhase {
					return x
				}
				return change(x, at)
			})
		}
		type row = *tensor.Tensor
		cases := map[string][2]Option{
			"a head from each source's end": {
				Edit(heads, From(others), Heads(1), Positions(-1)),
				atRow(heads, -1, func(x row, at Site) row { return x.Put(0, 1, of(others, heads, at).Select(0, -1).Select(0, 1)) }),
			},
			"a head's pattern": {
				Edit(probs, From(paired), Heads(-1)),
				inPrefill(probs, func(x row, at Site) row { return x.Put(0, -1, of(paired, probs, at).Select(0, -1)) }),
			},
			"a direction": {
				Edit(stream, ProjectOut(vector)),
				Patch(stream, func(x row, _ Site) row { return x.Sub(x.Mul(unit).Sum(1).Unsqueeze(1).Mul(unit)) }),
			},
		}
		more := map[string][2]Option{
			"whole sources": {Edit(heads, From(paired)), inPrefill(heads, func(_ row, at Site) row { return of(paired, heads, at) })},
			"rows in order": {
				Edit(stream, From(lasts), Positions(1)), atRow(stream, 1, func(_ row, at Site) row { return of(lasts, stream, at).Select(0, 0) }),
			},
			"a stack": {
				Edit(stream, From(must(lasts.Stack(stream))), Positions(-2)),
				atRow(stream, -2, func(_ row, at Site) row { return of(lasts, stream, at).Select(0, 0) }),
			},
			"a mean": {
				Edit(stream, From(must(lasts.Mean())), Positions(-1)),
				atRow(stream, -1, func(row, Site) row { return must(lasts.Concat(stream)).Mean(0) }),
			},
			"a generated token, or the prompt's": {
				Edit(stream, Plus(vector), Positions(5)), atRow(stream, 5, func(x row, _ Site) row { return x.Add(vector) }),
			},
			"each prompt's position": {
				Edit("logits", Zero(), PositionsEach([][]int{{3}, {6}, {4}})), atRow("logits", -1, func(x row, _ Site) row { return x.Mul(0) }),
			},
			"prefill": {
				Edit(stream, Plus(vector), InPhase(PrefillPhase)), inPrefill(stream, func(x row, _ Site) row { return x.Add(vector) }),
			},
			"scores, but not the unseen": {
				Edit("layer.0.attn_scores", Zero()),
				Patch("layer.0.attn_scores", func(x row, _ Site) row {
					return x.Map(func(score float64) float64 { return min(max(score, -1e38)+1e37, 0) * 1e9 })
				}),
			},
		}
		for name, c := range more {
			if on == onCPU || fullSize() {
				cases[name] = c
			}
		}
		options := []Option{MaxTokens(3), EndTokens(), Temperature(0), Keep("logits")}
		plain := must(m.GenerateAll(ctx, prompts, options...))
		for name, c := range cases {
			got := must(must(m.With(ctx, c[0])).GenerateAll(ctx, prompts, options...))
			for i, want := range must(must(m.With(ctx, c[1])).GenerateAll(ctx, prompts, options...)) {
				logits := must(want.Trace.Get("logits"))
				requireNear(t, logits, must(got[i].Trace.Get("logits")), batchTolerance, name)
				require.Greater(t, gap(t, logits, must(plain[i].Trace.Get("logits"))), 10*batchTolerance, name)
			}
		}
	})
}

func TestEditsApplyInOrderAndTracesSeeThem(t *testing.T) {
	m := onCPU.load(t, fixture("llama"))
	const name = "layer.0.ffn_out"
	ones := tensor.Full(1, m.Config.Width)
	double := Patch(name, func(x *tensor.Tensor, _ Site) *tensor.Tensor { return x.Mul(2) })
	for want, options := range map[float64][]Option{
		0: {Edit(name, Plus(ones)), Edit(name, Zero())},
		1: {Edit(name, Zero()), Edit(name, Plus(ones))},
		3: {Edit(name, From(ones)), double, Edit(name, Plus(ones))},
	} {
		x := must(must(must(m.With(t.Context(), options...)).Trace(t.Context(), text, name)).Get(name))
		requireNear(t, tensor.Full(want, x.Shape()...), x, 0, want)
	}
}

func TestANegativePositionCountsFromThePromptsEnd(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		const name = "layer.0.ffn_out"
		m := on.load(t, fixture("llama"), Edit(name, Zero(), Positions(-1)))
		g := must(m.Generate(t.Context(), slices.Repeat([]int{7}, 600), MaxTokens(3), EndTokens(), Keep(name)))
		norms := must(g.Trace.Get(name)).Norm(1).Floats()
		require.Equal(t, 599, slices.Index(norms, 0), "and not the end of the first batch")
		require.NotContains(t, norms[600:], float32(0), "nor any decode step")
		g = must(m.Generate(t.Context(), []int{7, 7}, MaxTokens(3), EndTokens(), Keep(name), Positions(-1)))
		require.Equal(t, []int{3}, must(g.Trace.Positions(name)), "but Keep's is the last that ran")
	})
}

func TestASteeredModelDecodesAsWithAdd(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m, options := on.load(t, fixture("llama")), varied()
		tokens := func(option Option) []int {
			return must(must(m.With(t.Context(), option)).Generate(t.Context(), text, options...)).Tokens
		}
		vector := tensor.Noise(2, m.Config.Width).Mul(100)
		require.Equal(t, tokens(Add("layer.0.layer_out", vector)), tokens(Edit("layer.0.layer_out", Plus(vector))))
		require.NotEqual(t, tokens(Quiet()), tokens(Edit("layer.0.layer_out", Plus(vector), Positions(25))))
		require.Equal(t, tokens(Quiet())[:3], tokens(Edit("layer.0.layer_out", Plus(vector), Positions(25)))[:3])
	})
}

func TestAnEditThatCouldGoWrongIsRefused(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, fixture("llama"))
	const name = "layer.0.layer_out"
	prompts := [][]int{{1, 2, 3}, {4, 5}}
	ts, last := must(m.TraceAll(ctx, prompts, name+" layer.0.attn_probs")), must(m.TraceAll(ctx, prompts, name, Positions(-1)))
	row := tensor.Full(1, m.Config.Width)
	var none *Trace
	for _, c := range []struct {
		edit    Option
		prompts [][]int
		want    string
	}{
		{Edit(name, From(nil)), nil, "the source is nil"},
		{Edit(name, From(none)), nil, "the source is nil"},
		{Edit(name, From(Traces{ts[0], nil})), nil, "trace 1 is nil"},
		{Edit(name, From((*tensor.Tensor)(nil))), nil, "the tensor is nil"},
		{Edit(name, From("a prompt")), nil, "not string"},
		{Edit(name, Change{}), nil, "the Change is empty"},
		{Edit("layer.*.layer_out", From(row)), nil, "one name only"},
		{Edit("layer.1.layer_out", From(ts)), nil, `source 0: "layer.1.layer_out" is not in`},
		{Edit(name, Plus(tensor.Full(1, 3))), nil, "shape [3] does not fit"},
		{Edit(name, ProjectOut(row.Mul(0))), nil, "a length of 0"},
		{Edit(name, Plus(row.Mul(math.NaN()))), nil, "is NaN"},
		{Edit(name, From(row.Mul(math.NaN()))), nil, "is NaN"},
		{Edit(name, Zero(), Heads(0), Heads(1)), nil, "Heads: it is given twice"},
		{Edit(name, Zero(), InPhase(PrefillPhase), InPhase(DecodePhase)), nil, "InPhase: it is given twice"},
		{Edit(name, Zero(), Layers(1)), nil, "no tensor in the layers [1]"},
		{Edit(name, Zero(), PositionsEach([][]int{{}, nil})), nil, "every list is empty"},
		{Edit(name, From(must(last.Concat(name))), Positions(0, 1)), prompts, "could be prompts or positions"},
		{Edit(name, Zero(), Heads(0)), nil, "no heads"},
		{Edit("layer.0.attn_out", Zero(), Heads(99)), nil, "there is no head 99"},
		{Edit("layer.0.attn_probs", Plus(row)), nil, "takes Zero, or From a trace"},
		{Edit(name, Zero(), Positions(-1), InPhase(DecodePhase)), nil, "no decode step"},
		{Edit(name, Zero(), MaxTokens(1)), nil, "MaxTokens does not apply to Edit"},
		{Edit(name, From(ts)), prompts[:1], "data for 2 prompts, but this call has 1"},
		{Edit(name, Zero(), PositionsEach([][]int{{0}, {0}, {0}})), prompts, "data for 3 prompts, but this call has 2"},
		{Edit(name, From(ts[0])), prompts, "prompt 1: the edit of " + name + ": it has 2 tokens, but its source has 3"},
		{Edit("layer.0.attn_probs", From(ts[0]), Positions(-1)), prompts, "their keys do not line up"},
		{Edit(name, From(last)), prompts, "its source has no row at position 0"},
		{Edit(name, From(last), Positions(0, 1)), prompts, "its source has no row at position 0"},
		{Edit(name, From(must(last.Concat(name))), Positions(-1)), prompts, "[prompts, positions, ...]"},
		{Edit(name, Zero(), Positions(2)), prompts, "prompt 1: the edit of " + name + ": there is no position 2"},
	} {
		v, err := m.With(ctx, c.edit)
		if c.prompts != nil {
			err = errorOf(must(v, err).LogitsAll(ctx, c.prompts))
		}
		require.ErrorContains(t, err, c.want)
	}
	require.ErrorContains(t, errorOf(must(m.With(ctx, Edit(name, From(ts)))).Logits(ctx, prompts[0])), "but this call has 1")
	require.ErrorContains(t, errorOf(must(m.With(ctx, Edit(name, Zero(), Positions(9)))).Logits(ctx, prompts[0])), "no position 9")
}

func TestAnEditReachesOnlyItsLayersAndPrompts(t *testing.T) {
	ctx, base, prompts := t.Context(), onCPU.load(t, fixture("llama")), [][]int{{1, 2}, {3, 4}}
	const first, last = "layer.0.ffn_out", "layer.1.ffn_out"
	edited := func(name string, options ...Option) *tensor.Tensor {
		return must(must(must(base.With(ctx, options...)).TraceAll(ctx, prompts, name)).Stack(name))
	}
	rows := tensor.Noise(1, 2, base.Config.Width)
	requireNear(t, rows, edited(last, Edit(last, From(rows.Unsqueeze(1)), Positions(0))).Select(1, 0), 0, "by prompt")
	requireNear(t, rows, edited(last, Edit(last, From(rows.Unsqueeze(0)))).Select(0, 1), 0, "by position")

	zero := Edit("layer.*.ffn_out", Zero(), Layers(-1))
	requireNear(t, edited(first), edited(first, zero), 0, "another layer")
	require.Zero(t, edited(last, zero).Abs().Max().Item())

	lists := PositionsEach([][]int{nil, {-1}})
	got := edited(last, Edit(last, From(rows.Unsqueeze(1)), lists))
	requireNear(t, edited(last).Select(0, 0), got.Select(0, 0), 0, "the prompt with no positions")
	requireNear(t, rows.Select(0, 1), got.Select(0, 1).Select(0, -1), 0, "the other")
	require.ErrorContains(t, errorOf(base.LogitsAll(ctx, prompts, lists)), "list 0 is empty")
}

func TestEachHeadsInputCanBeChangedAlone(t *testing.T) {
	each(t, floatTargets, func(t *testing.T, on target) {
		for _, family := range someFamilies(t, on, "gpt2") {
			ctx, m := t.Context(), on.load(t, fixture(family))
			require.NotContains(t, m.Names(), "layer.0.q_in")
			checkHeadInputs(t, m)
			require.NotContains(t, must(m.Trace(ctx, []int{9}, "layer.*_in")).Names(), "layer.0.q_in", "no star reaches it")
		}
	})
	for _, entry := range must(os.ReadDir("testdata/adapters")) {
		c := readPEFTCase(t, entry.Name())
		checkHeadInputs(t, onCPU.load(t, c.base, LoRA(c.folder), Quiet()))
	}
}

// checkHeadInputs gives one head of k another prompt's stream, which must give it that prompt's key, and change no other.
func checkHeadInputs(t *testing.T, m *Model) {
	ctx := t.Context()
	i := slices.IndexFunc(m.Names(), func(name string) bool { return strings.HasSuffix(name, ".k_proj") })
	layer := strings.TrimSuffix(m.Names()[i], "k_proj")
	prompts := randomPrompts(seeded("inputs"), m, 6, 6)
	ts := must(m.TraceAll(ctx, prompts, layer+"layer_in "+layer+"*_proj "+layer+"k_in"))
	own, other := ts[0], ts[1]
	requireNear(t, must(own.Get(layer+"layer_in")), must(own.Get(layer+"k_in")).Select(1, -1), 0, "k_in")

	v := must(m.With(ctx, Edit(layer+"k_in", From(other), Heads(-1)), Edit(layer+"q_in", Plus(tensor.Full(0, m.Config.Width)))))
	got := must(v.Trace(ctx, prompts[0], layer+"*_proj"))
	keys := must(own.Get(layer+"k_proj")).Put(1, -1, must(other.Get(layer+"k_proj")).Select(1, -1))
	requireNear(t, keys, must(got.Get(layer+"k_proj")), batchTolerance, m.Config.Source)
	requireNear(t, must(own.Get(layer+"q_proj")), must(got.Get(layer+"q_proj")), batchTolerance, m.Config.Source)
}

func TestAModelWithAnEditOfOnePhaseAgreesWithItsOwnTrace(t *testing.T) {
	ctx, base := t.Context(), onCPU.load(t, fixture("llama"))
	for reachesPrompt, limit := range map[bool]Option{true: Positions(-1), false: InPhase(DecodePhase)} {
		m := must(base.With(ctx, Edit("layer.0.layer_out", Zero(), limit)))
		own := must(m.Trace(ctx, []int{3, 1, 4, 1, 5, 9}, "*"))
		require.NoError(t, must(Compare(ctx, own, m, nil)).Require())
		require.Equal(t, reachesPrompt, must(Compare(ctx, own, base, nil)).Require() != nil)
	}
}

func TestANormThatHeadInputsGoRoundIsNeitherSweptNorDifferentiated(t *testing.T) {
	const norm, refusal = "layer.1.post_input_norm", "normed apart"
	ctx, m, x := t.Context(), onCPU.load(t, fixture("llama")), Logit([]int{3})
	prompts, sources := [][]int{{1, 2, 3, 4}}, [][]int{{9, 8, 7, 6}}
	v := must(m.With(ctx, Edit("layer.1.v_in", Plus(tensor.Full(0, m.Config.Width)))))
	for on, pattern := range map[*Model]string{m: norm + " layer.1.v_in", v: norm} {
		require.ErrorContains(t, errorOf(on.Attribute(ctx, prompts, sources, pattern, x)), refusal)
		require.ErrorContains(t, errorOf(on.PatchEach(ctx, prompts, sources, pattern, x)), refusal)
		require.ErrorContains(t, errorOf(on.Gradients(ctx, prompts[0], pattern, x)), refusal)
	}
	require.NoError(t, must(Compare(ctx, m, v, prompts[0], Backward(x))).Require())
}

func TestASourceWithEveryPositionGivesThoseThatAreEdited(t *testing.T) {
	const name = "layer.0.attn_out"
	ctx, m, random := t.Context(), onCPU.load(t, fixture("llama")), seeded("stacked")
	prompts, traces := randomPrompts(random, m, 6, 6), must(m.TraceAll(ctx, randomPrompts(random, m, 6, 6), name))
	loss := func(source any, positions ...int) (*tensor.Tensor, error) {
		return must(m.With(ctx, Edit(name, From(source), Positions(positions...)))).Measure(ctx, prompts, Loss())
	}
	stacked := must(traces.Stack(name))
	requireNear(t, must(loss(traces, -2, 3)), must(loss(stacked, -2, 3)), 0, "the loss")
	require.ErrorContains(t, errorOf(loss(stacked.Slice(1, 0, 5), -2, 3)), "the source has rows for 5")
}
