package doppler

import (
	"context"
	"fmt"
	"strings"

	"github.com/dopplernb/dopplernb/engine"
)

type (
	// Message is one turn of a chat: its Role is "system", "user" or "assistant".
	Message = engine.Message
	// Stats counts a generation's tokens, and times its prefill and decode.
	Stats = engine.Stats
)

// Generation is generated text.
type Generation struct {
	// Text and Tokens hold only what is new, without the prompt.
	Text   string
	Tokens []int
	// Ended is why it stopped: "end token", "stop string", "max tokens" or "context".
	Ended string
	Stats Stats
	// Trace holds the tensors that Keep asked for, of the prompt and of each new token.
	Trace *Trace

	streamedIn context.Context // the cell that printed the text, which need not show it twice
}

// String returns the text.
func (g *Generation) String() string { return g.Text }

// Generate continues a prompt, and prints the text as it comes unless Quiet is given. Sampling follows the model's own settings.
//
// Options: MaxTokens, Temperature, TopK, TopP, RepetitionPenalty, Seed, Stop, EndTokens, Keep, Quiet.
func (m *Model) Generate(prompt any, options ...Option) *Generation {
	return stream(m.model.Generate, prompt, options)
}

// Chat answers a question (a string) or continues a conversation ([]Message) through the model's chat template.
// A conversation's unchanged start is not computed again.
//
// Options: those of Generate, and TemplateValue.
func (m *Model) Chat(prompt any, options ...Option) *Generation {
	return stream(m.model.Chat, prompt, options)
}

// ChatPrompt returns the token ids that Chat would run, for Trace, Logits or Compare.
func (m *Model) ChatPrompt(prompt any, options ...Option) []int {
	return must(m.model.ChatPrompt(prompt, options...))
}

func stream(generate func(context.Context, any, ...Option) (*engine.Generation, error), prompt any, options []Option) *Generation {
	var streamedIn context.Context
	ctx, lineOpen := Context(), false
	printing := engine.OnText(func(text string) {
		if text != "" {
			fmt.Print(text)
			streamedIn, lineOpen = ctx, !strings.HasSuffix(text, "\n")
		}
	})
	g, err := generate(ctx, prompt, reporting("Generate", append([]Option{printing}, options...))...)
	if lineOpen {
		fmt.Println()
	}
	check(err)
	return &Generation{Text: g.Text, Tokens: g.Tokens, Ended: g.Ended, Stats: g.Stats, Trace: wrapTrace(g.Trace), streamedIn: streamedIn}
}
