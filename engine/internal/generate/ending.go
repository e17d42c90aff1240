package generate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Why a text ends.
const (
	atEndToken  = "end token"
	atStop      = "stop string"
	atMaxTokens = "max tokens"
	atContext   = "context"
)

// ending decides where a generation ends.
type ending struct {
	tokens  []int
	text    *Writer
	limit   int
	atLimit string
}

func newEnding(m *model.Model, p runner.Prompt, s *call.Settings) (*ending, error) {
	stated := m.Files().Generation
	e := &ending{tokens: s.EndTokens, limit: maxTokens(stated, p.Length, s), atLimit: atMaxTokens}
	switch room := m.Context() - p.Length; {
	case room == 0:
		return nil, fmt.Errorf("the prompt fills the context of %d tokens, and leaves no room for more: "+
			"shorten it%s", p.Length, m.OrMoreContext(p.Length+1))
	case room < e.limit:
		e.limit, e.atLimit = room, atContext
	}
	if err := prompt.CheckIDs(e.tokens, m.Transformer.Vocabulary); err != nil {
		return nil, fmt.Errorf("EndTokens: %w", err)
	}
	if e.tokens == nil {
		e.tokens = stated.EndTokens
	}

	switch t, err := m.Files().Tokenizer(); {
	case err == nil:
		e.text = &Writer{Stream: t.Stream(p.Tokens), Stops: s.Stops, Write: s.OnText}
		if s.Stops == nil {
			e.text.Stops = stated.StopStrings
		}
	case len(s.Stops) > 0:
		return nil, fmt.Errorf("stop strings need a tokenizer: %w", err)
	default:
		s.Warn(fmt.Sprintf("the result has Tokens but no Text, since %v", err))
		e.text = &Writer{}
	}
	return e, nil
}

// maxTokens is the most new tokens that the options, or else the model's files, allow.
func maxTokens(stated checkpoint.Generation, promptLength int, s *call.Settings) int {
	const usual = 256
	if limit := cmp.Or(s.MaxTokens, call.First(0, stated.MaxNewTokens)); limit > 0 {
		return limit
	}
	if stated.MaxLength > promptLength {
		return stated.MaxLength - promptLength
	}
	if stated.MaxLength > 0 {
		s.Warn(fmt.Sprintf("the prompt already fills the model's max_length of %d tokens, so up to %d more are "+
			"generated: set MaxTokens", stated.MaxLength, usual))
	}
	return usual
}

// after takes the last of the tokens so far, and says why the text ends there, if it does.
func (e *ending) after(tokens []int) string {
	switch token := tokens[len(tokens)-1]; {
	case slices.Contains(e.tokens, token):
		return atEndToken
	case e.text.Add(token):
		return atStop
	case len(tokens) == e.limit:
		return e.atLimit
	}
	return ""
}
