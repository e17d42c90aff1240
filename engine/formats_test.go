package engine

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

func readJSONFile(t *testing.T, file string, value any) {
	require.NoError(t, json.Unmarshal(must(os.ReadFile(file)), value))
}

// DOPPLERNB_TEST_GGUF names a folder that testdata/quantise.py filled, which takes llama.cpp.
func TestPerplexityMatchesLlamaCpp(t *testing.T) {
	folder := os.Getenv("DOPPLERNB_TEST_GGUF")
	if folder == "" {
		t.Skip("DOPPLERNB_TEST_GGUF is not set")
	}
	var want struct {
		Text           string
		Length, Chunks int
		Perplexities   map[string]float64
	}
	readJSONFile(t, filepath.Join(folder, "perplexity.json"), &want)
	require.NotEmpty(t, want.Perplexities)
	each(t, large(onCPU), func(t *testing.T, on target) {
		for file, theirs := range want.Perplexities {
			m := on.load(t, filepath.Join(folder, file))
			scored, loss := runner.Span(0, want.Length-1)[want.Length/2:], 0.0 // llama.cpp scores the second half of each chunk
			for ids := range slices.Chunk(must(m.Encode(want.Text))[:want.Length*want.Chunks], want.Length) {
				likelihoods := must(m.Logits(t.Context(), ids, Positions(scored...))).LogSoftmax(1)
				for row, position := range scored {
					loss -= float64(likelihoods.At(row, ids[position+1]))
				}
			}
			ours := math.Exp(loss / float64(len(scored)*want.Chunks))
			t.Logf("%s (%s): %.4f, and llama.cpp %.4f", file, m.Config.Format, ours, theirs)
			require.InEpsilon(t, theirs, ours, 0.01)
			require.Contains(t, must(m.Chat(t.Context(), "What is the capital of France?", MaxTokens(12), Temperature(0))).Text, "Paris")
		}
	})
}

// Doppler's samples are not ours to commit, so this is an extra for a checkout that has them beside it.
func TestRDRRSamplesMatchDoppler(t *testing.T) {
	files := must(filepath.Glob("../../shared/data/rdrr/*.logits.json"))
	if len(files) == 0 {
		t.Skip("Doppler's samples are absent")
	}
	each(t, large(mainTargets...), func(t *testing.T, on target) {
		for _, file := range files {
			var want struct {
				Tokens []int
				Logits []float32
			}
			readJSONFile(t, file, &want)
			m := on.load(t, strings.TrimSuffix(file, ".logits.json"))
			for _, prefill := range []int{len(want.Tokens), 3} {
				t.Log(m, requireNear(t, tensor.New(want.Logits), forced(t.Context(), m, want.Tokens, prefill).Select(0, -1), 5e-3, file))
			}
		}
	})
}
