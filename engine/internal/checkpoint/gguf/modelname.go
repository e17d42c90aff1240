package gguf

import (
	"regexp"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
)

// GGUF cannot say that a token swallows the white space beside it, so llama.cpp goes by words in general.name:
// "phi3" or "phi-3" has special tokens swallow what follows them, and "modern-bert" has [MASK] swallow what is before.
var (
	phi3Word       = regexp.MustCompile(`(?i)(phi)-?(3)`)
	modernBERTWord = regexp.MustCompile(`(?i)(modern)-(bert)`)

	// phi3Exempt swallow nothing. Under Phi-3's name, llama.cpp refuses a file that lacks one of them, or </s>.
	phi3Exempt = []string{"<unk>", "<s>", "<|endoftext|>"}
)

// writeName has the name call for Phi-3's rule if the tokenizer follows that, and else for none.
func (d *Draft) writeName() {
	name := modernBERTWord.ReplaceAllString(d.Name, "${1}_${2}")
	switch follows := d.followsPhi3(); {
	case !follows:
		name = phi3Word.ReplaceAllString(name, "${1}_${2}")
	case !phi3Word.MatchString(name):
		name += " (Phi-3 tokenizer)"
	}
	d.set("general.name", name)
}

// followsPhi3 lets special tokens decide, since those that users add to a fine-tune seldom copy the rule.
func (d *Draft) followsPhi3() bool {
	if kind, _ := d.tokenizerKind(); kind == "none" {
		return false
	}
	added := slices.Clone(d.Tokenizer.Definition().AddedTokens)
	added = slices.DeleteFunc(added, func(token tokenizer.AddedToken) bool {
		id, _ := d.Tokenizer.ID(token.Content)
		return id >= d.Vocabulary // it is not written
	})
	swallowing := 0
	for _, token := range added {
		switch exempt := slices.Contains(phi3Exempt, token.Content); {
		case exempt && token.StripRight:
			return false
		case token.StripRight:
			swallowing++
		case token.Special && !exempt:
			swallowing--
		}
	}
	return swallowing > 0 && hasPhi3Tokens(added)
}

func hasPhi3Tokens(added []tokenizer.AddedToken) bool {
	return !slices.ContainsFunc(append([]string{"</s>"}, phi3Exempt...), func(content string) bool {
		return !slices.ContainsFunc(added, func(token tokenizer.AddedToken) bool { return token.Content == content })
	})
}

// applyName gives the tokens of a file that is read the rule that its name calls for.
func applyName(name string, added []tokenizer.AddedToken) {
	if phi3Word.MatchString(name) && hasPhi3Tokens(added) {
		for i, token := range added {
			added[i].StripRight = !slices.Contains(phi3Exempt, token.Content)
		}
	}
}
