package prompt

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/model"
)

var errEmpty = errors.New("the prompt is empty: give it at least one token")

// Tokens returns a prompt's ids in a new slice, once it is sure that the model can run them.
func Tokens(m *model.Model, value any) ([]int, error) {
	ids, err := AnyLength(m, value)
	if len(ids) > m.Context() {
		return nil, fmt.Errorf("the prompt has %d tokens, but the context holds %d: shorten it%s",
			len(ids), m.Context(), m.OrMoreContext(len(ids)))
	}
	return ids, err
}

// AnyLength is Tokens for a text that need not fit in the context.
func AnyLength(m *model.Model, value any) (ids []int, err error) {
	switch value := value.(type) {
	case string:
		if value == "" {
			return nil, errEmpty
		}
		t, err := m.Files().Tokenizer()
		if err != nil {
			return nil, err
		}
		if ids, err = t.Encode(value); err != nil {
			return nil, err
		}
	case []int:
		ids = slices.Clone(value)
	default:
		advice := "messages go to Chat, or to ChatPrompt for their ids"
		if isMany(value) {
			advice = "many go to TraceAll, LogitsAll, GenerateAll or ScoreAll"
		}
		return nil, fmt.Errorf("a prompt is a string or an []int, not %s; %s", call.TypeOf(value), advice)
	}
	if len(ids) == 0 {
		return nil, errEmpty
	}
	return ids, CheckIDs(ids, m.Transformer.Vocabulary)
}

// isMany reports whether a value is a list of prompts, be their messages the API's or ours.
func isMany(value any) bool {
	_, listed := List(value)
	return listed || call.TypeOf(value) == "[][]Message"
}

// CheckIDs refuses an id outside a vocabulary of that size.
func CheckIDs(ids []int, vocabulary int) error {
	if i := slices.IndexFunc(ids, func(id int) bool { return id < 0 || id >= vocabulary }); i >= 0 {
		return fmt.Errorf("token id %d, at index %d, is out of range: the vocabulary goes from 0 to %d",
			ids[i], i, vocabulary-1)
	}
	return nil
}

// Pieces labels each token for display. An id that has no text is shown as a number, and so is every patch of a tower.
func Pieces(m *model.Model, ids []int) []string {
	t, err := m.Files().Tokenizer()
	pieces := make([]string, len(ids))
	for i, id := range ids {
		if err == nil && id >= 0 && id < t.Size() && m.Graph.Rows == graph.Tokens {
			pieces[i] = t.Text(id)
		} else {
			pieces[i] = fmt.Sprintf("#%d", id)
		}
	}
	return pieces
}

// Token returns the id of a text that is exactly one token.
func Token(m *model.Model, text string) (int, error) {
	t, err := m.Files().Tokenizer()
	if err != nil {
		return 0, err
	}
	ids, err := t.EncodeBare(text)
	if err != nil {
		return 0, err
	}
	if len(ids) == 1 {
		return ids[0], nil
	}
	// A SentencePiece tokenizer puts a space before a text, which makes two tokens of one.
	if i := slices.IndexFunc(ids, func(id int) bool { return t.Text(id) == text }); i >= 0 {
		return ids[i], nil
	}
	return 0, fmt.Errorf("%q is not one token but %d: %q", text, len(ids), Pieces(m, ids))
}
