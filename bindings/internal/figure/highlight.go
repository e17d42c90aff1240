package figure

import (
	"fmt"
	"slices"
	"strings"
)

// Highlight is text coloured by a value for each token, or by one of several.
type Highlight struct {
	Tokens []string  // as Token writes them
	First  int       // the tokens before this one have no value
	Values []float32 // [rows, tokens from First on], and not empty
	Rows   []string  // nil, or a name for each row
	Ends   Ends

	medium medium
}

func (h Highlight) columns() int { return len(h.Tokens) - h.First }

func (h Highlight) scale() scale { return fitScale(h.Values, false).fixed(h.Ends) }

func (h Highlight) rowName(row int) string {
	switch {
	case h.Rows != nil:
		return Name(h.Rows[row])
	case len(h.Values) > h.columns():
		return fmt.Sprint("row ", row)
	}
	return ""
}

func (h Highlight) draw() *drawing {
	const width, lineHeight, mostLines, leastRoom = 720, 20, 100, 4
	colours, d, texts := h.scale(), new(drawing), running(h.Tokens)
	x, line := 0.0, -1.0
	for i := range len(h.Values) / h.columns() * len(h.Tokens) {
		row, token := i/len(h.Tokens), i%len(h.Tokens)
		index := row*h.columns() + max(token-h.First, 0)
		if token == 0 {
			x, line = 0, line+1
			if name := h.rowName(row); name != "" {
				d.place(label(name, strong, ink), middleLeft, 0, (line+0.6)*lineHeight)
				line++
			}
		}
		if line >= mostLines {
			d.below(label(fmt.Sprintf("and %d more values", len(h.Values)-index), body, faint), 4)
			break
		}
		colour := paper
		if token >= h.First {
			colour = colours.colour(float64(h.Values[index]))
		}
		text := h.medium.label(shorten(strings.ReplaceAll(texts[token], "·", " "), 80), body, legibleOn(colour))
		room := max(text.box.width()+1, leastRoom)
		if x > 0 && x+room > width {
			x, line = 0, line+1
		}
		d.fill(box{x, line * lineHeight, x + room, (line+1)*lineHeight - 2}, colour)
		d.place(text, middleLeft, x, (line+0.5)*lineHeight-1)
		x += room
		if strings.HasSuffix(h.Tokens[token], `\n`) {
			x, line = 0, line+1
		}
	}
	d.beside(colours.draw(60), 12)
	return d
}

// text lists each row's largest values.
func (h Highlight) text() string {
	var lines []string
	for values := range slices.Chunk(h.Values, h.columns()) {
		entries := each(topOf(values, mostRanks, largerFinite), func(i int) string {
			return fmt.Sprintf("%s at %d %s", Number(float64(values[i])), h.First+i, h.Tokens[h.First+i])
		})
		start := strings.TrimPrefix(h.rowName(len(lines))+", largest: ", ", ")
		lines = append(lines, start+strings.Join(entries, ", "))
	}
	return joinLines(lines)
}

func (h Highlight) live() widget {
	colours := h.scale()
	rows := make([]string, len(h.Values)/h.columns())
	for row := range rows {
		rows[row] = h.rowName(row)
	}
	return widget{"highlight", object{
		"tokens": h.Tokens, "texts": running(h.Tokens), "first": h.First, "rows": rows, "values": pack(h.Values),
		"low": colours.low, "high": colours.high, "signed": colours.signed(),
	}}
}
