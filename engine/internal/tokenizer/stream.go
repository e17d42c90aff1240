package tokenizer

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

const replacement = string(utf8.RuneError)

// Stream decodes tokens one at a time, and gives only whole characters.
type Stream struct {
	tokenizer *Tokenizer
	started   bool
	pending   string // the start of a character
}

// Stream returns a decoder for the tokens that follow prompt. The prompt matters because
// a text's first token may lose its space, and because it may end inside a character.
func (t *Tokenizer) Stream(prompt []int) *Stream {
	s := &Stream{tokenizer: t}
	for _, id := range prompt[max(len(prompt)-utf8.UTFMax, 0):] {
		s.Add(id)
	}
	return s
}

// Add returns the characters that id completes, which may be none.
func (s *Stream) Add(id int) string {
	bytes := s.tokenizer.bytes(id)
	if !s.started && bytes != "" {
		if s.started = true; utf8.ValidString(bytes) {
			return s.tokenizer.Decode([]int{id})
		}
	}
	bytes = s.pending + bytes
	whole := len(bytes)
	for at := max(whole-utf8.UTFMax+1, 0); at < whole; at++ {
		if !utf8.FullRuneInString(bytes[at:]) {
			whole = at
		}
	}
	s.pending = bytes[whole:]
	return validText(bytes[:whole])
}

// Flush ends the text. It returns U+FFFD if the last character is unfinished, and otherwise nothing.
func (s *Stream) Flush() string {
	rest := validText(s.pending)
	s.pending = ""
	return rest
}

// Text returns a token as people should see it, such as " Mary". A byte that
// is only part of a character shows as <0xE2>, and an id that is no token as <id 7>.
func (t *Tokenizer) Text(id int) string {
	spelling := t.Spelling(id)
	if spelling == "" {
		return fmt.Sprintf("<id %d>", id)
	}
	// A control token is no word, so it gets no space. A normaliser may have respelt it, and the decoder undoes that.
	if _, asAdded := t.added[spelling]; asAdded && t.Special(id) && utf8.ValidString(spelling) {
		return spelling
	}
	return replaceInvalid(t.bytes(id), func(bytes string) string {
		return strings.ReplaceAll(fmt.Sprintf("<0x% X>", bytes), " ", "><0x")
	})
}

func validText(bytes string) string {
	return replaceInvalid(bytes, func(string) string { return replacement })
}

// replaceInvalid replaces each stray byte and each unfinished character, as Unicode recommends.
func replaceInvalid(bytes string, replace func(invalid string) string) string {
	if utf8.ValidString(bytes) {
		return bytes
	}
	var out strings.Builder
	for bytes != "" {
		r, size := utf8.DecodeRuneInString(bytes)
		if r != utf8.RuneError || size > 1 {
			out.WriteRune(r)
		} else {
			for size < len(bytes) && !utf8.FullRuneInString(bytes[:size+1]) {
				size++
			}
			out.WriteString(replace(bytes[:size]))
		}
		bytes = bytes[size:]
	}
	return out.String()
}
