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

// HeatMap is an Array as a picture has it: one matrix, or several that share their shape, labels and colour scale.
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
	Ends         Ends

	medium medium
}

const (
	nameRoom    = 12  // what one name needs along an axis
	mostNames   = 64  // past this many, only some are shown
	panelsWidth = 800 // where a row of panels wraps
)

func (h HeatMap) draw() *drawing {
	const mostInSmall = 16 // names that one of several panels grows for; more would make a wall of them
	rowNames, columnNames, fineness := h.RowNames, h.ColumnNames, float64(density)
	if len(h.PanelNames) > 1 && max(h.Rows, h.Columns) > mostInSmall {
		rowNames, columnNames, fineness = nil, nil, 1
	}
	width, height := side(h.Columns, columnNames, h.Width, 44), side(h.Rows, rowNames, h.Height, 30)
	var grids []grid
	var shown []float32
	for values := range slices.Chunk(h.Values, h.Rows*h.Columns) {
		g := grid{values, h.Rows, h.Columns}.pooled(int(height), int(width*fineness))
		grids, shown = append(grids, g), append(shown, g.values...)
	}
	colours := fitScale(shown, h.ClipOutliers).fixed(h.Ends)

	panels := make([]*drawing, len(grids))
	for i, g := range grids {
		panels[i] = h.panel(g, box{0, 0, width, height}, colours)
		if h.PanelNames != nil {
			panels[i].place(label(shorten(h.PanelNames[i], 40), strong, ink), bottomCentre, width/2, -4)
		}
	}
	whole := wrapped(panels, panelsWidth, 14, 14)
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
	for i, stored := range g.values {
		v := float64(stored)
		x, y := (float64(i%g.columns)+0.5)*width, (float64(i/g.columns)+0.5)*height
		switch {
		case width >= 36 && height >= 16:
			text, colour := cellText(v), legibleOn(colours.colour(v))
			if v == 0 && colour == ink { // it recedes
				colour = frame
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
	bottom := indexTicks(h.Columns, h.ColumnNames, area.width(), columnRoom)
	d.axes(h.medium, area, left, bottom, h.RowAxis, h.ColumnAxis)
	return d
}

// cellText fits a value into seven characters or so. Its digits do not depend on any other value.
func cellText(v float64) string {
	if size := math.Abs(v); size > 0 && size < 1e-3 || size >= 1e6 {
		return shortExponent(strconv.FormatFloat(v, 'e', 1, 64))
	} else if size < 0.01 {
		return strconv.FormatFloat(v, 'g', 2, 64)
	}
	return Number(v)
}

func legibleOn(background color.RGBA) color.RGBA {
	if 0.299*float64(background.R)+0.587*float64(background.G)+0.114*float64(background.B) < 128 {
		return paper
	}
	return ink
}

// text lists each panel's largest values.
func (h HeatMap) text() string {
	var lines []string
	for values := range slices.Chunk(h.Values, h.Rows*h.Columns) {
		var entries []string
		for _, i := range topOf(values, mostRanks, largerFinite) {
			row, column := nameOf(i/h.Columns, h.RowNames), nameOf(i%h.Columns, h.ColumnNames)
			entries = append(entries, fmt.Sprintf("%s at [%s, %s]", Number(float64(values[i])), row, column))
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
		values := g.values[r*g.columns:][:g.columns]
		for c := range columns {
			first := func(cell int) int { return (cell*g.columns + columns - 1) / columns }
			keepStriking(&row[c], values[first(c):first(c+1)])
		}
	}
	return result
}

func keepStriking(cell *float32, values []float32) {
	for _, v := range values {
		if alarm(v) > alarm(*cell) {
			*cell = v
		}
	}
}

const signBit, infinityBits = 1 << 31, 0x7f800000

// alarm ranks values by magnitude, and after them -Inf, +Inf and NaN.
func alarm(v float32) uint32 {
	bits := math.Float32bits(v)
	if size := bits &^ signBit; size < infinityBits || bits == signBit|infinityBits {
		return size
	}
	return bits&^signBit + 1
}

// largerFinite orders values as alarm does, but -Inf last: a mask is not news.
func largerFinite(a, b float32) bool {
	const mask = signBit | infinityBits
	return math.Float32bits(a) != mask && (alarm(a) > alarm(b) || math.Float32bits(b) == mask)
}
