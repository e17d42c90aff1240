package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/generate"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
	prompts "github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Generation is the result of Generate or Chat. Text and Tokens hold only what is new, without the prompt.
type Generation struct {
	Text   string // what is new, less the end token or stop string; empty, with a warning, if there is no tokenizer
	Tokens []int  // the new ids, down to the one that ended the text, as transformers gives them
	Ended  string // why: "end token", "stop string", "max tokens" or "context"
	Stats  Stats
	// Trace holds what Keep asked for, at the prompt's tokens and every new one but the last, which is never run.
	Trace *Trace
	// LogProbs has the model's own log-probability of each of Tokens, if KeepLogProbs asked for them.
	LogProbs *tensor.Tensor
}

func (g *Generation) String() string { return g.Text }

// Stats counts a generation's tokens, and times its prefill and decode.
type Stats struct {
	PromptTokens int
	ReusedTokens int // of the prompt's, those that were still in the cache from an earlier Chat, or that a batch shared
	NewTokens    int
	Prefill      time.Duration // until the first new token
	Decode       time.Duration // from then on
}

// PrefillRate is the number of the prompt's tokens that were run in a second.
func (s Stats) PrefillRate() float64 { return profile.Rate(s.PromptTokens-s.ReusedTokens, s.Prefill) }

// DecodeRate is the number of tokens generated in a second, after the first.
func (s Stats) DecodeRate() float64 { return profile.Rate(s.NewTokens-1, s.Decode) }

func (s Stats) String() string {
	reused := ""
	if s.ReusedTokens > 0 {
		reused = fmt.Sprintf(" (%d reused)", s.ReusedTokens)
	}
	return fmt.Sprintf("%d prompt tokens%s at %.1f/s, %d new tokens at %.1f/s",
		s.PromptTokens, reused, s.PrefillRate(), s.NewTokens, s.DecodeRate())
}

func newGeneration(g *generate.Result) *Generation {
	if g == nil {
		return nil
	}
	made := &Generation{Text: g.Text, Tokens: g.Tokens, Ended: g.Ended, Stats: Stats(g.Stats), Trace: newTrace(g.Trace)}
	if g.LogProbs != nil {
		made.LogProbs = runner.Adopt(g.LogProbs, len(g.LogProbs))
	}
	return made
}

func wrapGeneration(g *generate.Result, err error) (*Generation, error) { return newGeneration(g), err }

// Generate continues a prompt: a string, or token ids as an []int. Sampling follows the model's own settings.
//
// In a program, a call that fails or is cancelled on the way returns what it has with the error, and Ended is empty.
func (m *Model) Generate(ctx context.Context, prompt any, options ...Option) (*Generation, error) {
	return predicting(m, "Generate", options, func(s *call.Settings) (*Generation, error) {
		return wrapGeneration(generate.Text(ctx, m.model, prompt, s))
	})
}

// Message is one turn of a chat. Its Role is "system", "user" or "assistant".
type Message struct {
	Role    string
	Content string
}

// Chat generates the assistant's reply, through the model's chat template. The prompt is a user's message as a string,
// or the whole conversation as a []Message. Whatever it shares with the last chat is not run again, unless tensors are
// kept or patched.
func (m *Model) Chat(ctx context.Context, prompt any, options ...Option) (*Generation, error) {
	return predicting(m, "Chat", options, func(s *call.Settings) (*Generation, error) {
		return wrapGeneration(generate.Chat(ctx, m.model, conversation(prompt), s))
	})
}

// ChatPrompt returns the token ids that Chat would continue, for Trace, Logits or Compare.
func (m *Model) ChatPrompt(prompt any, options ...Option) ([]int, error) {
	return within(m, "ChatPrompt", options, func(s *call.Settings) ([]int, error) {
		prompts.WarnOfRoles(conversation(prompt), s)
		return prompts.Chat(m.model, conversation(prompt), s.TemplateValues, s.Pictures)
	})
}

func conversation(prompt any) any {
	if given, ok := prompt.([]Message); ok {
		return messages(given)
	}
	return prompt
}

func messages(given []Message) []chat.Message {
	return convert(given, func(m Message) chat.Message { return chat.Message{Role: m.Role, Content: m.Content} })
}
