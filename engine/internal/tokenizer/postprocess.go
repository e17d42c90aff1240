package tokenizer

import (
	"errors"
	"fmt"
)

// affixes are the ids that a post-processor puts around those of a text.
type affixes struct{ before, after []int }

func newAffixes(s *Step) (affixes, error) {
	switch s.Type {
	case "ByteLevel": // changes offsets only
		return affixes{}, nil
	case "BertProcessing", "RobertaProcessing":
		class, hasClass := s.Class[1].(float64)
		separator, hasSeparator := s.Separator[1].(float64)
		if !hasClass || !hasSeparator {
			return affixes{}, errors.New("cls and sep must each be a token and its id")
		}
		return affixes{[]int{int(class)}, []int{int(separator)}}, nil
	case "TemplateProcessing":
		return templateAffixes(s)
	}
	return affixes{}, errUnsupported
}

func templateAffixes(s *Step) (affixes, error) {
	const maxIDs = 1024
	var result affixes
	side, texts := &result.before, 0
	for _, item := range s.Single {
		if item.SpecialToken == nil {
			side, texts = &result.after, texts+1
			continue
		}
		token, ok := s.SpecialTokens[item.SpecialToken.ID]
		if !ok {
			return affixes{}, fmt.Errorf("special_tokens lacks %q", item.SpecialToken.ID)
		}
		if *side = append(*side, token.IDs...); len(*side) > maxIDs {
			return affixes{}, fmt.Errorf("it adds more than %d tokens", maxIDs)
		}
	}
	if texts != 1 {
		return affixes{}, fmt.Errorf("its template holds the text %d times, not once", texts)
	}
	return result, nil
}
