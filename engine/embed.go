package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// packedTokens is about how many tokens of short texts run together.
const packedTokens = 2048

// EmbedAs puts one of the checkpoint's named prompts, such as "query" or "document", before each text. For Embed.
func EmbedAs(promptName string) Option {
	return option("EmbedAs", inEmbed, func(s *settings) error {
		s.embedAs = promptName
		return nil
	})
}

// Embed returns a vector for each text, [texts, width], as sentence-transformers does: with the checkpoint's own prompt,
// greatest length, pooling, dense layers and normalisation. A text that is too long is cut, with a warning.
func (m *Model) Embed(ctx context.Context, texts []string, options ...Option) (*tensor.Tensor, error) {
	s, err := m.begin(inEmbed, options)
	if err != nil {
		return nil, err
	}
	defer m.leave()
	pooling := m.described.Pooling
	if pooling == nil {
		return nil, fmt.Errorf("%s does not say how to pool a text, as modules.json does: say so with Config(\"pooling\", map[string]any{\"mode\": \"mean\", \"normalize\": true})",
			m.family.name)
	}
	encoded, promptTokens, err := m.encodeTexts(texts, pooling, s)
	if err != nil {
		return nil, err
	}
	progress := Progress{Task: "embedding", Unit: "tokens"}
	for _, ids := range encoded {
		progress.Total += int64(len(ids))
	}
	most := packedTokens
	if slices.ContainsFunc(m.changes, func(c change) bool { return c.edit != nil }) {
		most = 0 // a patch is shown one text at a time, so that its positions mean something
	}
	var vectors []float32
	for len(encoded) > 0 {
		count, tokens := 1, len(encoded[0])
		for ; count < len(encoded) && tokens+len(encoded[count]) <= most; count++ {
			tokens += len(encoded[count])
		}
		states, err := m.encodePack(ctx, encoded[:count], tokens, s)
		if err != nil {
			return nil, err
		}
		for _, ids := range encoded[:count] {
			size := len(ids) * m.nodes[finalNorm].Last()
			vectors, states = append(vectors, pooling.Pool(states[:size], len(ids), promptTokens)...), states[size:]
		}
		encoded, progress.Done = encoded[count:], progress.Done+int64(tokens)
		if int64(tokens) < progress.Total {
			s.report(progress)
		}
	}
	return adopted(vectors, len(texts), len(vectors)/len(texts)), nil
}

// encodePack returns the final states of some texts, one after another.
func (m *Model) encodePack(ctx context.Context, texts [][]int, tokens int, s *settings) ([]float32, error) {
	recorder, sequence := runner.NewRecorder(nil, tokens), m.runner.Begin(s.warn)
	defer sequence.End()
	if err := sequence.Pack(ctx, texts, runner.Work{Keep: []string{finalNorm}, Observe: recorder.Observe}); err != nil {
		return nil, err
	}
	return recorder.Record(m.nodes[finalNorm], tokens).Data, nil
}

// encodeTexts returns each text's ids, and how many of them are the prompt's.
func (m *Model) encodeTexts(texts []string, pooling *arch.Pooling, s *settings) (encoded [][]int, promptTokens int, err error) {
	if len(texts) == 0 {
		return nil, 0, errors.New("there are no texts to embed")
	}
	prompt, known := pooling.Prompts[s.embedAs]
	if s.embedAs == "" {
		prompt = pooling.Prompt
	} else if !known {
		return nil, 0, fmt.Errorf("EmbedAs: the checkpoint has no prompt named %q; it has %q", s.embedAs, slices.Sorted(maps.Keys(pooling.Prompts)))
	}
	t, err := m.family.files.Tokenizer()
	if err != nil {
		return nil, 0, err
	}
	encode := func(text string) ([]int, error) {
		if pooling.LowerCase {
			text = strings.ToLower(text)
		}
		return t.Encode(text)
	}
	before, after := t.Affixes()
	if prompt != "" {
		ids, err := encode(prompt)
		if err != nil {
			return nil, 0, err
		}
		promptTokens = len(ids) - len(after)
	}
	limit, cut := m.context(), 0
	if pooling.MaxTokens > 0 {
		limit = min(limit, pooling.MaxTokens)
	}
	for i, text := range texts {
		ids, err := encode(prompt + text)
		if len(ids) > limit && limit > len(before)+len(after) {
			ids, cut = append(ids[:limit-len(after)], after...), cut+1
		}
		if err == nil {
			ids, err = m.tokens(ids)
		}
		if err != nil {
			return nil, 0, fmt.Errorf("text %d: %w", i, err)
		}
		encoded = append(encoded, ids)
	}
	if cut > 0 {
		s.warn(fmt.Sprintf("%d of %d texts were cut to the model's %d tokens", cut, len(texts), limit))
	}
	return encoded, promptTokens, nil
}
