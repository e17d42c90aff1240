package engine

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
)

// varied gives text that does not repeat itself, as a random model's greedy text does.
func varied(options ...Option) []Option {
	return append([]Option{Temperature(3), Seed(5), EndTokens(), MaxTokens(40)}, options...)
}

func TestGreedyTokensAreTheLikeliest(t *testing.T) {
	each(t, everyTarget, func(t *testing.T, on target) {
		m := on.load(t, fixture("qwen2"))
		g := must(m.Generate(t.Context(), text, MaxTokens(40), EndTokens()))
		ids := append(must(m.Encode(text)), g.Tokens[:39]...)
		require.Equal(t, must(m.Logits(t.Context(), ids)).ArgMax()[22:], g.Tokens)
		require.Equal(t, must(m.Decode(g.Tokens)), g.Text)
		require.Equal(t, "max tokens", g.Ended)
		require.Equal(t, Stats{PromptTokens: 23, NewTokens: 40, Prefill: g.Stats.Prefill, Decode: g.Stats.Decode}, g.Stats)
	})
}

func TestASeedMeansTheSameEverywhere(t *testing.T) {
	sampled := varied(TopK(20), TopP(0.9), RepetitionPenalty(1.3))
	want := must(onCPU.load(t, fixture("qwen2")).Generate(t.Context(), text, sampled...)).Tokens
	each(t, []target{onCPU, onXLA, onExact}, func(t *testing.T, on target) {
		m := on.load(t, fixture("qwen2"))
		require.Equal(t, want, must(m.Generate(t.Context(), text, sampled...)).Tokens)
		require.Equal(t, want, must(m.Generate(t.Context(), text, append(sampled, Keep("logits"))...)).Tokens, "sampled on the host")
		require.NotEqual(t, want, must(m.Generate(t.Context(), text, append(sampled, Seed(6))...)).Tokens)
	})
}

func TestSamplesFollowTheDistribution(t *testing.T) {
	const draws, k = 2000, 4
	m := onCPU.load(t, fixture("llama"))
	top, ids := must(m.Logits(t.Context(), "a", Positions(-1))).Select(0, 0).TopK(k)
	counts := map[int]float64{}
	for seed := range draws {
		counts[must(m.Generate(t.Context(), "a", MaxTokens(1), Temperature(0.5), TopK(k), Seed(seed))).Tokens[0]]++
	}
	require.Len(t, counts, k)
	for i, p := range top.Div(0.5).Softmax(0).Floats() {
		require.InDelta(t, draws*p, counts[ids[i]], 4*math.Sqrt(float64(draws*p*(1-p))))
	}
}

func TestThePenaltyCoversPromptAndReply(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m := on.load(t, fixture("llama"))
		g := must(m.Generate(t.Context(), "abc", MaxTokens(10), EndTokens(), RepetitionPenalty(1000)))
		all := append(must(m.Encode("abc")), g.Tokens...)
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(all))), len(all), "a token came twice in %v", all)
	})
}

func TestSamplingDefaults(t *testing.T) {
	stated := checkpoint.Generation{Sample: new(true), Temperature: new(0.6), TopK: new(20), TopP: new(0.95), RepetitionPenalty: new(1.1)}
	unsampled := stated
	unsampled.Sample = nil
	for name, test := range map[string]struct {
		stated  checkpoint.Generation
		options []Option
		want    backend.Sampling
	}{
		"nothing":             {want: greedy},
		"the file":            {stated: stated, want: backend.Sampling{Temperature: 0.6, TopK: 20, TopP: 0.95, Penalty: 1.1}},
		"no do_sample":        {stated: unsampled, want: backend.Sampling{TopP: 1, Penalty: 1.1}},
		"options win":         {stated, []Option{TopK(0), RepetitionPenalty(1)}, backend.Sampling{Temperature: 0.6, TopP: 0.95, Penalty: 1}},
		"greedy by option":    {stated, []Option{Temperature(0)}, backend.Sampling{TopP: 1, Penalty: 1.1}},
		"top-p asks for more": {options: []Option{TopP(0.5)}, want: backend.Sampling{Temperature: 1, TopK: 50, TopP: 0.5, Penalty: 1}},
	} {
		s := &call.Settings{}
		require.NoError(t, take(s, "Generate", append(test.options, Seed(0))))
		require.Equal(t, test.want, s.Sampling(test.stated), name)
	}
}

