package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// GPT2Pattern is how the ByteLevel pre-tokeniser finds words.
const GPT2Pattern = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

// preTokenizer appends the parts of p to parts. None of them is empty.
type preTokenizer func(parts []piece, p piece) ([]piece, error)

func (t *Tokenizer) preTokenize(p piece) ([]piece, error) {
	return applyAll(t.preTokenizers, p)
}

func applyAll(steps []preTokenizer, whole piece) ([]piece, error) {
	pieces := []piece{whole}
	for _, step := range steps {
		var parts []piece
		for _, p := range pieces {
			var err error
			if parts, err = step(parts, p); err != nil {
				return nil, err
			}
		}
		pieces = parts
	}
	return pieces, nil
}

func inTurn(steps ...preTokenizer) preTokenizer {
	return func(parts []piece, p piece) ([]piece, error) {
		pieces, err := applyAll(steps, p)
		return append(parts, pieces...), err
	}
}

func newPreTokenizer(s *Step) (preTokenizer, error) {
	atSpaces := splitter(findRunes(unicode.IsSpace), behaviors["Removed"], false)
	switch s.Type {
	case "Split":
		find, err := s.Pattern.finder()
		if err != nil {
			return nil, err
		}
		return namedSplitter(find, s.Behavior, s.Invert)
	case "Punctuation":
		return namedSplitter(findRunes(isPunctuation), cmp.Or(s.Behavior, "Isolated"), false)
	case "Digits":
		if s.IndividualDigits {
			return namedSplitter(findRunes(unicode.IsNumber), "Isolated", false)
		}
		return namedSplitter(findRunes(unicode.IsNumber), "Contiguous", false)
	case "WhitespaceSplit":
		return atSpaces, nil
	case "Whitespace":
		return inTurn(atSpaces, splitter(findRunes(isWord), behaviors["Contiguous"], false)), nil
	case "BertPreTokenizer":
		return inTurn(atSpaces, splitter(findRunes(isPunctuation), behaviors["Isolated"], false)), nil
	case "ByteLevel":
		return newByteLevel(s)
	case "Metaspace":
		return newMetaspace(s)
	}
	return nil, errUnsupported
}

// isPunctuation counts ASCII's symbols too, such as $ and +.
func isPunctuation(r rune) bool {
	return unicode.IsPunct(r) || r < unicode.MaxASCII && unicode.IsSymbol(r)
}

// behavior says what becomes of the matches at which a text is split.
type behavior struct {
	drop bool
	// joins says whether two neighbours stay together, given which of them match.
	joins func(left, right bool) bool
}

var behaviors = map[string]behavior{
	"Removed":            {drop: true},
	"Isolated":           {},
	"MergedWithPrevious": {joins: func(left, right bool) bool { return !left && right }},
	"MergedWithNext":     {joins: func(left, right bool) bool { return left && !right }},
	"Contiguous":         {joins: func(left, right bool) bool { return left == right }},
}

func namedSplitter(find finder, name string, invert bool) (preTokenizer, error) {
	how, ok := behaviors[name]
	if !ok {
		return nil, fmt.Errorf("the behavior %q is not supported", name)
	}
	return splitter(find, how, invert), nil
}

func splitter(find finder, how behavior, invert bool) preTokenizer {
	return func(parts []piece, p piece) ([]piece, error) {
		spans, err := find.cover(p.text)
		start := 0
		for i, s := range spans {
			matched := s.matched != invert
			if how.joins != nil && i+1 < len(spans) && how.joins(matched, spans[i+1].matched != invert) {
				continue
			}
			if start < s.end && (!matched || !how.drop) {
				parts = append(parts, p.slice(start, s.end))
			}
			start = s.end
		}
		return parts, err
	}
}

func rewriter(rewrite func(piece) string) preTokenizer {
	return func(parts []piece, p piece) ([]piece, error) {
		return append(parts, piece{rewrite(p), p.first}), nil
	}
}

func withPrefix(prefix, text string) string { return prefix + strings.TrimPrefix(text, prefix) }

// newByteLevel spells each byte as a printable character, so that any text has tokens.
func newByteLevel(s *Step) (preTokenizer, error) {
	var steps []preTokenizer
	if onByDefault(s.AddPrefixSpace) {
		steps = append(steps, rewriter(func(p piece) string { return withPrefix(" ", p.text) }))
	}
	if onByDefault(s.UseRegex) {
		find, err := findRegex(GPT2Pattern)
		if err != nil {
			return nil, err
		}
		steps = append(steps, splitter(find, behaviors["Isolated"], false))
	}
	return inTurn(append(steps, rewriter(func(p piece) string {
		var out strings.Builder
		out.Grow(2 * len(p.text))
		for _, b := range []byte(p.text) {
			out.WriteRune(byteCharacters[b])
		}
		return out.String()
	}))...), nil
}

// byteCharacters keeps the printable bytes of Latin-1, and numbers the others from U+0100.
var byteCharacters, characterBytes = func() ([256]rune, map[rune]byte) {
	var characters [256]rune
	bytes, spare := map[rune]byte{}, rune(256)
	for b := range characters {
		r := rune(b)
		if r == ' ' || !unicode.IsPrint(r) {
			r, spare = spare, spare+1
		}
		characters[b], bytes[r] = r, byte(b)
	}
	return characters, bytes
}()

// newMetaspace spells a space as a visible mark, as SentencePiece does.
func newMetaspace(s *Step) (preTokenizer, error) {
	scheme, err := s.prependScheme()
	if err != nil {
		return nil, err
	}
	mark := rewriter(func(p piece) string {
		text := strings.ReplaceAll(p.text, " ", s.Replacement)
		if scheme == "always" || scheme == "first" && p.first {
			return withPrefix(s.Replacement, text)
		}
		return text
	})
	if onByDefault(s.Split) {
		return inTurn(mark, splitter(findLiteral(s.Replacement), behaviors["MergedWithNext"], false)), nil
	}
	return mark, nil
}

// prependScheme checks a Metaspace step, and returns "always", "first" or "never".
func (s *Step) prependScheme() (string, error) {
	switch scheme := cmp.Or(s.PrependScheme, "always"); {
	case s.Replacement == "":
		return "", errors.New("its replacement is empty")
	case !onByDefault(s.AddPrefixSpace):
		return "never", nil
	case scheme == "always", scheme == "first", scheme == "never":
		return scheme, nil
	}
	return "", fmt.Errorf("the prepend_scheme %q is not supported", s.PrependScheme)
}
