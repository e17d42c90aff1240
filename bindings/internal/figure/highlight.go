package figure

import (
	"fmt"
	"slices"
	"strings"
)

// Highlight is text coloured by a value for each token, or by one of several.
type Highlight struct {
	Tokens []string  // as Token writes them
	Values []float32 // [rows, tokens], and not empty
	Rows   []string  // nil, or a name for each row
	// Min and Max fix the colour scale, unless they are equal.
	Min, Max float64
}

func (h Highlight) scale() scale { return fitScale(h.Values, false).fixed(h.Min, h.Max) }

func (h Highlight) rowName(row int) string {
	switch {
	case h.Rows != nil:
		return Name(h.Rows[row])
	case len(h.Values) > len(h.Tokens):
		return fmt.Sprint("row ", row)
	}
	return ""
}

func (h Highlight) draw() *drawing {
	const width, lineHeight, mostLines = 720, 20, 100
	colours, d := h.scale(), new(drawing)
	x, line := 0.0, -1.0
	for i, value := range h.Values {
		token := i % len(h.Tokens)
		if token == 0 {
			x, line = 0, line+1
			if name := h.rowName(i / len(h.Tokens)); name != "" {
				d.place(label(name, strong, ink), middleLeft, 0, (line+0.6)*lineHeight)
				line++
			}
		}
		if line >= mostLines {
			d.below(label(fmt.Sprintf("and %d more values", len(h.Values)-i), body, faint), 4)
			break
		}
		colour := colours.colour(float64(value))
		text := label(shorten(strings.ReplaceAll(h.Tokens[token], "·", " "), 80), body, legibleOn(colour))
		room := text.box.width() + 1
		if x > 0 && x+room > width {
			x, line = 0, line+1
		}
		d.fill(box{x, line * lineHeight, x + room, (line+1)*lineHeight - 2}, colour)
		d.place(text, middleLeft, x, (line+0.5)*lineHeight-1)
		if x += room; strings.HasSuffix(h.Tokens[token], `\n`) {
			x, line = 0, line+1
		}
	}
	d.beside(colours.draw(60), 12)
	return d
}

// text lists each row's largest values.
func (h Highlight) text() string {
	var lines []string
	for values := range slices.Chunk(h.Values, len(h.Tokens)) {
		entries := each(topOf(values, mostRanks, largerFinite), func(i int) string {
			return fmt.Sprintf("%s at %d %s", Number(float64(values[i])), i, h.Tokens[i])
		})
		start := strings.TrimPrefix(h.rowName(len(lines))+", largest: ", ", ")
		lines = append(lines, start+strings.Join(entries, ", "))
	}
	return joinLines(lines)
}

func (h Highlight) live() widget {
	colours := h.scale()
	rows := make([]string, len(h.Values)/len(h.Tokens))
	for row := range rows {
		rows[row] = h.rowName(row)
	}
	return widget{"highlight", object{
		"tokens": h.Tokens, "rows": rows, "values": pack(h.Values),
		"low": colours.low, "high": colours.high, "signed": colours.signed(),
	}}
}
