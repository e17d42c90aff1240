package figure

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"
)

// fragment matches a byte that is only part of a character, as a tokenizer writes it, or else one character.
var fragment = regexp.MustCompile(`(?s)<0x([89A-F][0-9A-F])>|.`)

// character is one of a text's, or a byte that makes none, with the indices of the tokens that hold it.
type character struct {
	text   string
	tokens []int
}

func charactersOf(tokens []string) []character {
	type part struct {
		token int
		text  string
		value byte // zero unless it is part of a character
	}
	var parts []part
	for i, token := range tokens {
		for _, match := range fragment.FindAllStringSubmatch(token, -1) {
			value, _ := strconv.ParseUint(match[1], 16, 8)
			parts = append(parts, part{i, match[0], byte(value)})
		}
	}
	var characters []character
	for len(parts) > 0 {
		r, size := utf8.DecodeRune(each(parts[:min(utf8.UTFMax, len(parts))], func(p part) byte { return p.value }))
		text := parts[0].text
		if size > 1 {
			text = Token(string(r))
		}
		holders := slices.Compact(each(parts[:size], func(p part) int { return p.token }))
		characters, parts = append(characters, character{text, holders}), parts[size:]
	}
	return characters
}

// running returns tokens as they read in a text. A character that several tokens share goes to the one that completes
// it, which may leave the others empty. Bytes that make no character stay as they are.
func running(tokens []string) []string {
	texts := make([]string, len(tokens))
	for _, c := range charactersOf(tokens) {
		texts[slices.Max(c.tokens)] += c.text
	}
	return texts
}

// withCharacters returns labels for the tokens at some positions. A character that neighbours share shows on each of
// them, as 東[1/2] and 東[2/2]. Bytes whose neighbours are not there stay as they are.
func withCharacters(tokens []string, positions []int) []string {
	labels := make([]string, len(tokens))
	start := 0
	for end := 1; end <= len(tokens); end++ {
		if end < len(tokens) && positions[end] == positions[end-1]+1 {
			continue
		}
		for _, c := range charactersOf(tokens[start:end]) {
			for i, token := range c.tokens {
				labels[start+token] += c.text
				if len(c.tokens) > 1 {
					labels[start+token] += fmt.Sprintf("[%d/%d]", i+1, len(c.tokens))
				}
			}
		}
		start = end
	}
	return labels
}
