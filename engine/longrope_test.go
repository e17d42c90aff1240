package engine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// The fixture switches to its long factors past 30 tokens. transformers ran each step of 14 whole, after 23.
func TestLongRoPEFollowsEachSequencesLength(t *testing.T) {
	want := must(tensor.ReadAll(fixture("phi3_long") + "/expected/generation.safetensors"))
	ids, options := want["tokens"].Ints(), []Option{MaxTokens(14), Temperature(0), EndTokens()}
	each(t, large(onCPU, onExact), func(t *testing.T, on target) {
		ctx, m := t.Context(), on.load(t, fixture("phi3_long"))
		steps := func(g *Generation) *tensor.Tensor { return must(g.Trace.Get("logits")).Slice(0, 22, 36) }
		keeping := append(options, Keep("logits"))
		requireNear(t, want["logits"], steps(must(m.Generate(ctx, text, keeping...))), on.tolerance, "steps")
		require.Equal(t, ids[23:], must(m.Generate(ctx, text, options...)).Tokens, "with nothing kept")
		require.Equal(t, ids[33:], must(m.Generate(ctx, ids[:33], append(options, MaxTokens(4))...)).Tokens, "from past it")
		if on != onCPU {
			return
		}
		all := must(m.LogitsAll(ctx, [][]int{ids[:31], ids[:30], ids[:24]}, Positions(-1)))
		requireNear(t, want["logits"].Take(0, []int{8, 7, 1}), tensor.Concat(0, all...), on.tolerance, "in a batch")
		requireNear(t, want["logits"], steps(must(m.GenerateAll(ctx, [][]int{ids[:3], ids[:23]}, keeping...))[1]), on.tolerance, "beside another")

		// An edit of the prompt alone stays one when the text runs again.
		edited := must(m.With(ctx, Edit("layer.0.o_proj", Zero(), InPhase(PrefillPhase))))
		g := must(edited.Generate(ctx, text, keeping...))
		whole := must(m.With(ctx, Edit("layer.0.o_proj", Zero(), Positions(runner.Span(0, 23)...))))
		requireNear(t, must(whole.Logits(ctx, g.Trace.Tokens, Positions(-1))), steps(g).Slice(0, 13, 14), on.tolerance, "edited")
	})
}

func TestAChatReusesNoCacheAcrossLongRoPEsSwitch(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, fixture("phi3_long"))
	chat := func(tokens int) *Generation {
		return must(m.Chat(ctx, "Hello there", MaxTokens(tokens), Temperature(0), EndTokens(), KeepLogProbs()))
	}
	first := chat(4)
	require.Positive(t, chat(20).Stats.ReusedTokens)
	again := chat(4)
	require.Zero(t, again.Stats.ReusedTokens)
	require.Equal(t, first.LogProbs, again.LogProbs)
}
