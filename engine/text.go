package engine

import (
	"context"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/embedding"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Encode returns a text's token ids as the model's tokenizer gives them by default, so with a beginning token if it
// has one.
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
	if err != nil {
		return "", err
	}
	if err := prompt.CheckIDs(ids, max(m.model.Transformer.Vocabulary, t.Size())); err != nil {
		return "", err
	}
	return t.Decode(ids), nil
}

func (m *Model) tokenizer() (*tokenizer.Tokenizer, error) {
	return within(m, "", nil, func(*call.Settings) (*tokenizer.Tokenizer, error) { return m.model.Files().Tokenizer() })
}

// Token returns the id of a text that is exactly one token, such as " Mary".
func (m *Model) Token(text string) (int, error) {
	return within(m, "", nil, func(*call.Settings) (int, error) { return prompt.Token(m.model, text) })
}

// Pieces labels each token for display: " Mary", "<0xE2>" for a part of a character, or "#123" for an id with no text.
func (m *Model) Pieces(ids []int) []string { return prompt.Pieces(m.model, ids) }

// Embed returns a vector for each text, [texts, width], as sentence-transformers does: with the checkpoint's own
// prompt, greatest length, pooling, dense layers, normalisation and width. A text that is too long is cut at the end
// that the checkpoint names, with a warning.
func (m *Model) Embed(ctx context.Context, texts []string, options ...Option) (*tensor.Tensor, error) {
	return within(m, "Embed", options, func(s *call.Settings) (*tensor.Tensor, error) {
		return embedding.Embed(ctx, m.model, texts, s)
	})
}
