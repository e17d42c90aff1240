package tokenizer

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

type normalizer func(text string) (string, error)

func (t *Tokenizer) normalize(text string) (string, error) {
	for _, step := range t.normalizers {
		var err error
		if text, err = step(text); err != nil || text == "" {
			return "", err
		}
	}
	return text, nil
}

// Lowercased returns a tokenizer that first puts a text in lower case, as sentence-transformers' do_lower_case makes.
// Tokens that are cut out before normalising, such as [SEP], are still found.
func (t *Tokenizer) Lowercased() (*Tokenizer, error) {
	if t.lowercases {
		return t, nil
	}
	changed := *t
	lower := func(text string) (string, error) { return lowercase(text), nil }
	changed.normalizers = slices.Concat([]normalizer{lower}, t.normalizers)
	changed.lowercases = true
	changed.normalized = addedTokens{}
	for _, token := range t.toNormalize {
		var err error
		if token.Content, err = changed.normalize(token.Content); err != nil {
			return nil, err
		}
		changed.normalized.add(token)
	}
	return &changed, nil
}

var unicodeForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

func newNormalizer(s *Step) (normalizer, error) {
	var change func(string) string
	switch s.Type {
	case "Replace":
		find, err := s.Pattern.finder()
		return func(text string) (string, error) { return find.replace(text, s.Content) }, err
	case "Precompiled":
		return newCharacterMap(s.CharacterMap)
	case "NFC", "NFD", "NFKC", "NFKD":
		change = func(text string) string { return toForm(unicodeForms[s.Type], text) }
	case "Prepend":
		change = func(text string) string { return s.Prepend + text }
	case "Lowercase":
		change = lowercase
	case "StripAccents":
		change = func(text string) string { return without(unicode.M, text) }
	case "Strip":
		change = s.strip
	case "BertNormalizer":
		change = s.normalizeBert
	default:
		return nil, errUnsupported
	}
	return func(text string) (string, error) { return change(text), nil }, nil
}

func (s *Step) strip(text string) string {
	if s.StripLeft {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
	}
	if s.StripRight {
		text = strings.TrimRightFunc(text, unicode.IsSpace)
	}
	return text
}

// chinese is the ideographs that BERT makes words of their own.
var chinese = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x3400, Hi: 0x4DBF, Stride: 1}, {Lo: 0x4E00, Hi: 0x9FFF, Stride: 1}, {Lo: 0xF900, Hi: 0xFAFF, Stride: 1}},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1}, {Lo: 0x2A700, Hi: 0x2B81F, Stride: 1},
		{Lo: 0x2B920, Hi: 0x2CEAF, Stride: 1}, {Lo: 0x2F800, Hi: 0x2FA1F, Stride: 1},
	},
}

func (s *Step) normalizeBert(text string) string {
	var out strings.Builder
	for _, r := range text {
		control := unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co) && !strings.ContainsRune("\t\n\r", r)
		switch {
		case s.CleanText && (control || r == unicode.ReplacementChar):
		case s.CleanText && unicode.IsSpace(r):
			out.WriteByte(' ')
		case s.HandleChinese && unicode.Is(chinese, r):
			out.WriteString(" " + string(r) + " ")
		default:
			out.WriteRune(r)
		}
	}
	text = out.String()
	if s.StripAccents == nil && s.Lowercase || s.StripAccents != nil && *s.StripAccents {
		text = without(unicode.Mn, toForm(norm.NFD, text))
	}
	if s.Lowercase {
		text = lowercase(text)
	}
	return text
}

// lowercase adds to strings.ToLower the one letter whose lower case is two characters.
func lowercase(text string) string {
	return strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307"))
}

func without(class *unicode.RangeTable, text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(class, r) {
			return -1
		}
		return r
	}, text)
}

// toForm is form.String, but without the joiner that it puts into a run of more than 30 marks.
func toForm(form norm.Form, text string) string {
	result := form.String(text)
	if !strings.Contains(result, norm.GraphemeJoiner) {
		return result
	}
	decomposition := norm.NFD
	if form == norm.NFKC || form == norm.NFKD {
		decomposition = norm.NFKD
	}
	var runes []rune
	for _, r := range text {
		runes = append(runes, []rune(decomposition.String(string(r)))...)
	}
	for start, end := 0, 0; end <= len(runes); end++ {
		if end == len(runes) || combiningClass(runes[end]) == 0 {
			slices.SortStableFunc(runes[start:end], func(a, b rune) int { return combiningClass(a) - combiningClass(b) })
			start = end + 1
		}
	}
	if form != decomposition {
		runes = compose(runes)
	}
	return string(runes)
}

// compose joins each character to the last starter, unless a mark of its own class or higher lies between them.
func compose(runes []rune) []rune {
	var out []rune
	starter := -1
	for _, r := range runes {
		if last := len(out) - 1; starter >= 0 && (starter == last || combiningClass(out[last]) < combiningClass(r)) {
			if pair := []rune(norm.NFC.String(string([]rune{out[starter], r}))); len(pair) == 1 {
				out[starter] = pair[0]
				continue
			}
		}
		if combiningClass(r) == 0 {
			starter = len(out)
		}
		out = append(out, r)
	}
	return out
}

func combiningClass(r rune) int { return int(norm.NFD.PropertiesString(string(r)).CCC()) }