func TestTextEnds(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m := on.load(t, fixture("llama"))
		whole := must(m.Generate(t.Context(), text, varied()...))

		stop := must(m.Decode(whole.Tokens[20:23]))
		var streamed strings.Builder
		g := must(m.Generate(t.Context(), text, varied(Stop("never said", stop), OnText(func(piece string) { streamed.WriteString(piece) }))...))
		require.Equal(t, must(m.Decode(whole.Tokens[:20])), g.Text)
		require.Equal(t, g.Text, streamed.String())
		require.Equal(t, whole.Tokens[:23], g.Tokens)
		require.Equal(t, "stop string", g.Ended)

		ends := []int{whole.Tokens[30], whole.Tokens[9]}
		at := slices.IndexFunc(whole.Tokens, func(id int) bool { return slices.Contains(ends, id) })
		g = must(m.Generate(t.Context(), text, varied(EndTokens(ends...))...))
		require.Equal(t, whole.Tokens[:at+1], g.Tokens)
		require.Equal(t, must(m.Decode(whole.Tokens[:at])), g.Text)
		require.Equal(t, "end token", g.Ended)

		var warning string
		short := must(m.With(t.Context(), ContextLength(30), OnWarning(func(message string) { warning = message })))
		g = must(short.Generate(t.Context(), text, varied()...))
		require.Equal(t, whole.Tokens[:7], g.Tokens)
		require.Equal(t, "context", g.Ended)
		require.Contains(t, warning, "context of 30")
	})
}

func TestGenerationConfigGivesTheDefaults(t *testing.T) {
	plain := onCPU.load(t, fixture("llama"))
	whole := must(plain.Generate(t.Context(), text, varied()...)).Tokens
	folder := copyFixture(t, "llama")
	writeFile(t, folder, "generation_config.json", `{"do_sample": true, "temperature": 3, "max_new_tokens": 6}`)
	require.Equal(t, whole[:6], must(onCPU.load(t, folder).Generate(t.Context(), text, Seed(5), EndTokens())).Tokens)

	writeFile(t, folder, "generation_config.json", `{"eos_token_id": [66, `+strconv.Itoa(whole[0])+`]}`)
	require.Equal(t, whole[:1], must(onCPU.load(t, folder).Generate(t.Context(), text, Temperature(3), Seed(5))).Tokens)
}

func TestCancellingKeepsTheTextAndTheModel(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m := on.load(t, fixture("lfm2"))
		want := must(m.Chat(t.Context(), "hi", varied()...))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		g, err := m.Chat(ctx, "hi", varied(MaxTokens(1000), OnText(func(string) { cancel() }))...)
		require.ErrorIs(t, err, context.Canceled)
		require.NotEmpty(t, g.Text)
		require.True(t, strings.HasPrefix(want.Text, g.Text))
		require.Equal(t, want.Tokens, must(m.Chat(t.Context(), "hi", varied()...)).Tokens)
	})
}

func TestChatReusesItsPrefix(t *testing.T) {
	each(t, []target{onCPU, onExact}, func(t *testing.T, on target) {
		brief := MaxTokens(6)
		for _, name := range []string{"llama", "gemma3", "qwen3_5"} {
			m, fresh := on.load(t, fixture(name)), on.load(t, fixture(name))
			reused := func(m *Model, messages []Message, options ...Option) int {
				g := must(m.Chat(t.Context(), messages, varied(append(options, brief)...)...))
				require.Equal(t, must(fresh.Generate(t.Context(), must(m.ChatPrompt(messages)), varied(brief)...)).Tokens, g.Tokens, name)
				return g.Stats.ReusedTokens
			}
			messages := []Message{{"user", "Tell me a story."}}
			require.Zero(t, reused(m, messages))
			history := len(must(m.ChatPrompt(messages, TemplateValue("add_generation_prompt", false))))
			require.Equal(t, must(m.Encode("u: Tell me a story.\n")), must(m.ChatPrompt(messages))[:history], "one beginning token")
			require.GreaterOrEqual(t, reused(m, messages), history, "the same again")

			messages = append(messages, Message{"assistant", "No."}, Message{"user", "Please?"})
			require.GreaterOrEqual(t, reused(m, messages), history, "a longer chat")
			messages[0].Content = "Tell me a joke."
			require.Less(t, reused(m, messages), history, "an edited chat")

			require.Zero(t, reused(m, messages, Keep("embed_out")))
			patched := must(m.With(t.Context(), Patch("embed_out", identity)))
			reused(m, messages)
			require.Zero(t, reused(patched, messages), "a patch sees every token")
			require.Zero(t, reused(m, messages), "and leaves nothing to reuse")
		}
	})
}
