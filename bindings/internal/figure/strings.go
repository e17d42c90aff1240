package figure

import (
	"html"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Token returns a token's text as a label in which every character can be seen: a space is a dot, and a line break
// is \n. A real dot of that kind, and any other blank, is spelled out.
func Token(piece string) string {
	visible := func(r rune) bool { return r == ' ' || unicode.IsGraphic(r) && !unicode.IsSpace(r) && r != '·' }
	return strings.ReplaceAll(spellOut(piece, visible), " ", "·")
}

// Name returns a label with dots for the spaces at its ends, where they would not be seen.
func Name(text string) string {
	rest := strings.TrimLeft(text, " ")
	core := strings.TrimRight(rest, " ")
	return strings.Repeat("·", len(text)-len(rest)) + printable(core) + strings.Repeat("·", len(rest)-len(core))
}

// Number returns a value to three significant digits, or whole if it has up to six.
func Number(v float64) string {
	if size := math.Abs(v); size >= 100 && size < 1e6 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return shortExponent(strconv.FormatFloat(v, 'g', 3, 64))
}

var shortExponent = strings.NewReplacer("e+0", "e", "e+", "e", "e-0", "e-").Replace

// printable spells out what would steer a terminal, reorder a line or not be seen at all.
func printable(text string) string { return spellOut(text, unicode.IsGraphic) }

// spellOut writes the characters that keep refuses as Go's escapes.
func spellOut(text string, keep func(rune) bool) string {
	var result strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if invalid := r == utf8.RuneError && size == 1; !invalid && keep(r) {
			result.WriteRune(r)
		} else {
			result.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return result.String()
}

func escape(text string) string { return html.EscapeString(printable(text)) }

// shorten cuts text to a number of characters.
func shorten(text string, length int) string {
	if characters := []rune(text); len(characters) > length {
		return string(characters[:length-1]) + "…"
	}
	return text
}

// joinLines joins the texts that are not empty.
func joinLines(texts []string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n")
}

func mapLines(text string, change func(string) string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = change(line)
	}
	return strings.Join(lines, "\n")
}
