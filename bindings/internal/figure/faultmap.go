package figure

import (
	"fmt"
	"image/color"
	"math"
	"strconv"
)

// FaultMap shows which parts of a matrix are out of tolerance. Unlike on a heat map, a slight fault shows beside a
// gross one.
type FaultMap struct {
	// Errors has a cell for each block of the matrix, row by row.
	Errors    []float32
	Tolerance float64

	Rows, Columns               int // of the matrix
	RowsPerCell, ColumnsPerCell int
	WorstRow, WorstColumn       int
}

var slightFault, grossFault = rgb(0xf59e6b), rgb(0xa50f15)

func (m FaultMap) cells() (rows, columns int) {
	return 1 + (m.Rows-1)/m.RowsPerCell, 1 + (m.Columns-1)/m.ColumnsPerCell
}

func (m FaultMap) wrong(e float32) bool { return !(e < float32(m.Tolerance) || e == 0) }

func (m FaultMap) draw() *drawing {
	rows, columns := m.cells()
	area := box{0, 0, side(columns, nil, 640, 18), side(rows, nil, 256, 18)}
	least, greatest := math.Inf(1), 0.0
	var seen [3]bool
	for _, e := range m.Errors {
		if kind := special(float64(e)); kind >= 0 {
			seen[kind] = true
		} else if m.wrong(e) {
			least, greatest = min(least, float64(e)), max(greatest, float64(e))
		}
	}
	colour := func(e float32) color.RGBA {
		switch kind := special(float64(e)); {
		case kind >= 0:
			return specials[kind].colour
		case !m.wrong(e):
			return gridLine
		case least == greatest:
			return grossFault
		}
		return mix(slightFault, grossFault, math.Log(float64(e)/least)/math.Log(greatest/least))
	}

	d := new(drawing)
	d.framed(area, func(x, y float64) color.RGBA {
		return colour(m.Errors[int(y*float64(rows))*columns+int(x*float64(columns))])
	})
	width, height := area.width()/float64(columns), area.height()/float64(rows)
	rowTicks := blockTicks(rows, m.RowsPerCell, height, 2*nameRoom)
	columnTicks := blockTicks(columns, m.ColumnsPerCell, width, 48)
	d.axes(forPixels, area, rowTicks, columnTicks, "row", m.caption())
	left, top := float64(m.WorstColumn/m.ColumnsPerCell)*width, float64(m.WorstRow/m.RowsPerCell)*height
	d.outline(box{left, top, left + width, top + height}.grown(2))

	keys, worst := key("right", gridLine), new(drawing)
	if least < greatest {
		keys.below(key("off by "+Number(least), slightFault), 5)
	}
	if greatest > 0 {
		keys.below(key("off by "+Number(greatest), grossFault), 5)
	}
	for kind, special := range specials {
		if seen[kind] {
			keys.below(key(special.name, special.colour), 5)
		}
	}
	worst.outline(box{1, 1, 9, 9})
	worst.place(label("the worst", small, ink), middleLeft, 14, 5)
	keys.below(worst, 5)
	d.beside(keys, 12)
	return d
}

func (m FaultMap) caption() string {
	if m.RowsPerCell*m.ColumnsPerCell == 1 {
		return "column"
	}
	return fmt.Sprintf("column (a cell is the worst of %d × %d values)", m.RowsPerCell, m.ColumnsPerCell)
}

// blockTicks labels cells by their first indices, at a power of two apart, as a kernel's tiles are.
func blockTicks(cells, perCell int, length, room float64) []tick {
	step := 1
	for float64(step)*length < room {
		step *= 2
	}
	var ticks []tick
	for i := 0; i < cells; i += step {
		ticks = append(ticks, tick{(float64(i) + 0.5) * length, strconv.Itoa(i * perCell)})
	}
	return ticks
}

// outline draws a line around a box.
func (d *drawing) outline(b box) {
	outer := b.grown(1)
	d.fill(box{outer.left, outer.top, outer.right, b.top}, ink)
	d.fill(box{outer.left, b.bottom, outer.right, outer.bottom}, ink)
	d.fill(box{outer.left, b.top, b.left, b.bottom}, ink)
	d.fill(box{b.right, b.top, outer.right, b.bottom}, ink)
}

func (m FaultMap) text() string {
	return fmt.Sprintf("%d×%d map of errors, the worst at [%d, %d]", m.Rows, m.Columns, m.WorstRow, m.WorstColumn)
}
