package engine

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChatContinuesItsFinalMessage(t *testing.T) {
	messages := []Message{{"user", "Where?"}, {"assistant", "It is"}}
	for _, name := range []string{"llama", "lfm2"} { // the second has a state that cannot be rewound
		m, ctx := onCPU.load(t, fixture(name)), t.Context()
		ids := must(m.ChatPrompt(messages, ContinueFinalMessage()))
		require.Equal(t, "<bos>u: Where?\na: It is", must(m.Decode(ids)))
		require.Equal(t, ids, must(m.ChatPrompt(messages, TemplateValue("continue_final_message", true))))

		want := must(m.Generate(ctx, ids, MaxTokens(4), EndTokens())).Tokens
		for range 2 { // the second time from the caches of the first
			require.Equal(t, want, must(m.Chat(ctx, messages, ContinueFinalMessage(), MaxTokens(4), EndTokens())).Tokens)
		}
	}
}
