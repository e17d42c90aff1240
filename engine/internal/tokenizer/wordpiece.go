package tokenizer

import (
	"fmt"
	"unicode/utf8"
)

// wordPiece is BERT's model: it takes the longest token that starts a word, again and again.
type wordPiece struct {
	Model
	unknown int
	longest int // token, in bytes
}

func newWordPiece(m *Model) (model, error) {
	unknown, ok := m.Vocabulary.IDs[m.Unknown]
	if !ok {
		return nil, fmt.Errorf("the unk_token %q is not in the vocabulary", m.Unknown)
	}
	if m.MaxWordLength <= 0 {
		return nil, fmt.Errorf("max_input_chars_per_word is %d, and must be positive", m.MaxWordLength)
	}
	w := &wordPiece{Model: *m, unknown: unknown}
	for token := range m.Vocabulary.IDs {
		w.longest = max(w.longest, len(token))
	}
	return w, nil
}

// encode makes the whole word unknown if it is too long, or if any part of it has no token.
func (w *wordPiece) encode(ids []int, word string) []int {
	if utf8.RuneCountInString(word) > w.MaxWordLength {
		return append(ids, w.unknown)
	}
	before := len(ids)
	for prefix := ""; word != ""; prefix = w.SubwordPrefix {
		end := min(len(word), w.longest)
		for ; end > 0; end-- {
			if id, ok := w.Vocabulary.IDs[prefix+word[:end]]; ok {
				ids, word = append(ids, id), word[end:]
				break
			}
		}
		if end == 0 {
			return append(ids[:before], w.unknown)
		}
	}
	return ids
}
