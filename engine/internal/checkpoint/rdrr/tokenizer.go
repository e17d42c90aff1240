package rdrr

import (
	"embed"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
)

// templates holds the Jinja for each format of chat that a manifest can name.
//
//go:embed templates/*.jinja
var templates embed.FS

type tokenizerEntry struct {
	Type, File, SentencepieceModel string
	AddBOSToken, AddEOSToken       *bool
	BOSTokenID, EOSTokenID         *int
	EOSTokens                      []int
}

func (m *manifest) readTokenizer(folder string, model *foreign.Model) error {
	entry := m.Tokenizer
	if entry == nil {
		return nil
	}
	ends := slices.Concat(listed(entry.EOSTokenID), m.EndTokens, entry.EOSTokens)
	model.Config["eos_token_id"] = ends
	if entry.File == "" || entry.Type == "sentencepiece" {
		return fmt.Errorf("its tokenizer is %s %s, and only a bundled tokenizer.json is read; convert the model again from a folder that has one",
			entry.Type, entry.SentencepieceModel)
	}
	t, err := tokenizer.Read(filepath.Join(folder, entry.File))
	if err != nil {
		return err
	}
	starts := listed(entry.BOSTokenID)
	for _, token := range []string{"<bos>", "<|begin_of_text|>", "<|startoftext|>", "<s>"} {
		if id, ok := t.ID(token); ok && t.Special(id) {
			starts = append(starts, id)
		}
	}
	before, after := t.Affixes()
	if before, err = affix("addBosToken", entry.AddBOSToken, before, starts); err != nil {
		return err
	}
	if after, err = affix("addEosToken", entry.AddEOSToken, after, ends); err != nil {
		return err
	}
	if model.Tokenizer, err = t.WithAffixes(before, after); err != nil {
		return err
	}
	model.SpecialTokens = map[string]string{"bos_token": t.Decode(before)}
	if name := m.Inference.ChatTemplate.Type; name != "" {
		source, err := templates.ReadFile("templates/" + name + ".jinja")
		if err != nil {
			model.Warn("its chat template %q is not known, so it cannot chat", name)
			return nil
		}
		model.Templates = map[string]string{"default": string(source)}
	}
	return nil
}

func listed(id *int) []int {
	if id == nil {
		return nil
	}
	return []int{*id}
}

// affix applies a manifest's switch to what tokenizer.json puts at one end of a text.
func affix(key string, wanted *bool, own, candidates []int) ([]int, error) {
	switch {
	case wanted != nil && !*wanted:
		return nil, nil
	case wanted == nil || len(own) > 0:
		return own, nil
	case len(candidates) == 0:
		return nil, fmt.Errorf("tokenizer.%s is true, but nothing says which token that is", key)
	}
	return candidates[:1], nil
}
