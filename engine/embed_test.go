package engine

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

func TestAnEmbeddingsStagesCanBeTracedAndPatched(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m, ctx := on.load(t, fixture("embeddinggemma")), t.Context()
		trace := must(m.Trace(ctx, text, "final_norm pooled dense_* embedding"))
		require.Equal(t, []string{"final_norm", "pooled", "dense_1_proj", "dense_1", "dense_2", "embedding"}, trace.Names())
		require.Equal(t, []int{len(trace.Tokens) - 1}, must(trace.Positions("pooled")))
		requireNear(t, must(trace.Get("final_norm")).Mean(0).Unsqueeze(0), must(trace.Get("pooled")), 1e-6)
		plain := must(m.Embed(ctx, []string{text, "other"}))
		requireNear(t, plain.Slice(0, 0, 1), must(trace.Get("embedding")), on.tolerance)

		negated := must(m.With(ctx, Patch("dense_2", func(x *tensor.Tensor, _ Site) *tensor.Tensor { return x.Mul(-3) })))
		requireNear(t, plain.Mul(-1), must(negated.Embed(ctx, []string{text, "other"})), on.tolerance)
		require.Equal(t, "dense_2", must(Compare(ctx, m, negated, text)).First)

		c := must(Compare(ctx, must(m.Trace(ctx, text, "*")), m, nil))
		require.Equal(t, []any{true, 1e-3}, []any{c.OK, c.Tolerance}, "one row for a text is no partial trace")
	})
}

func TestAPatternThatFitsOtherTensorsPassesOverAPooling(t *testing.T) {
	m, ctx := onCPU.load(t, fixture("embeddinggemma")), t.Context()
	require.Equal(t, []string{"embed_out"}, must(m.Trace(ctx, text, "embed*")).Names())
	require.Equal(t, []string{"embed_out", "embedding"}, must(m.Trace(ctx, text, "embed* *ing")).Names())
	require.Equal(t, m.Names(), must(m.Trace(ctx, text, "*", Positions(0))).Names())
	halved := must(m.With(ctx, Patch("*", func(x *tensor.Tensor, _ Site) *tensor.Tensor { return x.Mul(0.5) })))
	require.InDelta(t, 1, must(halved.Embed(ctx, []string{text})).Norm().Item(), 1e-6)
}

func TestAPoolingStaysInF32AndItsKernelsCanBeChecked(t *testing.T) {
	each(t, []target{onFast}, func(t *testing.T, on target) {
		m, ctx := on.load(t, fixture("bert"), Path("f16")), t.Context()
		require.InDelta(t, 1, must(m.Embed(ctx, []string{text})).Norm().Item(), 1e-6)
		kernel := must(m.KernelAt(ctx, "pooled", PrefillPhase))
		require.NoError(t, must(m.Check(ctx, kernel, "pooled", PrefillPhase)).Require())
	})
}

func TestPoolingSpansBatchesAndLeavesOutAPrompt(t *testing.T) {
	folder := copyFixture(t, "qwen3_embedding")
	writeFile(t, folder, "1_Pooling/config.json", `{"pooling_mode": ["mean", "max"], "include_prompt": false}`)
	writeFile(t, folder, "sentence_bert_config.json", `{"max_seq_length": 1000}`)
	writeFile(t, folder, "config_sentence_transformers.json", `{"prompts": {"query": "Find: "}}`)
	texts := []string{"short", strings.Repeat(text, 30), "last"}
	each(t, []target{onCPU, onXLA, onExact}, func(t *testing.T, on target) {
		m, ctx := on.load(t, folder, ContextLength(1000)), t.Context()
		got := must(m.Embed(ctx, texts, EmbedAs("query")))
		for i, one := range texts {
			states := must(must(m.Trace(ctx, "Find: "+one, arch.FinalNorm)).Get(arch.FinalNorm))
			require.Equal(t, i == 1, states.Dim(0) > graph.MaxRows)
			_, after := must(m.tokenizer()).Affixes()
			states = states.Slice(0, len(must(m.Encode("Find: ")))-len(after), states.Dim(0))
			want := tensor.New(slices.Concat(states.Mean(0).Floats(), states.Max(0).Floats()), 2*states.Dim(1))
			requireNear(t, want.Div(want.Norm()), got.Select(0, i), 1e-4, one[:4])
		}
	})
}

