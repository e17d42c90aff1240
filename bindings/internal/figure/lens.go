package figure

import (
	"fmt"
	"strings"
)

// Lens is the likeliest tokens after each of some layers, at each of some positions. Texts are as Token writes them.
type Lens struct {
	Layers    []string
	Positions []int
	// Inputs has the token at each position, and Following the one after it, or "".
	Inputs, Following []string
	Pieces            []string
	// Top indexes Pieces. It and Probabilities are [layers, positions, ranks].
	Top, Probabilities []float32
	// Next is [layers, positions]: the probability of the following token.
	Next []float32
}

// tables cuts the lens into blocks that fit a page, each with its own headers. They hold only the last positions.
func (l Lens) tables(most int) []Table {
	const across = 8
	first, ranks := max(len(l.Positions)-most, 0), len(l.Top)/len(l.Next)
	inputs := withCharacters(l.Inputs, l.Positions)
	var tables []Table
	for from := first; from < len(l.Positions); from += across {
		to := min(from+across, len(l.Positions))
		table := Table{Header: []string{"after"}}
		for column := from; column < to; column++ {
			table.Header = append(table.Header, fmt.Sprint(l.Positions[column], " ", inputs[column]))
		}
		for layer, name := range l.Layers {
			row := Cells(name)
			for column := from; column < to; column++ {
				i := (layer*len(l.Positions) + column) * ranks
				p := float64(l.Probabilities[i])
				row = append(row, Cell{Text: fmt.Sprintf("%s %.0f%%", l.Pieces[int(l.Top[i])], 100*p), Shade: p})
			}
			table.Rows = append(table.Rows, row)
		}
		tables = append(tables, table)
	}
	if first > 0 {
		tables[0].Caption = fmt.Sprintf("The last %d of %d positions", most, len(l.Positions))
	}
	return tables
}

// mostPrinted is how many positions a picture and the plain text have. HTML scrolls, and so has more.
const mostPrinted, mostWritten = 24, 160

func (l Lens) draw() *drawing {
	d := new(drawing)
	for _, table := range l.tables(mostPrinted) {
		d.below(table.draw(), 10)
	}
	return d
}

func (l Lens) text() string { return joinLines(each(l.tables(mostPrinted), Table.text)) }

func (l Lens) html(page *strings.Builder) {
	page.WriteString(`<div style="overflow:auto;max-height:720px">`)
	for _, table := range l.tables(mostWritten) {
		table.html(page)
	}
	page.WriteString("</div>")
}

func (l Lens) live() widget {
	return widget{"lens", object{
		"layers": each(l.Layers, printable), "positions": l.Positions,
		"inputs": withCharacters(l.Inputs, l.Positions), "following": l.Following,
		"pieces": l.Pieces, "top": pack(l.Top), "probabilities": pack(l.Probabilities), "next": pack(l.Next),
	}}
}
