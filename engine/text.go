package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
)

var errEmptyPrompt = errors.New("the prompt is empty: give it at least one token")

// tokenizer returns the model's tokenizer, which lives on the host, or says why there is none.
func (m *Model) tokenizer() (*tokenizer.Tokenizer, error) {
	if err := m.enter(); err != nil {
		return nil, err
	}
	defer m.leave()
	return m.family.files.Tokenizer()
}

// Encode returns a text's token ids as tokenizer.json gives them by default, so with a beginning token if the model has one.
func (m *Model) Encode(text string) ([]int, error) {
	t, err := m.tokenizer()
	if err != nil {
		return nil, err
	}
	return t.Encode(text)
}

// Decode returns the text of token ids, special tokens included.
func (m *Model) Decode(ids []int) (string, error) {
	t, err := m.tokenizer()
	if err == nil {
		err = checkIDs(ids, max(m.config.Vocabulary, t.Size()))
	}
	if err != nil {
		return "", err
	}
	return t.Decode(ids), nil
}

// Token returns the id of a text that is exactly one token, such as " Mary".
func (m *Model) Token(text string) (int, error) {
	t, err := m.tokenizer()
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
	return 0, fmt.Errorf("%q is not one token but %d: %q", text, len(ids), m.Pieces(ids))
}

// Pieces labels each token for display: " Mary", "<0xE2>" for a part of a character, or "#123" for an id that has no text.
func (m *Model) Pieces(ids []int) []string {
	t, err := m.family.files.Tokenizer()
	pieces := make([]string, len(ids))
	for i, id := range ids {
		if err == nil && id >= 0 && id < t.Size() && !m.isTower {
			pieces[i] = t.Text(id)
		} else {
			pieces[i] = fmt.Sprintf("#%d", id)
		}
	}
	return pieces
}

// tokens returns a prompt's ids in a new slice, once it is sure that the model can run them.
func (m *Model) tokens(prompt any) (ids []int, err error) {
	switch prompt := prompt.(type) {
	case string:
		if prompt == "" {
			return nil, errEmptyPrompt
		}
		if ids, err = m.Encode(prompt); err != nil {
			return nil, err
		}
	case []int:
		ids = slices.Clone(prompt)
	case []Message:
		return nil, errors.New("a prompt is a string or an []int, not messages: give them to Chat, or to ChatPrompt for their ids")
	default:
		return nil, fmt.Errorf("a prompt is a string or an []int, not %T", prompt)
	}
	switch {
	case len(ids) == 0:
		return nil, errEmptyPrompt
	case len(ids) > m.context():
		return nil, fmt.Errorf("the prompt has %d tokens, but the context holds %d: shorten it, or raise ContextLength", len(ids), m.context())
	}
	return ids, checkIDs(ids, m.config.Vocabulary)
}

func checkIDs(ids []int, vocabulary int) error {
	if i := slices.IndexFunc(ids, func(id int) bool { return id < 0 || id >= vocabulary }); i >= 0 {
		return fmt.Errorf("token id %d, at index %d, is out of range: the vocabulary goes from 0 to %d", ids[i], i, vocabulary-1)
	}
	return nil
}
