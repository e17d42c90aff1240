package figure

import (
	"fmt"
	"image/color"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// Tone says whether something is good or bad news.
type Tone int

// The tones.
const (
	Plain Tone = iota
	Good
	Bad
)

// colour has enough contrast on both white and near-black pages, except for Plain, which pages choose themselves.
func (t Tone) colour() color.RGBA { return [...]color.RGBA{ink, rgb(0x218a42), rgb(0xdc3d43)}[t] }

func (t Tone) style() string {
	if t == Plain {
		return ""
	}
	return "color:" + hex(t.colour()) + ";"
}

func (t Tone) class() string { return [...]string{"", "good", "bad"}[t] }

// Table is rows of cells under a header.
type Table struct {
	Caption string
	// Header has a name for each column, and is left out if all are empty.
	Header []string
	// Right says which of the first columns are aligned to the right.
	Right []bool
	// Rows each have a cell for every column.
	Rows [][]Cell
	// Folded details open with a click on the caption where scripts run, and are left out of pictures and text.
	Folded bool
	// Excerpt marks a table that stands for a longer one, and so does not sort.
	Excerpt bool
	// Sources has more for cells that open to show, by their text.
	Sources map[string]string
}

// Cell is one entry of a table.
type Cell struct {
	Text string
	Tone Tone
	// Bar, from 0 to 1, is the length of a bar before the text. Shade, from 0 to 1, tints the background.
	Bar, Shade float64
	// Key is the number by which the cell sorts, if its text does not spell it.
	Key string
	// Opens, if not empty, is shown under the row after a click on the cell.
	Opens string
}

// Cells returns a row of plain text.
func Cells(texts ...string) []Cell {
	row := make([]Cell, len(texts))
	for i, text := range texts {
		row[i].Text = text
	}
	return row
}

const (
	barWidth     = 110
	deepestShade = 0.7 // text in the page's own colour stays legible on it
	mostDrawn    = 200 // rows in a picture
)

// share keeps a bar or a shade within bounds, whatever it was computed from.
func share(v float64) float64 { return span{0, 1}.share(v) }

func (t Table) rightAligned(column int) bool { return column < len(t.Right) && t.Right[column] }

// lines returns the rows after the header, if there is one.
func (t Table) lines() (lines [][]Cell, headed bool) {
	if strings.Join(t.Header, "") == "" {
		return t.Rows, false
	}
	return slices.Insert(slices.Clone(t.Rows), 0, Cells(t.Header...)), true
}

// html has only elements that nbconvert's sanitiser keeps, since it shows any other as text: no th, and no details.
func (t Table) html(page *strings.Builder) {
	height := ""
	if t.Folded {
		height = ";max-height:96px;resize:vertical"
	}
	fmt.Fprintf(page, `<div style="margin-top:6px"><b>%s</b></div><div style="overflow:auto%s">`,
		escape(t.Caption), height)
	page.WriteString(`<table style="border-collapse:collapse;table-layout:auto;width:auto;margin:2px 0 6px;` +
		`font-size:12px;color:inherit">`)
	lines, headed := t.lines()
	for i, line := range lines {
		heading, rule := headed && i == 0, 0.15
		if heading {
			rule = 0.6
		}
		fmt.Fprintf(page, `<tr style="background:none;border-bottom:1px solid rgba(128,128,128,%g)">`, rule)
		for column, cell := range line {
			cell.html(page, heading, t.rightAligned(column))
		}
		page.WriteString("</tr>")
	}
	page.WriteString("</table></div>")
}

func (c Cell) html(page *strings.Builder, heading, right bool) {
	style, content := "padding:2px 8px;white-space:pre;text-align:left;", escape(c.Text)
	if right {
		style = strings.Replace(style, "left", "right", 1)
	}
	if c.Shade > 0 {
		style += fmt.Sprintf("background:rgba(%d,%d,%d,%.2f);", blue.R, blue.G, blue.B, deepestShade*share(c.Shade))
	}
	if c.Bar > 0 {
		content = fmt.Sprintf(`<span style="display:inline-block;height:9px;margin-right:6px;`+
			`width:%.1fpx;background:%s"></span>%s`, barWidth*share(c.Bar), hex(blue), content)
	}
	if heading {
		content = "<b>" + content + "</b>"
	}
	fmt.Fprintf(page, `<td style="%s%s">%s</td>`, style, c.Tone.style(), content)
}

func (t Table) live() widget {
	type cell struct {
		Text  string  `json:"text"`
		Tone  string  `json:"tone,omitempty"`
		Key   string  `json:"key,omitempty"`
		Opens string  `json:"opens,omitempty"`
		Bar   float64 `json:"bar,omitempty"`
		Shade float64 `json:"shade,omitempty"`
	}
	rows := each(t.Rows, func(row []Cell) []cell {
		return each(row, func(c Cell) cell {
			return cell{printable(c.Text), c.Tone.class(), c.Key, printable(c.Opens), share(c.Bar), share(c.Shade)}
		})
	})
	sources := [][2]string{}
	for _, name := range slices.Sorted(maps.Keys(t.Sources)) {
		if slices.ContainsFunc(t.Rows, func(row []Cell) bool { return opens(row, name) }) {
			sources = append(sources, [2]string{printable(name), Prose(t.Sources[name]).text()})
		}
	}
	return widget{"table", object{
		"caption": printable(t.Caption), "header": each(t.Header, printable), "right": append([]bool{}, t.Right...),
		"rows": rows, "folded": t.Folded, "sorts": !t.Excerpt && len(rows) > 1, "sources": sources,
	}}
}

func opens(row []Cell, text string) bool {
	return slices.ContainsFunc(row, func(c Cell) bool { return c.Opens != "" && c.Text == text })
}

func (t Table) text() string {
	if t.Folded {
		return ""
	}
	lines, _ := t.lines()
	texts := make([]string, len(lines))
	for column := range t.Header {
		width := 0
		for _, line := range lines {
			width = max(width, utf8.RuneCountInString(printable(line[column].Text)))
		}
		if !t.rightAligned(column) {
			width = -width
		}
		for i, line := range lines {
			texts[i] += fmt.Sprintf("%*s  ", width, printable(line[column].Text))
		}
	}
	trim := func(line string) string { return strings.TrimRight(line, " ") }
	return joinLines([]string{printable(t.Caption), mapLines(joinLines(texts), trim)})
}

func (t Table) draw() *drawing {
	const rowHeight, padding = 20, 8
	whole := new(drawing)
	if t.Folded {
		return label(t.Caption+": left out of this picture", body, faint)
	}
	lines, headed := t.lines()
	hidden := max(len(lines)-mostDrawn, 0)
	lines = lines[:len(lines)-hidden]
	d, left := new(drawing), 0.0
	for column := range t.Header {
		contents, right := make([]*drawing, len(lines)), left
		for i, line := range lines {
			contents[i] = line[column].draw(headed && i == 0)
			right = max(right, left+contents[i].box.width()+2*padding)
		}
		for i, line := range lines {
			top := float64(i) * rowHeight
			d.fill(box{left, top, right, top + rowHeight}, gridLine)
			d.fill(box{left, top, right, top + rowHeight - 1}, mix(paper, blue, deepestShade*share(line[column].Shade)))
			if t.rightAligned(column) {
				d.place(contents[i], middleRight, right-padding, top+rowHeight/2)
			} else {
				d.place(contents[i], middleLeft, left+padding, top+rowHeight/2)
			}
		}
		left = right
	}
	whole.below(label(t.Caption, strong, ink), 0)
	whole.below(d, 4)
	if hidden > 0 {
		whole.below(label(fmt.Sprintf("and %d more rows", hidden), body, faint), 4)
	}
	return whole
}

func (c Cell) draw(header bool) *drawing {
	face := body
	if header {
		face = strong
	}
	d, left := new(drawing), 0.0
	if c.Bar > 0 {
		d.fill(box{0, -4.5, barWidth * share(c.Bar), 4.5}, blue)
		left = d.box.right + 6
	}
	d.place(label(shorten(c.Text, 160), face, c.Tone.colour()), middleLeft, left, 0)
	return d
}
