package figure

import (
	"regexp"
	"strconv"
	"unicode/utf8"
)

// fragment matches a byte that is only part of a character, as a tokenizer writes it, or else one character.
var fragment = regexp.MustCompile(`(?s)<0x([89A-F][0-9A-F])>|.`)

// running returns tokens as they read in a text. A character that several tokens share goes to the one that completes
// it, which may leave the others empty. Bytes that make no character stay as they are.
func running(tokens []string) []string {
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
	texts := make([]string, len(tokens))
	for len(parts) > 0 {
		r, size := utf8.DecodeRune(each(parts[:min(utf8.UTFMax, len(parts))], func(p part) byte { return p.value }))
		text := parts[0].text
		if size > 1 {
			text = Token(string(r))
		}
		texts[parts[size-1].token] += text
		parts = parts[size:]
	}
	return texts
}
