package engine

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// requireEffect holds a site's effects to those of a whole run with that one edit.
func requireEffect(t *testing.T, m *Model, prompts [][]int, x Metric, s *Sweep, effect *tensor.Tensor, edit Option, what string) {
	t.Helper()
	want := must(must(m.With(t.Context(), edit)).Measure(t.Context(), prompts, x))
	requireNear(t, want, effect.Add(s.Base), batchTolerance, what)
}

func TestASweepOfEveryNameEqualsItsEdits(t *testing.T) {
	each(t, floatTargets, func(t *testing.T, on target) {
		pattern := "*"
		if on != onCPU {
			pattern = "layer.1.layer_in layer.*.attn_probs"
		}
		for _, family := range someFamilies(t, on, "gemma4") {
			ctx, m, random := t.Context(), on.load(t, fixture(family)), seeded(family)
			if !m.model.Generates() {
				continue
			}
			halve := Patch("layer.0.ffn_out", func(x *tensor.Tensor, _ Site) *tensor.Tensor { return x.Mul(0.5) })
			m = must(m.With(ctx, halve, Edit("layer.1.layer_in", Plus(tensor.Noise(1, m.Config.Width)), Positions(-2))))
			prompts, sources := randomPrompts(random, m, 4, 11), randomPrompts(random, m, 4, 11)
			x, traces := LogProbability([]int{3, 4}), must(m.TraceAll(ctx, sources, pattern))
			s := must(m.PatchEach(ctx, prompts, sources, pattern, x))
			require.Equal(t, traces[0].Names(), s.Names)
			requireNear(t, must(m.Measure(ctx, prompts, x)), s.Base, batchTolerance, family)
			require.Greater(t, s.Effect.Abs().Max().Item(), 0.01)
			for i, name := range s.Names {
				requireEffect(t, m, prompts, x, s, s.Effect.Select(1, i), Edit(name, From(traces)), family+" "+name)
			}
		}
	})
}

func TestASweepGoesByHeadAndPosition(t *testing.T) {
	each(t, floatTargets, func(t *testing.T, on target) {
		ctx, m, random := t.Context(), on.load(t, fixture("gpt2")), seeded("sites")
		prompts, sources := randomPrompts(random, m, 5, 8), randomPrompts(random, m, 7, 4)
		pattern, x, positions, heads := "layer.0.attn_out layer.1.q_in", Loss(), []int{-2, 1}, []int{2, 0}
		traces := must(m.TraceAll(ctx, sources, pattern, Positions(positions...)))
		mean := must(traces.Mean())
		cases := [][2]any{{sources, From(traces)}, {mean, From(mean)}, {Zero(), Zero()}}
		if on != onCPU {
			cases = cases[:1]
		}
		for _, c := range cases {
			s := must(m.PatchEach(ctx, prompts, c[0], pattern, x, By("position", "head"), Positions(positions...), Heads(heads...)))
			require.Equal(t, []int{2, 2, 2, 2}, s.Effect.Shape())
			for i := range 8 {
				name, position, head := i/4, i/2%2, i%2
				edit := Edit(s.Names[name], c[1].(Change), Heads(heads[head]), Positions(positions[position]))
				requireEffect(t, m, prompts, x, s, s.Effect.Select(1, name).Select(1, position).Select(1, head), edit, fmt.Sprint(i))
			}
		}
	})
}

func TestASweepsSitesAreRowsThatStartAtTheirTensor(t *testing.T) {
	ctx, base := t.Context(), onCPU.load(t, fixture("llama"))
	calls := map[string]int{}
	m := must(base.With(ctx, Patch("layer.0.layer_out final_norm", func(x *tensor.Tensor, at Site) *tensor.Tensor {
		calls[at.Name]++
		return x
	})))
	batches := cramp(m, 512, 0)
	must(m.PatchEach(ctx, [][]int{{1, 2, 3}, {4, 5, 6}}, Zero(), "layer.1.attn_out", Loss(), By("head")))
	sites := 2 * m.Config.Heads
	require.Equal(t, map[string]int{"layer.0.layer_out": 2, "final_norm": 2 + sites}, calls)
	require.Equal(t, []int{6, 3 * sites}, convert(*batches, func(b *backend.Batch) int { return len(b.Rows) }))
}

