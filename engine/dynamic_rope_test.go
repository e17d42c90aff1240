package engine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// dynamicFixture is what testdata/dynamic_rope.py writes. Its prompts end within the trained length, cross it while
// decoding, pass it by one token, and take two batches.
type dynamicFixture struct {
	Config map[string]any
	Cases  []struct {
		Length      int
		Tokens      []int
		First, Last []float32
	}
}

func readDynamicFixture(t *testing.T) (f dynamicFixture, folder string) {
	require.NoError(t, jsonfile.Read("testdata/dynamic_rope.json", &f))
	require.NotEmpty(t, f.Cases)
	return f, withKeys(t, "llama", "config.json", f.Config)
}

func TestDynamicRoPEMatchesTransformers(t *testing.T) {
	f, folder := readDynamicFixture(t)
	each(t, large(onCPU, onXLA, onExact), func(t *testing.T, on target) {
		m := on.load(t, folder)
		for _, c := range f.Cases {
			prompt := make([]int, c.Length)
			for i := range prompt {
				prompt[i] = 4 + i*i%61
			}
			first := must(m.Logits(t.Context(), prompt, Positions(-1)))
			requireNear(t, tensor.New(c.First, 1, len(c.First)), first, on.tolerance, "prefill of ", c.Length)

			traced := must(m.Trace(t.Context(), prompt, "*_out logits"))
			require.True(t, must(Compare(t.Context(), traced, m, nil)).OK, "a trace's last tokens follow its whole length")

			options := []Option{MaxTokens(len(c.Tokens)), EndTokens()}
			require.Equal(t, c.Tokens, must(m.Generate(t.Context(), prompt, options...)).Tokens)
			g := must(m.Generate(t.Context(), prompt, append(options, Keep("logits"), Positions(-1))...))
			last := must(g.Trace.Get("logits"))
			requireNear(t, tensor.New(c.Last, 1, len(c.Last)), last, on.tolerance, "decode after ", c.Length)
		}
	})
}

func TestDynamicRoPEFollowsEachTextAlone(t *testing.T) {
	_, folder := readDynamicFixture(t)
	each(t, []target{onCPU, onXLA, onExact}, func(t *testing.T, on target) {
		m := on.load(t, folder)
		require.Zero(t, must(m.Chat(t.Context(), "a", MaxTokens(2))).Stats.ReusedTokens)
		require.NotZero(t, must(m.Chat(t.Context(), "a", MaxTokens(2))).Stats.ReusedTokens)
		require.Zero(t, must(m.Chat(t.Context(), "a"+text, MaxTokens(2))).Stats.ReusedTokens)

		pooled := must(m.With(t.Context(), Config("pooling", map[string]any{"mode": "mean"})))
		texts := []string{"short", text, "also short", text + text}
		together := must(pooled.Embed(t.Context(), texts))
		for i := range texts {
			requireNear(t, must(pooled.Embed(t.Context(), texts[i:i+1])).Select(0, 0), together.Select(0, i), 1e-5, texts[i])
		}
	})
}
