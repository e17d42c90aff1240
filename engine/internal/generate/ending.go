package generate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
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
	const defaultMaxTokens = 256
	stated := m.Files().Generation
	e := &ending{tokens: s.EndTokens, atLimit: atMaxTokens}
	e.limit = cmp.Or(s.MaxTokens, max(call.First(0, stated.MaxNewTokens), 0), defaultMaxTokens)
	switch room := m.Context() - p.Length; {
	case room == 0:
		return nil, fmt.Errorf("the prompt fills the context of %d tokens, and leaves no room for more: "+
			"shorten it, or raise ContextLength", p.Length)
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
