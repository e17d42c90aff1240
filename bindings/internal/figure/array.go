package figure

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The limits on what an Array carries, which keep a display under 5 MB.
const (
	mostExact = 1 << 19
	mostCoded = 3 << 20 // 12 heads of 512 tokens
	mostRanks = 5
	// Exact values beside the coded ones. Attention may have more, at the cost of some of those.
	mostTop, mostTopKeys = 1 << 15, 1 << 17
	mostPanels           = 144
)

// Axis is one of an Array's.
type Axis struct {
	Name   string
	Length int
	// Numbers, if not nil, are what the indices stand for, such as positions. Labels, if not nil, name them.
	Numbers []int
	Labels  []string
}

func (a Axis) name(i int) string {
	var words []string
	if a.Numbers != nil {
		words = append(words, strconv.Itoa(a.Numbers[i]))
	}
	if a.Labels != nil {
		words = append(words, Name(a.Labels[i]))
	}
	if words == nil {
		return strconv.Itoa(i)
	}
	return strings.Join(words, " ")
}

func (a Axis) names() []string {
	if a.Numbers == nil && a.Labels == nil {
		return nil
	}
	names := make([]string, a.Length)
	for i := range names {
		names[i] = a.name(i)
	}
	return names
}

// legible names the characters that neighbouring tokens share, in place of their bytes.
func (a Axis) legible() Axis {
	if a.Numbers != nil && a.Labels != nil {
		a.Labels = withCharacters(a.Labels, a.Numbers)
	}
	return a
}

// times lays a copy of another axis end to end for each index of this one. It has labels if either has names.
func (a Axis) times(inner Axis) Axis {
	product := Axis{Name: a.Name + " × " + inner.Name, Length: a.Length * inner.Length}
	if a.names() != nil || inner.names() != nil {
		for i := range product.Length {
			product.Labels = append(product.Labels, a.name(i/inner.Length)+" × "+inner.name(i%inner.Length))
		}
	}
	return product
}

// Layout is how an Array's axes are laid out.
type Layout int

// The layouts. All but the first need three axes or more.
const (
	// Slices has the first axis that is longer than one for its rows. A picture lays the others end to end.
	Slices Layout = iota
	// Facets has a small map of the last two axes for each index of the first.
	Facets
	// Attention is Facets of heads, queries and keys, with the keys' labels as running text.
	Attention
)

// Array is a heat map of values of any rank. Where scripts run it shows one slice at a time, and reads out values.
type Array struct {
	Values []float32 // not empty
	Axes   []Axis
	Layout Layout
	// Scores says that Attention's values are from before the softmax.
	Scores       bool
	Ends         Ends
	ClipOutliers bool
	// Width and Height are what a map aims for in a picture. Square keeps its cells so where it is shown alone.
	Width, Height float64
	Square        bool

	medium medium
}

// sides returns the axes that are shown at first. A vector's rows are the axis -1.
func (a Array) sides() (row, column int) {
	column = len(a.Axes) - 1
	if a.Layout != Slices || len(a.Axes) == 2 {
		return column - 1, column
	}
	for column > 0 && a.Axes[column].Length == 1 {
		column--
	}
	return slices.IndexFunc(a.Axes[:column], func(axis Axis) bool { return axis.Length > 1 }), column
}

// still returns the array as a picture has it, and how many panels that leaves out.
func (a Array) still() (heat HeatMap, hidden int) {
	a.Axes = each(a.Axes, Axis.legible)
	row, column := a.sides()
	heat = HeatMap{
		Values: a.Values, Rows: 1, Columns: a.Axes[column].Length, ColumnNames: a.Axes[column].names(),
		ColumnAxis: a.Axes[column].Name, Width: a.Width, Height: a.Height,
		ClipOutliers: a.ClipOutliers, Ends: a.Ends, medium: a.medium,
	}
	if row >= 0 {
		heat.Rows, heat.RowNames, heat.RowAxis = a.Axes[row].Length, a.Axes[row].names(), a.Axes[row].Name
	}
	panels := len(a.Values) / heat.Rows / heat.Columns
	if a.Layout == Slices {
		joined := a.Axes[column]
		for _, axis := range slices.Backward(a.Axes[row+1 : column]) {
			if axis.Length > 1 {
				joined = axis.times(joined)
			}
		}
		heat.Columns, heat.ColumnNames, heat.ColumnAxis = joined.Length, joined.names(), joined.Name
		return heat, 0
	}
	for panel := range min(panels, mostPanels) {
		var names []string
		for _, axis := range slices.Backward(a.Axes[:row]) {
			names = slices.Insert(names, 0, strings.TrimSpace(axis.Name+" "+axis.name(panel%axis.Length)))
			panel /= axis.Length
		}
		heat.PanelNames = append(heat.PanelNames, strings.Join(names, ", "))
	}
	heat.Values = a.Values[:len(heat.PanelNames)*heat.Rows*heat.Columns]
	return heat, panels - len(heat.PanelNames)
}

func (a Array) draw() *drawing {
	heat, hidden := a.still()
	d := heat.draw()
	if hidden > 0 {
		d.below(label(fmt.Sprintf("and %d more maps", hidden), body, faint), 4)
	}
	return d
}

