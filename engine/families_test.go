package engine

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

func TestEveryFamilyMatchesTransformers(t *testing.T) {
	each(t, everyTarget, func(t *testing.T, on target) {
		names := fixtureNames(t, "models")
		if (on == onXLA || on == onExact) && !fullSize() { // most of the time goes on compiling
			names = []string{"bert", "gemma4_experts", "gpt2", "lfm2", "qwen3_5"}
		}
		for _, name := range names {
			t.Run(name, func(t *testing.T) {
				m, want := on.load(t, fixture(name)), reference(fixture(name))
				ids := ints(want["tokens"])
				if delete(want, "tokens"); !m.model.Generates() {
					requireNear(t, want[arch.FinalNorm], must(must(m.Trace(t.Context(), ids, arch.FinalNorm)).Get(arch.FinalNorm)), on.tolerance, arch.FinalNorm)
					checkEmbeddings(t, m, fixture(name), on.tolerance)
					return
				}
				logits := want[arch.Logits]
				requireNear(t, logits, must(m.Logits(t.Context(), ids)), on.tolerance, "prefill")
				requireNear(t, logits, forced(t.Context(), m, ids, 5), on.tolerance, "decode")
				requireNear(t, logits.Slice(0, len(ids)-1, len(ids)), rewound(t, m, ids), on.tolerance, "after a rewind")
			})
		}
	})
}

// rewound returns the last logits of ids, from caches that first held another ending and a reply to it.
func rewound(t *testing.T, m *Model, ids []int) *tensor.Tensor {
	const shared = 12
	stable := func() int { return shared }
	other := slices.Concat(ids[:shared], []int{7, 8, 9, 10, 11})
	run, _, err := m.model.Runner.Resume(t.Context(), runner.Text(other), runner.Listener{}, stable)
	require.NoError(t, err)
	token := must(run.Sample(t.Context(), runner.Work{}, greedy))
	left := 9 // of 40, so that a device that runs ahead is stopped short
	require.NoError(t, run.Decode(t.Context(), token, 40, runner.Work{}, greedy, func(int) bool { left--; return left > 0 }))
	run.End()

	run, reused, err := m.model.Runner.Resume(t.Context(), runner.Text(ids), runner.Listener{}, stable)
	require.NoError(t, err)
	defer run.End()
	require.Equal(t, shared, reused)
	recorder := runner.NewRecorder([]int{len(ids) - 1}, len(ids))
	require.NoError(t, run.Finish(t.Context(), runner.Work{Keep: []string{arch.Logits}, Observe: recorder.Observe}))
	return recorder.Record(m.model.Graph.Node(arch.Logits), len(ids)).Tensor()
}

func checkEmbeddings(t *testing.T, m *Model, folder string, tolerance float64) {
	var want struct {
		Texts      []string
		Embeddings [][]float32
	}
	readJSONFile(t, filepath.Join(folder, "expected", "embeddings.json"), &want)
	var warnings []string
	got := must(m.Embed(t.Context(), want.Texts, OnWarning(func(message string) { warnings = append(warnings, message) })))
	requireNear(t, tensor.New(slices.Concat(want.Embeddings...), len(want.Texts), len(want.Embeddings[0])), got, tolerance, "embeddings")
	require.Equal(t, []string{"1 of 4 texts were cut to the model's 32 tokens"}, warnings)
}

func TestEmbedPacksManyTexts(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		for _, name := range []string{"bert", "qwen3_embedding"} {
			m := on.load(t, fixture(name))
			few := []string{"a", "Hello there, world.", "why not?"}
			var last Progress
			many := must(m.Embed(t.Context(), slices.Repeat(few, 100), OnProgress(func(p Progress) { last = p })))
			require.Equal(t, Progress{Task: "embedding", Unit: "tokens", Done: 3100, Total: 3100}, last)
			for i, one := range few {
				alone := must(m.Embed(t.Context(), []string{one}))
				for row := i; row < 300; row += 3 {
					requireNear(t, alone, many.Slice(0, row, row+1), on.tolerance, name, " text ", row)
				}
			}
			require.ErrorContains(t, errorOf(m.Embed(t.Context(), nil)), "no texts")
			require.ErrorContains(t, errorOf(m.Embed(t.Context(), few, EmbedAs("question"))), `no prompt named "question"`)
			require.ErrorContains(t, errorOf(m.Generate(t.Context(), "a")), "no output head")
		}
	})
}

func TestEmbedTakesTheCheckpointsPrompts(t *testing.T) {
	folder := copyFixture(t, "bert")
	writeFile(t, folder, "config_sentence_transformers.json", `{"prompts": {"query": "q: ", "document": "d: "}, "default_prompt_name": "document"}`)
	m, plain := onCPU.load(t, folder), onCPU.load(t, fixture("bert"))
	require.Equal(t, must(plain.Embed(t.Context(), []string{"d: cats"})), must(m.Embed(t.Context(), []string{"cats"})))
	require.Equal(t, must(plain.Embed(t.Context(), []string{"q: cats"})), must(m.Embed(t.Context(), []string{"cats"}, EmbedAs("query"))))
	require.ErrorContains(t, errorOf(onCPU.load(t, fixture("llama")).Embed(t.Context(), []string{"cats"})), "modules.json")
}

// A prompt of three batches wraps a ring, and carries recurrent state from batch to batch.
func TestLongPromptsAgreeWithDecode(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		for _, name := range []string{"llama", "gemma3", "lfm2", "qwen3_5"} {
			ids := profile.MadeUp(0, 1100, onCPU.load(t, fixture(name)).Config.Vocabulary)
			want := forced(t.Context(), onCPU.load(t, fixture(name)), ids, 1)
			var done []int64
			got := must(on.load(t, fixture(name)).Logits(t.Context(), ids, OnProgress(func(p Progress) { done = append(done, p.Done) })))
			requireNear(t, want, got, on.tolerance, name)
			require.Equal(t, []int64{512, 1024, 1100}, done)
		}
	})
}

func TestAdaptersMatchPEFT(t *testing.T) {
	each(t, large(onCPU, onXLA, onFast), func(t *testing.T, on target) {
		for _, name := range fixtureNames(t, "adapters") {
			folder := filepath.Join(fixtures, "adapters", name)
			base, _, _ := strings.Cut(name, "-")
			m, want := on.load(t, fixture(base)), reference(folder)
			ids := ints(want["tokens"])
			adapted := must(m.With(t.Context(), LoRA(folder)))
			requireNear(t, want[arch.Logits], forced(t.Context(), adapted, ids, 20), on.tolerance, name)
			require.Equal(t, must(m.Logits(t.Context(), ids)), must(must(adapted.With(t.Context(), LoRAScale(0))).Logits(t.Context(), ids)))
		}
	})
}

func TestAdaptersScaleAndStack(t *testing.T) {
	folder := filepath.Join(fixtures, "adapters", "llama-all")
	m, want := onCPU.load(t, fixture("llama"), LoRA(folder), LoRAScale(0.25)), reference(folder)[arch.Logits]
	require.Greater(t, gap(t, want, must(m.Logits(t.Context(), text))), 0.05)
	requireNear(t, want, must(must(m.With(t.Context(), LoRA(folder), LoRAScale(0.75))).Logits(t.Context(), text)), 1e-4)
	require.ErrorContains(t, errorOf(m.With(t.Context(), LoRAScale(0), LoRAScale(1))), "no adapter")
}