func TestASweepThatDoesNotLineUpIsRefused(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, fixture("llama"))
	prompts, x := [][]int{{1, 2, 3}, {4, 5}}, Logit([]int{1})
	batches := cramp(m, 512, 0)
	sweep := func(source any, pattern string, options ...Option) error {
		return errorOf(m.PatchEach(ctx, prompts, source, pattern, x, options...))
	}
	for want, err := range map[string]error{
		"prompt 1: it has 2 tokens, but its source has 3": sweep([][]int{{1, 2, 3}, {1, 2, 3}}, "embed_out"),
		"has 1 prompt, but the call has 2 prompts":        sweep(prompts[:1], "embed_out"),
		"the source is nil":                               sweep(nil, "embed_out"),
		"the source: prompt 0: there is no position 1":    sweep([][]int{{1}, {2}}, "embed_out", Positions(1)),
		"prompt 1 has 2 positions, but prompt 0 has 3":    sweep(prompts, "embed_out", By("position")),
		"no heads":                             sweep(prompts, "embed_out", By("head")),
		"sweep them apart":                     sweep(prompts, "layer.0.q_proj layer.0.k_proj", By("head")),
		`takes "head", "position" or both`:     sweep(prompts, "embed_out", By("heads")),
		"give a [][]int, or this one's Trace":  sweep(prompts[0], "embed_out"),
		"give a []string, or this one's Trace": sweep("a", "embed_out"),
		"or a Change, not Metric":              sweep(x, "embed_out"),
		"By: it is given twice":                sweep(prompts, "embed_out", By("head"), By("position")),
		"one name only":                        sweep(tensor.Full(0, m.Config.Width), "layer.*.layer_in"),
	} {
		require.ErrorContains(t, err, want)
	}
	require.Empty(t, *batches)
}

func TestPositionsPickTheEditedRowsAndNotTheMetrics(t *testing.T) {
	m := onCPU.load(t, fixture("llama"))
	prompts, x := [][]int{{1, 2, 3}}, Logit([]int{1})
	s := must(m.PatchEach(t.Context(), prompts, Zero(), "pre_final_norm", x, By("position"), Positions(0, 2)))
	require.InDelta(t, must(m.Logits(t.Context(), prompts[0])).At(-1, 1), s.Base.Item(), 1e-5)
	require.InDelta(t, 0, s.Effect.At(0, 0, 0), 1e-5)
	require.InDelta(t, -s.Base.Item(), s.Effect.At(0, 0, 1), 1e-5)
}

// The expected values are by notebooks/data/gpt2_patching.py.
func TestTheRealGPT2sSweepMatchesPyTorchHooks(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, download(t, "openai-community/gpt2"))
	const story = "<|endoftext|>When John and Mary went to the shops,%s gave the bag to"
	names := []string{" John", " Mary"}
	clean, corrupted := convert(names, func(name string) string { return fmt.Sprintf(story, name) }), make([]string, 2)
	ids := convert(names, func(name string) int { return must(m.Token(name)) })
	corrupted[0], corrupted[1] = clean[1], clean[0]
	x, layers := LogitDifference([]int{ids[1], ids[0]}, ids), []int{0, 9, 11}
	if fullSize() {
		layers = runner.Span(0, 12)
	}
	s := must(m.PatchEach(ctx, corrupted, clean, "layer.*.attn_out", x, By("head"), Layers(layers...)))
	want := must(tensor.Read("../notebooks/data/gpt2_patching.npy")).Slice(0, 0, 2).Take(1, layers)
	requireNear(t, want, s.Effect.Add(s.Base.Reshape(2, 1, 1)), batchTolerance, "patched differences")
}

func TestASweepsSourcesStayOnTheDeviceAndAreFreed(t *testing.T) {
	each(t, []target{onExact}, func(t *testing.T, on target) {
		ctx, m, random := t.Context(), on.load(t, fixture("llama"), ContextLength(1024)), seeded("shelf")
		cramp(m, 512, 0) // so that the long prompt runs in pieces, on any device
		prompts, sources := randomPrompts(random, m, 4, 520, 11, 6), randomPrompts(random, m, 4, 520, 11, 6)
		name, x := "layer.0.attn_out", Loss()
		require.True(t, m.model.Runner.CanShelve([]string{name}))
		s := must(m.PatchEach(ctx, prompts, sources, name, x, By("head"), Heads(1, 0)))
		traces := must(m.TraceAll(ctx, sources, name))
		requireEffect(t, m, prompts, x, s, s.Effect.Select(1, 0).Select(1, 1), Edit(name, From(traces), Heads(0)), "head 0")
		require.Greater(t, s.Effect.Abs().Min().Item(), 1e-5)

		runner.Collect() // of other tests' models
		must(m.Measure(ctx, prompts, x))
		afterAStudy := m.Device().Allocated
		backend.Reclaim()
		idle := m.Device().Allocated
		require.Less(t, idle, afterAStudy)
		must(m.PatchEach(ctx, prompts, sources, name, x, By("head"), Heads(1, 0)))
		runner.Collect()
		require.Equal(t, idle, m.Device().Allocated)
	})
}