func (a Array) text() string {
	heat, hidden := a.still()
	if hidden > 0 {
		return fmt.Sprintf("%s\nand %d more maps", heat.text(), hidden)
	}
	return heat.text()
}

// economy is how an array is made to fit the limits.
type economy struct {
	coded bool
	ranks int   // how many of each row's values are carried exactly, beside the rest
	steps []int // for each axis, how many indices share a cell
}

func (a Array) economy() economy {
	e := economy{coded: len(a.Values) > mostExact, steps: slices.Repeat([]int{1}, len(a.Axes))}
	length := a.Axes[len(a.Axes)-1].Length
	rows := len(a.Values) / length
	if a.Layout == Attention {
		e.ranks = min(mostRanks, length, mostTopKeys/rows)
	} else if e.coded {
		e.ranks = min(mostRanks, length, mostTop/rows)
	}
	const topBytes = 8
	room := mostCoded - topBytes*max(e.ranks*rows-mostTop, 0)
	for {
		shape, cells := a.pooledShape(e.steps)
		if cells <= room {
			return e
		}
		e.steps[slices.Index(shape, slices.Max(shape))]++
	}
}

func (a Array) pooledShape(steps []int) (shape []int, cells int) {
	cells = 1
	for i, axis := range a.Axes {
		shape = append(shape, (axis.Length+steps[i]-1)/steps[i])
		cells *= shape[i]
	}
	return shape, cells
}

// pooled keeps the most striking value of each block.
func (a Array) pooled(steps []int) []float32 {
	shape, count := a.pooledShape(steps)
	if count == len(a.Values) {
		return a.Values
	}
	cells, last := make([]float32, count), len(shape)-1
	length := a.Axes[last].Length
	for row := range len(a.Values) / length {
		offset, stride, rest := 0, shape[last], row
		for i := last - 1; i >= 0; i-- {
			offset += rest % a.Axes[i].Length / steps[i] * stride
			stride, rest = stride*shape[i], rest/a.Axes[i].Length
		}
		for block := range slices.Chunk(a.Values[row*length:][:length], steps[last]) {
			keepStriking(&cells[offset], block)
			offset++
		}
	}
	return cells
}

func (a Array) omitted() string {
	e := a.economy()
	if !e.coded {
		return ""
	}
	note := fmt.Sprintf("Past %d values a map is 8-bit, and what is read from it is marked ≈.", mostExact)
	if slices.Max(e.steps) > 1 {
		note += fmt.Sprintf(" Each cell is the largest of a block of %v.", e.steps)
	}
	if e.ranks > 0 {
		note += fmt.Sprintf(" Each row's top %d are exact.", e.ranks)
	}
	return note + " Show a part to read it all."
}

// packed returns the values, as values.js takes them.
func (a Array) packed(e economy) object {
	before := largerFinite
	if a.Layout == Attention {
		before = func(a, b float32) bool { return a > b }
	}
	var topValues []float32
	var topIndices []uint32
	if e.ranks > 0 {
		for row := range slices.Chunk(a.Values, a.Axes[len(a.Axes)-1].Length) {
			for _, i := range topOf(row, e.ranks, before) {
				topValues, topIndices = append(topValues, row[i]), append(topIndices, uint32(i))
			}
		}
	}
	packed := object{"topValues": pack(topValues), "topIndices": pack(topIndices), "ranks": e.ranks}
	if e.coded {
		cells := a.pooled(e.steps)
		book := newCodebook(cells)
		packed["cells"], packed["codebook"] = pack(book.encode(cells)), pack(book.values)
	} else {
		packed["cells"], packed["codebook"] = pack(a.Values), pack([]float32{})
	}
	return packed
}

func (a Array) live() widget {
	e := a.economy()
	axes := make([]object, len(a.Axes))
	for i, axis := range a.Axes {
		axes[i] = object{
			"name": printable(axis.Name), "length": axis.Length, "step": e.steps[i], "numbers": axis.Numbers,
		}
		if axis.Labels != nil {
			axes[i]["labels"] = each(axis.legible().Labels, Name)
		}
	}
	var texts []string
	if a.Layout == Attention {
		texts = running(each(a.Axes[2].Labels, Name))
	}
	colours := fitScale(a.Values, a.ClipOutliers).fixed(a.Ends)
	seen := []string{}
	for kind, special := range specials {
		if colours.seen[kind] {
			seen = append(seen, special.name)
		}
	}
	row, column := a.sides()
	size := object{"width": 560, "height": 380, "square": a.Square}
	if a.Square {
		side := min(450, 50*max(a.Axes[row].Length, a.Axes[column].Length))
		size["width"], size["height"] = side, side
	}
	return widget{"heat", object{
		"axes": axes, "values": a.packed(e), "scale": colours.live(), "specials": seen, "row": row, "column": column,
		"facets": a.Layout != Slices, "attention": a.Layout == Attention, "scores": a.Scores,
		"texts": texts, "size": size, "alt": shorten(a.text(), longestAlt),
	}}
}
