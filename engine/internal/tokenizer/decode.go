package tokenizer

import (
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"
)

// decoder is one step from tokens to text.
type decoder struct {
	// each rewrites a token in the midst of a text. Its result may be part of a character.
	each func(token string) string
	// all rewrites the tokens of a whole text, where that is not just each applied to every one.
	all func(tokens []string) []string
}

// Decode returns the text of ids, special tokens included. An id that is no token gives nothing.
func (t *Tokenizer) Decode(ids []int) string {
	tokens := make([]string, 0, len(ids))
	for _, id := range ids {
		if token := t.Spelling(id); token != "" {
			tokens = append(tokens, token)
		}
	}
	for _, step := range t.decoders {
		if len(tokens) == 0 {
			break
		}
		if step.all != nil {
			tokens = step.all(tokens)
		} else {
			tokens = mapped(tokens, step.each)
		}
	}
	text := strings.Join(tokens, "")
	if t.tidies {
		return tidy(text)
	}
	return text
}

// bytes returns what a token adds in the midst of a text.
func (t *Tokenizer) bytes(id int) string {
	token := t.Spelling(id)
	if token == "" {
		return ""
	}
	for _, step := range t.decoders {
		token = step.each(token)
	}
	return token
}

func newDecoders(root *Step) ([]decoder, error) {
	if root == nil { // tokens are joined with spaces
		root = &Step{Type: "WordPiece"}
	}
	fused := false
	return compile("decoder", root, func(s *Step) (decoder, error) {
		d, err := newDecoder(s, fused)
		fused = fused || s.Type == "Fuse" || s.Type == "ByteLevel"
		return d, err
	})
}

// newDecoder builds a step. If fused, an earlier step has joined all tokens into one.
func newDecoder(s *Step, fused bool) (decoder, error) {
	unchanged := func(token string) string { return token }
	switch s.Type {
	case "ByteLevel":
		return decoder{fromByteCharacters, func(tokens []string) []string {
			return []string{validText(strings.Join(mapped(tokens, fromByteCharacters), ""))}
		}}, nil
	case "ByteFallback":
		return decoder{func(token string) string {
			if value, ok := parseByteToken(token); ok {
				return string([]byte{value})
			}
			return token
		}, joinByteTokens}, nil
	case "Fuse":
		return decoder{unchanged, func(tokens []string) []string { return []string{strings.Join(tokens, "")} }}, nil
	case "Replace":
		if s.Pattern.String == "" {
			return decoder{}, errors.New("only a String pattern is supported")
		}
		return decoder{each: func(token string) string { return strings.ReplaceAll(token, s.Pattern.String, s.Content) }}, nil
	case "Strip":
		if fused {
			return decoder{unchanged, func(tokens []string) []string { return mapped(tokens, s.stripEnds) }}, nil
		}
		return decoder{each: s.stripEnds}, nil
	case "Metaspace":
		scheme, err := s.prependScheme()
		spaces := func(token string) string { return strings.ReplaceAll(token, s.Replacement, " ") }
		if scheme == "never" {
			return decoder{each: spaces}, nil
		}
		return withFirst(func(token string) string { return strings.ReplaceAll(token, s.Replacement, "") }, spaces), err
	case "WordPiece":
		return withFirst(s.cleanUp, func(token string) string {
			if rest, ok := strings.CutPrefix(token, s.Prefix); ok && s.Prefix != "" {
				return s.cleanUp(rest)
			}
			return s.cleanUp(" " + token)
		}), nil
	}
	return decoder{}, errUnsupported
}

// withFirst returns a decoder that treats a text's first token apart.
func withFirst(first, others func(string) string) decoder {
	return decoder{others, func(tokens []string) []string {
		tokens[0] = first(tokens[0])
		mapped(tokens[1:], others)
		return tokens
	}}
}

// mapped changes tokens in place.
func mapped(tokens []string, change func(string) string) []string {
	for i, token := range tokens {
		tokens[i] = change(token)
	}
	return tokens
}

// fromByteCharacters leaves alone a token with any other character, as an added token may have.
func fromByteCharacters(token string) string {
	bytes := make([]byte, 0, len(token))
	for _, r := range token {
		value, ok := characterBytes[r]
		if !ok {
			return token
		}
		bytes = append(bytes, value)
	}
	return string(bytes)
}

func parseByteToken(token string) (byte, bool) {
	if len(token) != len("<0x00>") || token[:3] != "<0x" || token[5] != '>' {
		return 0, false
	}
	value, err := strconv.ParseUint(token[3:5], 16, 8)
	return byte(value), err == nil
}

// joinByteTokens makes each run of byte tokens one token. If a run is not UTF-8, all of its bytes are replaced.
func joinByteTokens(tokens []string) []string {
	var out []string
	var run []byte
	endRun := func() {
		if !utf8.Valid(run) {
			out = append(out, strings.Repeat(replacement, len(run)))
		} else if len(run) > 0 {
			out = append(out, string(run))
		}
		run = run[:0]
	}
	for _, token := range tokens {
		if value, ok := parseByteToken(token); ok {
			run = append(run, value)
		} else {
			endRun()
			out = append(out, token)
		}
	}
	endRun()
	return out
}

func (s *Step) stripEnds(token string) string {
	for range min(s.Start, len(token)) {
		token = strings.TrimPrefix(token, s.Content)
	}
	for range min(s.Stop, len(token)) {
		token = strings.TrimSuffix(token, s.Content)
	}
	return token
}

func (s *Step) cleanUp(token string) string {
	if !s.Cleanup {
		return token
	}
	return strings.ReplaceAll(tidy(token), " do not", " don't")
}

// tidy takes back the space before English punctuation and contractions.
func tidy(text string) string {
	for _, spaced := range []string{" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"} {
		text = strings.ReplaceAll(text, spaced, strings.TrimSpace(spaced))
	}
	return text
}
