package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// checkpoints lists the folders in DOPPLERNB_TEST_CHECKPOINTS: models at full size, too large to keep here. For the tests,
// each has a reference.safetensors from transformers, with ids [T] as F32 and logits [T, vocabulary]. They need no other file.
func checkpoints(t testing.TB) []string {
	folders := filepath.SplitList(os.Getenv("DOPPLERNB_TEST_CHECKPOINTS"))
	if len(folders) == 0 {
		t.Skip("DOPPLERNB_TEST_CHECKPOINTS is not set")
	}
	return folders
}

func TestCheckpoints(t *testing.T) {
	for _, folder := range checkpoints(t) {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			want := must(tensor.ReadAll(filepath.Join(folder, "reference.safetensors")))
			ids := ints(want["ids"])
			each(t, []target{onFast, onExact, onCPU, onXLA}, func(t *testing.T, on target) {
				t.Run("parity", func(t *testing.T) { checkParity(t, on.load(t, folder), ids, want["logits"], on.tolerance) })
				if on == onFast {
					t.Run("memory", func(t *testing.T) { checkMemory(t, on, folder) })
				}
				if on != onCPU {
					t.Run("agreement", func(t *testing.T) {
						c := must(Compare(t.Context(), onCPU.load(t, folder), on.load(t, folder), ids[:min(len(ids), 24)], Keep("*"), Steps(2)))
						require.NoError(t, c.Require())
						t.Log(c)
					})
				}
			})
		})
	}
}

func checkParity(t *testing.T, m *Model, ids []int, want *tensor.Tensor, tolerance float64) {
	prefill := requireNear(t, want, must(m.Logits(t.Context(), ids)), tolerance, "prefill")
	decode := requireNear(t, want, forced(t.Context(), m, ids, max(len(ids)/2, len(ids)-16)), tolerance, "decode")
	t.Logf("%v: prefill within %.2e, decode within %.2e", m, prefill, decode)

	// Random weights give near ties, so a token chosen on the device need only be as likely as the best, within the tolerance.
	g := must(m.Generate(t.Context(), ids, MaxTokens(20), Temperature(0), RepetitionPenalty(1), EndTokens()))
	logits := must(m.Logits(t.Context(), slices.Concat(ids, g.Tokens[:19]), Positions(runner.Span(0, len(ids)+19)[len(ids)-1:]...)))
	for i, token := range g.Tokens {
		row := logits.Select(0, i)
		require.InDelta(t, row.Max().Item(), row.At(token), tolerance*row.Abs().Max().Item(), "generated token %d", i)
	}
}

func checkMemory(t *testing.T, on target, folder string) {
	const prompt, generated = 512, 128
	before := on.allocated()
	m := on.load(t, folder)
	must(m.Generate(t.Context(), profile.MadeUp(0, prompt, m.Config.Vocabulary), MaxTokens(generated), EndTokens()))
	cache := cacheBytes(m, prompt+generated)
	used, needed := on.allocated()-before, m.Config.WeightBytes+cache
	t.Logf("%.1f MB on the device, for %.1f MB of weights and %.1f MB of cache", float64(used)/1e6, float64(m.Config.WeightBytes)/1e6, float64(cache)/1e6)
	require.LessOrEqual(t, used, needed+max(needed*15/100, 64e6))

	for range 20 { // as when a cell is run again: the old model is dropped only once the new one is there
		must(must(Load(t.Context(), folder, on.options()...)).Generate(t.Context(), []int{1}, MaxTokens(2)))
	}
	require.Equal(t, used, on.allocated()-before, "after twenty more loads")
	require.NoError(t, m.Close())
	require.Equal(t, before, m.Device().Allocated, "after Close")
}

// benchmarkEach runs a benchmark on the default backend for each checkpoint.
func benchmarkEach(b *testing.B, benchmark func(*testing.B, *Model)) {
	for _, folder := range checkpoints(b) {
		b.Run(filepath.Base(folder), func(b *testing.B) {
			m := must(Load(b.Context(), folder))
			defer m.Close()
			benchmark(b, m)
		})
	}
}

