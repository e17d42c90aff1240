package generate

import (
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
)

// newSampling returns how the tokens of one sequence are chosen, with those that the model's files rule out.
func newSampling(m *model.Model, promptLength int, ends []int, s *call.Settings) (backend.Sampling, error) {
	stated, vocabulary := m.Files().Generation, m.Transformer.Vocabulary
	sampling := s.Sampling(stated)
	if stated.Fault != nil {
		return sampling, stated.Fault
	}
	if sampling.MinP < 0 || sampling.MinP > 1 {
		return sampling, fmt.Errorf("the model's min_p is %v, but it must be from 0 to 1", sampling.MinP)
	}
	if warning := stated.Warning(sampling.Temperature > 0); warning != "" {
		s.Warn(warning)
	}

	// These lists may name tokens that the model lacks, as they may in transformers and llama.cpp.
	known := func(ids []int) []int {
		return slices.DeleteFunc(slices.Clone(ids), func(id int) bool { return id < 0 || id >= vocabulary })
	}
	sampling.Suppressed = known(stated.Suppressed)
	sampling.Bans = backend.Bans{
		PromptLength: promptLength,
		NotFirst:     known(stated.SuppressedFirst),
		MinLength:    stated.MinLength,
		Ends:         known(ends),
		NGram:        max(stated.NGram, 0),
	}
	if stated.MinNewTokens != nil {
		sampling.Bans.MinLength = promptLength + min(*stated.MinNewTokens, m.Context())
	}
	for _, word := range stated.BadWords {
		if err := prompt.CheckIDs(word, vocabulary); err != nil {
			return sampling, fmt.Errorf("the model's bad_words_ids: %w", err)
		}
		switch {
		case len(word) > 1:
			sampling.Bans.Phrases = append(sampling.Bans.Phrases, word)
		case len(word) == 1 && !slices.Contains(ends, word[0]): // transformers lets a text end regardless
			sampling.Suppressed = append(sampling.Suppressed, word[0])
		}
	}
	return sampling, nil
}
