package figure

import (
	"cmp"
	"fmt"
	"image/color"
	"math"
	"slices"
	"strconv"
	"strings"
)

// HeatMap is one matrix, or several of one shape that share their labels and colour scale.
type HeatMap struct {
	// Values is [panels, Rows, Columns], and not empty.
	Values        []float32
	Rows, Columns int
	// The names are nil, or one for each row, column and panel.
	RowNames, ColumnNames, PanelNames []string
	RowAxis, ColumnAxis               string
	// Width and Height are what a panel aims for. It grows to give names room, and shrinks if it has few cells.
	Width, Height float64
	// ClipOutliers lets the scale stop short of a few far larger values.
	ClipOutliers bool
}

const (
	nameRoom    = 12  // what one name needs along an axis
	mostNames   = 64  // past this many, only some are shown
	panelsWidth = 800 // where a row of panels wraps
)

func (h HeatMap) draw() *drawing {
	width, height := side(h.Columns, h.ColumnNames, h.Width, 44), side(h.Rows, h.RowNames, h.Height, 30)
	var grids []grid
	var shown []float32
	for values := range slices.Chunk(h.Values, h.Rows*h.Columns) {
		g := grid{values, h.Rows, h.Columns}.pooled(int(height), int(width*density))
		grids, shown = append(grids, g), append(shown, g.values...)
	}
	colours := fitScale(shown, h.ClipOutliers)

	whole, row := new(drawing), new(drawing)
	for i, g := range grids {
		panel := h.panel(g, box{0, 0, width, height}, colours)
		if h.PanelNames != nil {
			panel.place(label(h.PanelNames[i], strong, ink), bottomCentre, width/2, -4)
		}
		if i > 0 && row.box.width()+panel.box.width() > panelsWidth {
			whole.below(row, 14)
			row = new(drawing)
		}
		row.beside(panel, 14)
	}
	whole.below(row, 14)
	whole.beside(colours.draw(min(max(height, 60), 200)), 12)
	return whole
}

// side returns the length of a side with n cells.
func side(n int, names []string, wanted, largestCell float64) float64 {
	if names != nil {
		wanted = max(wanted, float64(min(n, mostNames))*nameRoom)
	}
	cell := min(wanted/float64(n), largestCell)
	if cell >= 2 { // whole pixels, so that all cells are equally wide
		cell = math.Floor(cell*density) / density
	}
	return math.Round(cell*float64(n)*density) / density
}

func (h HeatMap) panel(g grid, area box, colours scale) *drawing {
	d := new(drawing)
	d.framed(area, func(x, y float64) color.RGBA {
		return colours.colour(float64(g.values[int(y*float64(g.rows))*g.columns+int(x*float64(g.columns))]))
	})
	width, height := area.width()/float64(g.columns), area.height()/float64(g.rows)
	whole := !slices.ContainsFunc(g.values, func(v float32) bool { return math.Abs(math.Mod(float64(v), 1)) > 0 })
	for i, stored := range g.values {
		v := float64(stored)
		x, y := (float64(i%g.columns)+0.5)*width, (float64(i/g.columns)+0.5)*height
		switch {
		case width >= 36 && height >= 16:
			text, colour := cellText(v, max(colours.greatest, -colours.least), whole), legibleOn(colours.colour(v))
			if strings.Trim(text, "-0.") == "" { // what rounds to zero recedes
				text, colour = strings.TrimPrefix(text, "-"), frame
			}
			d.place(label(text, small, colour), centre, x, y)
		case special(v) > 0 && min(width, height) < 4: // one pixel would be missed
			across, down := max(width, 4)/2, max(height, 4)/2
			d.fill(box{x - across, y - down, x + across, y + down}, colours.colour(v))
		}
	}
	columnRoom := float64(nameRoom)
	if h.ColumnNames == nil {
		columnRoom = 7*float64(len(strconv.Itoa(h.Columns))) + 8
	}
	var left []tick
	if h.Rows > 1 || h.RowNames != nil {
		left = indexTicks(h.Rows, h.RowNames, area.height(), nameRoom)
	}
	d.axes(area, left, indexTicks(h.Columns, h.ColumnNames, area.width(), columnRoom), h.RowAxis, h.ColumnAxis)
	return d
}

// cellText fits a value into six characters or so, with as many decimals as the largest value has room for,
// or with none if all the values are whole.
func cellText(v, largest float64, whole bool) string {
	switch {
	case special(v) >= 0 || whole && largest < 1e5 || v == 0 && largest < 0.05:
		return Number(v)
	case largest >= 0.05 && largest < 1e5:
		return strconv.FormatFloat(v, 'f', min(max(2-int(math.Log10(largest)), 0), 2), 64)
	}
	return shortExponent(strconv.FormatFloat(v, 'e', 1, 64))
}

func legibleOn(background color.RGBA) color.RGBA {
	if 0.299*float64(background.R)+0.587*float64(background.G)+0.114*float64(background.B) < 128 {
		return paper
	}
	return ink
}

// text lists each panel's largest values.
func (h HeatMap) text() string {
	const listed = 5
	var lines []string
	for values := range slices.Chunk(h.Values, h.Rows*h.Columns) {
		var top []int
		for i, v := range values {
			at := len(top)
			for at > 0 && outranks(v, values[top[at-1]]) {
				at--
			}
			if at < listed && special(float64(v)) != 0 { // a mask is not news
				top = slices.Insert(top, at, i)[:min(len(top)+1, listed)]
			}
		}
		var entries []string
		for _, i := range top {
			entries = append(entries, fmt.Sprintf("%s at [%s, %s]", Number(float64(values[i])), nameOf(i/h.Columns, h.RowNames), nameOf(i%h.Columns, h.ColumnNames)))
		}
		name := fmt.Sprintf("%d×%d heat map", h.Rows, h.Columns)
		if h.PanelNames != nil {
			name = h.PanelNames[len(lines)]
		}
		lines = append(lines, printable(fmt.Sprintf("%s, largest by [%s, %s]: %s",
			name, cmp.Or(h.RowAxis, "row"), cmp.Or(h.ColumnAxis, "column"), strings.Join(entries, ", "))))
	}
	return joinLines(lines)
}

func nameOf(i int, names []string) string {
	if names == nil {
		return strconv.Itoa(i)
	}
	return names[i]
}

// grid is a matrix of values.
type grid struct {
	values        []float32
	rows, columns int
}

// pooled shrinks a grid to at most this size. Each cell keeps the most striking value under it, where an average would hide it.
func (g grid) pooled(rows, columns int) grid {
	rows, columns = min(rows, g.rows), min(columns, g.columns)
	result := grid{make([]float32, rows*columns), rows, columns}
	for r := range g.rows {
		row := result.values[r*rows/g.rows*columns:]
		for c, v := range g.values[r*g.columns:][:g.columns] {
			if cell := &row[c*columns/g.columns]; outranks(v, *cell) {
				*cell = v
			}
		}
	}
	return result
}

// outranks reports whether a is more alarming than b, or else larger.
func outranks(a, b float32) bool {
	x, y := float64(a), float64(b)
	if special(x) != special(y) {
		return special(x) > special(y)
	}
	return math.Abs(x) > math.Abs(y)
}