// changedFixture returns a copy of a fixture, with some keys of its JSON files set.
func changedFixture(t *testing.T, name string, changes map[string]map[string]any) string {
	folder := copyFixture(t, name)
	for file, keys := range changes {
		contents := map[string]any{}
		if err := jsonfile.Read(filepath.Join(folder, file), &contents); err != nil {
			require.ErrorIs(t, err, fs.ErrNotExist)
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, file)), 0o700))
		}
		maps.Copy(contents, keys)
		writeFile(t, folder, file, string(must(json.Marshal(contents))))
	}
	return folder
}

// See testdata/embedding_settings.py.
func TestEmbeddingSettingsMatchSentenceTransformers(t *testing.T) {
	var cases []struct {
		Name, Model, Prompt string
		Changes             map[string]map[string]any
		Texts               []string
		Want                []float32
	}
	require.NoError(t, jsonfile.Read("testdata/embedding_settings.json", &cases))
	require.NotEmpty(t, cases)
	for _, c := range cases {
		targets := []target{onCPU}
		if c.Name == "truncate_dim" { // the only one that adds an op
			targets = mainTargets
		}
		t.Run(c.Name, func(t *testing.T) {
			each(t, targets, func(t *testing.T, on target) {
				m := on.load(t, changedFixture(t, c.Model, c.Changes), OnWarning(func(warning string) {
					require.Contains(t, warning, "texts were cut")
				}))
				want := tensor.New(c.Want, len(c.Texts), len(c.Want)/len(c.Texts))
				requireNear(t, want, must(m.Embed(t.Context(), c.Texts, EmbedAs(c.Prompt))), on.tolerance)
			})
		})
	}
}

func TestConfigSetsAnEmbeddingsLengths(t *testing.T) {
	embed := func(m *Model) *tensor.Tensor { return must(m.Embed(t.Context(), []string{text, "a"}, Quiet())) }
	want := embed(onCPU.load(t, changedFixture(t, "bert", map[string]map[string]any{
		"config_sentence_transformers.json": {"truncate_dim": 3},
		"sentence_bert_config.json":         {"max_seq_length": 5},
	})))
	m := onCPU.load(t, fixture("bert"))
	whole := embed(m)
	short := must(m.With(t.Context(), Config("truncate_dim", 3)))
	require.Equal(t, whole.Slice(1, 0, 3), embed(short))
	require.NotEqual(t, want, embed(short))
	require.Equal(t, want, embed(must(short.With(t.Context(), Config("max_seq_length", 5)))))
	require.Equal(t, whole, embed(must(short.With(t.Context(), Config("truncate_dim", nil)))))
	require.Equal(t, whole, embed(m))

	require.ErrorContains(t, errorOf(m.With(t.Context(), Config("truncate_dim", 0))), "truncate_dim")
	modeless := Config("pooling", map[string]any{"truncate_dim": 3})
	require.ErrorContains(t, errorOf(m.With(t.Context(), modeless)), `use Config("truncate_dim", n)`)
	require.ErrorContains(t, errorOf(Load(t.Context(), fixture("llama"), Config("truncate_dim", 3))), "has no effect")
}

func TestEmbeddingSettingsThatAreNotAppliedAreNamed(t *testing.T) {
	type object = map[string]any
	folder := changedFixture(t, "bert", map[string]object{"sentence_bert_config.json": {
		"model_args":        object{"torch_dtype": "float16"},
		"config_args":       object{"is_causal": true},
		"processing_kwargs": object{"text": object{"truncation": true, "add_special_tokens": false}},
		"modality_config":   object{"message": object{}},
		"unpad_inputs":      true,
	}})
	var warnings []string
	onCPU.load(t, folder, OnWarning(func(warning string) { warnings = append(warnings, warning) }))
	require.Len(t, warnings, 1)
	require.Regexp(t, `: config_args.is_causal; modality_config.message[^;]*; processing_kwargs.text.add_special_tokens$`,
		warnings[0])

	folder = changedFixture(t, "bert", map[string]object{"config_sentence_transformers.json": {"truncate_dim": 0}})
	require.ErrorContains(t, errorOf(Load(t.Context(), folder, onCPU.options()...)), "truncate_dim is 0")
}
