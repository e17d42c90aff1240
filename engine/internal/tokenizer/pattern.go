package tokenizer

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// matchTimeout stops a pattern that backtracks without end.
const matchTimeout = 5 * time.Second

// span is bytes [start, end) of a text.
type span struct {
	start, end int
	matched    bool
}

// finder returns a pattern's matches in a text, in order.
type finder func(text string) ([]span, error)

func (p Pattern) finder() (finder, error) {
	switch {
	case p.String != "":
		return findLiteral(p.String), nil
	case p.Regex != "":
		return findRegex(p.Regex)
	}
	return nil, errors.New("its pattern is empty")
}

func findLiteral(literal string) finder {
	return func(text string) ([]span, error) {
		var matches []span
		for at := 0; ; {
			skipped := strings.Index(text[at:], literal)
			if skipped < 0 {
				return matches, nil
			}
			at += skipped + len(literal)
			matches = append(matches, span{at - len(literal), at, true})
		}
	}
}

// findRunes matches each character for which is holds, one at a time.
func findRunes(is func(rune) bool) finder {
	return func(text string) ([]span, error) {
		var matches []span
		for at, r := range text {
			if is(r) {
				matches = append(matches, span{at, at + utf8.RuneLen(r), true})
			}
		}
		return matches, nil
	}
}

// findRegex compiles a pattern written for Oniguruma, in which ^ and $ match at every line.
func findRegex(pattern string) (finder, error) {
	// Our library would accept these two, with another meaning.
	for _, construct := range []string{"&&", "[:"} {
		if at := strings.Index(pattern, construct); at >= 0 && strings.Count(pattern[:at], "[") > strings.Count(pattern[:at], "]") {
			return nil, fmt.Errorf("the pattern %q has %s in a character class, which is not supported", pattern, construct)
		}
	}
	re, err := regexp2.Compile(pattern, regexp2.Multiline)
	if err != nil {
		return nil, err
	}
	re.MatchTimeout = matchTimeout
	return func(text string) ([]span, error) {
		found, err := re.FindAllStringIndex(text, -1)
		if err != nil { // its message quotes the whole text
			return nil, fmt.Errorf("the tokenizer's pattern %q backtracks too much on this text", pattern)
		}
		matches := make([]span, len(found))
		for i, m := range found {
			matches[i] = span{m[0], m[1], true}
		}
		return matches, nil
	}, nil
}

// cover returns the matches in text and the gaps between them, in order.
func (find finder) cover(text string) ([]span, error) {
	matches, err := find(text)
	spans, at := make([]span, 0, len(matches)+1), 0
	for _, m := range matches {
		if at < m.start {
			spans = append(spans, span{at, m.start, false})
		}
		spans, at = append(spans, m), m.end
	}
	if at < len(text) {
		spans = append(spans, span{at, len(text), false})
	}
	return spans, err
}

func (find finder) replace(text, replacement string) (string, error) {
	spans, err := find.cover(text)
	var out strings.Builder
	for _, s := range spans {
		if s.matched {
			out.WriteString(replacement)
		} else {
			out.WriteString(text[s.start:s.end])
		}
	}
	return out.String(), err
}
