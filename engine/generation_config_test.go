package engine

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// generationFixture is what testdata/generation.py writes.
type generationFixture struct {
	Prompt []int
	Keys   []string
	Idle   map[string]any
	Cases  []struct {
		File     string
		Settings map[string]any
		Tokens   []int
	}
}

func readGenerationFixture(t *testing.T) (f generationFixture) {
	require.NoError(t, jsonfile.Read("testdata/generation.json", &f))
	require.NotEmpty(t, f.Cases)
	return f
}

// withKeys returns a copy of a fixture in which one JSON file, which may be new, has some more keys.
func withKeys(t *testing.T, name, file string, keys map[string]any) string {
	folder, all := copyFixture(t, name), map[string]any{}
	_ = jsonfile.Read(filepath.Join(folder, file), &all) // it may be absent
	maps.Copy(all, keys)
	writeFile(t, folder, file, string(must(json.Marshal(all))))
	return folder
}

func generatingWith(t *testing.T, on target, keys map[string]any) *Model {
	return on.load(t, withKeys(t, "qwen2", "generation_config.json", keys))
}

// collect returns an option that adds each warning to a list.
func collect(warnings *[]string) Option {
	return OnWarning(func(message string) { *warnings = append(*warnings, message) })
}

func TestGenerationConfigIsAppliedAsInTransformers(t *testing.T) {
	f := readGenerationFixture(t)
	each(t, []target{onCPU, onXLA, onExact}, func(t *testing.T, on target) {
		for _, c := range f.Cases {
			var warnings []string
			m := on.load(t, withKeys(t, "qwen2", c.File, c.Settings), collect(&warnings))
			for range 2 { // nothing is left over from the first
				require.Equal(t, c.Tokens, must(m.Generate(t.Context(), f.Prompt)).Tokens, c.Settings)
			}
			require.Empty(t, warnings)
		}
	})
}

func TestASeedMeansTheSameUnderBansAndMinP(t *testing.T) {
	keys := map[string]any{"min_p": 0.6, "suppress_tokens": []int{4, 31, 32, 66}, "min_new_tokens": 7}
	options := varied(EndTokens(1))
	m := generatingWith(t, onCPU, keys)
	want := must(m.Generate(t.Context(), text, options...)).Tokens
	logits := must(m.Logits(t.Context(), append(must(m.Encode(text)), want...)))
	for i, token := range want {
		row := logits.Select(0, 22+i).Floats()
		for _, id := range []int{4, 31, 32, 66} {
			row[id] = float32(math.Inf(-1))
		}
		require.GreaterOrEqual(t, math.Exp(float64(row[token]-slices.Max(row))/3), 0.6)
	}
	each(t, []target{onXLA, onExact}, func(t *testing.T, on target) {
		require.Equal(t, want, must(generatingWith(t, on, keys).Generate(t.Context(), text, options...)).Tokens)
	})
}

func TestEveryGenerationKeyIsUsedHarmlessOrNamed(t *testing.T) {
	used := strings.Fields(`bad_words_ids begin_suppress_tokens do_sample eos_token_id max_length max_new_tokens
		min_length min_new_tokens min_p no_repeat_ngram_size repetition_penalty stop_strings suppress_tokens temperature
		top_k top_p`)
	harmless := strings.Fields(`_commit_hash _from_model_config transformers_version
		bos_token_id pad_token_id decoder_start_token_id renormalize_logits
		use_cache cache_config cache_implementation max_cache_len low_memory prefill_chunk_size
		compile_config disable_compile continuous_batching_config
		output_attentions output_hidden_states output_logits output_scores return_dict_in_generate
		diversity_penalty early_stopping length_penalty num_beam_groups
		assistant_confidence_threshold assistant_early_exit assistant_ensemble_weight assistant_lookbehind is_assistant
		max_matching_ngram_size num_assistant_tokens num_assistant_tokens_schedule prompt_lookup_num_tokens
		speculation_type target_lookbehind use_mtp`)
	warned := func(keys map[string]any, options ...Option) string {
		var warnings []string
		must(generatingWith(t, onCPU, keys).Generate(t.Context(), "a", append(options, MaxTokens(1), collect(&warnings))...))
		return strings.Join(warnings, "\n")
	}
	f, others := readGenerationFixture(t), map[string]any{}
	for _, key := range f.Keys {
		if !slices.Contains(used, key) && !slices.Contains(harmless, key) {
			others[key] = 0.5
		}
	}
	require.NotEmpty(t, others)
	warning := warned(others, Temperature(1))
	for key := range others {
		require.Contains(t, warning, " "+key+" = 0.5")
	}
	require.Empty(t, warned(f.Idle, Temperature(1)), "transformers' defaults")
	require.Empty(t, warned(map[string]any{"typical_p": 0.5}), "a greedy text does not depend on it")
}

func TestBadGenerationSettingsStopOnlyGeneration(t *testing.T) {
	for want, keys := range map[string]map[string]any{
		`"bad_words_ids" cannot be a JSON number`: {"bad_words_ids": []int{4}},
		"bad_words_ids: token id 67":              {"bad_words_ids": [][]int{{4, 67}}},
		"min_p is 2":                              {"min_p": 2, "do_sample": true},
		"every token is ruled out":                {"no_repeat_ngram_size": 1, "min_length": 100},
	} {
		m := generatingWith(t, onCPU, keys)
		require.NoError(t, errorOf(m.Logits(t.Context(), text)), fmt.Sprint(keys))
		require.ErrorContains(t, errorOf(m.Generate(t.Context(), text)), want)
	}
}

func TestAPromptMayPassMaxLength(t *testing.T) {
	var warnings []string
	m := generatingWith(t, onCPU, map[string]any{"max_length": 20})
	require.Len(t, must(m.Generate(t.Context(), text, EndTokens(), collect(&warnings))).Tokens, 256)
	require.Contains(t, strings.Join(warnings, ""), "max_length of 20")
}
