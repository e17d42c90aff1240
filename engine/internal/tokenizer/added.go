package tokenizer

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// piece is a part of the text on its way to becoming words.
type piece struct {
	text  string
	first bool // it starts the whole text
}

func (p piece) slice(start, end int) piece { return piece{p.text[start:end], p.first && start == 0} }

// addedTokens finds whole tokens in a text: the leftmost, and there the longest.
type addedTokens struct {
	tokens  map[string]AddedToken
	lengths [256][]int // of the tokens that start with each byte, rising
}

func (a *addedTokens) add(token AddedToken) {
	if token.Content == "" {
		return
	}
	if a.tokens == nil {
		a.tokens = map[string]AddedToken{}
	}
	a.tokens[token.Content] = token
	lengths := &a.lengths[token.Content[0]]
	if at, found := slices.BinarySearch(*lengths, len(token.Content)); !found {
		*lengths = slices.Insert(*lengths, at, len(token.Content))
	}
}

// match returns the longest token that text starts with.
func (a *addedTokens) match(text string) (AddedToken, bool) {
	for _, length := range slices.Backward(a.lengths[text[0]]) {
		if length <= len(text) {
			if token, ok := a.tokens[text[:length]]; ok {
				return token, true
			}
		}
	}
	return AddedToken{}, false
}

// split calls found for each token in p and between for the text around them, in order.
func (a *addedTokens) split(p piece, found func(id int), between func(piece) error) error {
	done, spaceEnd := 0, 0
	for at := 0; at < len(p.text); {
		token, ok := a.match(p.text[at:])
		if !ok {
			at++
			continue
		}
		start := at
		at += len(token.Content)
		if token.asText {
			continue
		}
		if token.SingleWord {
			previous, _ := utf8.DecodeLastRuneInString(p.text[:start])
			if next, _ := utf8.DecodeRuneInString(p.text[at:]); isWord(previous) || isWord(next) {
				continue
			}
		}
		if token.StripLeft && done < start {
			start = done + len(strings.TrimRightFunc(p.text[done:start], unicode.IsSpace))
		}
		if done < start {
			if err := between(p.slice(done, start)); err != nil {
				return err
			}
		}
		found(token.ID)
		done = at
		if token.StripRight {
			if at > spaceEnd { // or else the token is itself in a run of space that has been measured
				spaceEnd = len(p.text) - len(strings.TrimLeftFunc(p.text[at:], unicode.IsSpace))
			}
			done = spaceEnd
		}
	}
	if done < len(p.text) {
		return between(p.slice(done, len(p.text)))
	}
	return nil
}

// isWord is Unicode's \w.
func isWord(r rune) bool {
	return unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Nl, unicode.Pc, unicode.Other_Alphabetic, unicode.Join_Control)
}
