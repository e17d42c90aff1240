package embedding

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
)

// encode returns each text's ids, and how many of them the pooling leaves out as the prompt's.
func encode(m *model.Model, texts []string, s *call.Settings) (encoded [][]int, promptTokens int, err error) {
	if len(texts) == 0 {
		return nil, 0, errors.New("there are no texts to embed")
	}
	prefix, err := promptNamed(m.Pooling, s.EmbedAs)
	if err != nil {
		return nil, 0, err
	}
	e, err := newEncoder(m, s.EmbedAs)
	if err != nil {
		return nil, 0, err
	}
	if prefix != "" && m.Pooling.SkipsPrompt {
		if promptTokens, err = e.promptLength(prefix); err != nil {
			return nil, 0, err
		}
	}
	cutTexts := 0
	for i, text := range texts {
		ids, cut, err := e.encode(prefix + text)
		if err == nil {
			ids, err = prompt.Tokens(m, ids)
		}
		if err != nil {
			return nil, 0, fmt.Errorf("text %d: %w", i, err)
		}
		if cut {
			cutTexts++
		}
		encoded = append(encoded, ids)
	}
	if cutTexts > 0 {
		s.Warn(fmt.Sprintf("%d of %d texts were cut to the model's %d tokens", cutTexts, len(texts), e.limit))
	}
	return encoded, promptTokens, nil
}

func promptNamed(pooling *arch.Pooling, name string) (string, error) {
	if name == "" {
		return pooling.Prompt, nil
	}
	prefix, known := pooling.Prompts[name]
	if _, hasLength := pooling.MaxTokensAs[name]; !known && !hasLength {
		return "", fmt.Errorf("EmbedAs: the checkpoint has no prompt named %q; it has %q",
			name, slices.Sorted(maps.Keys(pooling.Prompts)))
	}
	return prefix, nil
}

// encoder tokenises with a model's own settings for embeddings.
type encoder struct {
	tokenizer *tokenizer.Tokenizer
	limit     int // the tokens around a text count too
	cutsLeft  bool
}

func newEncoder(m *model.Model, promptName string) (*encoder, error) {
	t, err := m.Files().Tokenizer()
	if err == nil && m.Pooling.LowerCase {
		t, err = t.Lowercased()
	}
	if err != nil {
		return nil, err
	}
	stated := cmp.Or(m.Pooling.MaxTokensAs[promptName], m.Pooling.MaxTokens, m.Context())
	e := &encoder{tokenizer: t, limit: min(stated, m.Context()), cutsLeft: t.CutsLeft()}
	if side := m.Pooling.CutSide; side != "" {
		e.cutsLeft = side == "left"
	}
	return e, nil
}

// encode reports whether the text was cut. The tokens around it are kept in any case.
func (e *encoder) encode(text string) (ids []int, cut bool, err error) {
	if ids, err = e.tokenizer.EncodeBare(text); err != nil {
		return nil, false, err
	}
	before, after := e.tokenizer.Affixes()
	room := e.limit - len(before) - len(after)
	cut = len(ids) > room && room > 0
	switch {
	case cut && e.cutsLeft:
		ids = ids[len(ids)-room:]
	case cut:
		ids = ids[:room]
	}
	return slices.Concat(before, ids, after), cut, nil
}

// promptLength counts as sentence-transformers does: the prompt by itself, less any special token at its end.
func (e *encoder) promptLength(prefix string) (int, error) {
	ids, _, err := e.encode(prefix)
	if len(ids) == 0 {
		return 0, err
	}
	if _, after := e.tokenizer.Affixes(); len(after) > 0 || e.tokenizer.Special(ids[len(ids)-1]) {
		return len(ids) - 1, nil
	}
	return len(ids), nil
}