// reportRatio times two jobs in turns, after a run of each, and reports their medians and the second's over the first's.
func reportRatio(b *testing.B, names [2]string, jobs [2]func() time.Duration) {
	var times [2][]time.Duration
	jobs[0]()
	jobs[1]()
	for b.Loop() {
		for i, job := range jobs {
			times[i] = append(times[i], job())
		}
	}
	var medians [2]float64
	for i := range times {
		slices.Sort(times[i])
		medians[i] = times[i][len(times[i])/2].Seconds()
		b.ReportMetric(1000*medians[i], names[i]+"-ms")
	}
	b.ReportMetric(medians[1]/medians[0], "ratio")
}

func timed(job func()) time.Duration {
	start := time.Now()
	job()
	return time.Since(start)
}

func BenchmarkTraceEveryLayer(b *testing.B) {
	benchmarkEach(b, func(b *testing.B, m *Model) {
		ids := profile.MadeUp(0, 128, m.Config.Vocabulary)
		reportRatio(b, [2]string{"plain", "traced"}, [2]func() time.Duration{
			func() time.Duration { return timed(func() { must(m.Logits(b.Context(), ids, Positions(-1))) }) },
			func() time.Duration { return timed(func() { must(m.Trace(b.Context(), ids, "layer.*.layer_out")) }) },
		})
	})
}

func BenchmarkSampling(b *testing.B) {
	benchmarkEach(b, func(b *testing.B, m *Model) {
		decode := func(options ...Option) func() time.Duration {
			options = append(options, MaxTokens(129), EndTokens(), RepetitionPenalty(1))
			return func() time.Duration {
				return must(m.Generate(b.Context(), profile.MadeUp(0, 8, m.Config.Vocabulary), options...)).Stats.Decode
			}
		}
		reportRatio(b, [2]string{"greedy", "sampled"}, [2]func() time.Duration{decode(Temperature(0)), decode(Temperature(0.7), TopK(50), TopP(0.9))})
	})
}

// BenchmarkPathSwap times With and the first two tokens, which need the plans of both phases.
func BenchmarkPathSwap(b *testing.B) {
	benchmarkEach(b, func(b *testing.B, m *Model) {
		swap := func(options ...Option) time.Duration {
			return timed(func() {
				must(must(m.With(b.Context(), options...)).Generate(b.Context(), profile.MadeUp(0, 8, m.Config.Vocabulary), MaxTokens(2), EndTokens()))
			})
		}
		swap()
		first := swap(Path("exact"))
		for b.Loop() {
			swap(Path("exact"))
		}
		b.ReportMetric(1000*first.Seconds(), "first-ms")
	})
}

// BenchmarkPatchEveryHead patches each of up to 144 heads in turn, for each of 8 prompts of 15 tokens.
func BenchmarkPatchEveryHead(b *testing.B) {
	benchmarkEach(b, func(b *testing.B, m *Model) {
		ids := profile.MadeUp(0, 15*9, m.Config.Vocabulary)
		var layers []int
		for layer := range m.Config.Layers {
			if m.model.Graph.Node(fmt.Sprintf("layer.%d.q_proj", layer)) != nil {
				layers = append(layers, layer)
			}
		}
		var afterFirst int64
		for b.Loop() {
			for prompt := range 8 {
				clean := must(m.Trace(b.Context(), ids[15*prompt:][:15], "*.attn_out"))
				for i := range min(144, len(layers)*m.Config.Heads) {
					patched := withHead(b.Context(), m, clean, layers[i/m.Config.Heads], i%m.Config.Heads)
					must(patched.Logits(b.Context(), ids[15*prompt+15:][:15], Positions(-1)))
				}
				if afterFirst == 0 {
					afterFirst = m.Device().Allocated
				}
			}
		}
		b.ReportMetric(float64(m.Device().Allocated-afterFirst), "grown-B")
	})
}
