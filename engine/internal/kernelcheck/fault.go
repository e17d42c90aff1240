package kernelcheck

import (
	"iter"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Fault says where a kernel is wrong. Its fields are documented at engine.KernelFault.
type Fault struct {
	Size, Tensor  string
	Cache         bool
	Rows, Columns int
	HeadSize      int
	Tolerance     float64

	Row, Column int
	Position    int
	Got, Want   float64
	Error       float64

	Wrong                   int
	FirstRow, LastRow       int
	FirstColumn, LastColumn int

	Map                         *tensor.Tensor
	RowsPerCell, ColumnsPerCell int
}

// The largest map.
const mapRows, mapColumns = 64, 128

// records holds what a run gave for each of an excerpt's results, by the node's name: a record for each batch.
type records map[string][]*runner.Record

func (r records) observe(rows runner.Rows) error {
	r[rows.Name] = append(r[rows.Name], &rows.Record)
	return nil
}

// outcome is what a kernel and its reference gave for the same inputs.
type outcome struct {
	excerpt   *excerpt
	got, want records
	rounds    bool // the factors of both were rounded to f16
}

// pairing is one batch of a kernel's results, beside the reference's rows.
type pairing struct {
	node *graph.Node
	got  *runner.Record
	want [][]float32
}

// pairings goes by the kernel's batches, since the reference may have cut the same rows into others.
func (o *outcome) pairings() iter.Seq[pairing] {
	return func(yield func(pairing) bool) {
		for _, name := range slices.Sorted(maps.Keys(o.want)) {
			var rows [][]float32
			for _, record := range o.want[name] {
				for i := range record.Positions {
					rows = append(rows, record.Row(i))
				}
			}
			for _, got := range o.got[name] {
				count := len(got.Positions)
				if !yield(pairing{o.excerpt.Node(name), got, rows[:count]}) {
					return
				}
				rows = rows[count:]
			}
		}
	}
}

// worst returns the batch with the worst relative error of any row, and that error.
func (o *outcome) worst() (at pairing, worst float64) {
	for p := range o.pairings() {
		for i, want := range p.want {
			if e := runner.RowError(p.node.Shape, want, p.got.Row(i)); at.got == nil || worse(e, worst) {
				at, worst = p, e
			}
		}
	}
	return at, worst
}

// worse orders errors, with NaN as the worst.
func worse(a, b float64) bool { return a > b || math.IsNaN(a) && !math.IsNaN(b) }

// element is one value of a row. Its error is as in runner.RowError.
type element struct{ got, want, error float64 }

// elements gives a row's values by their columns in the kernel's result.
func (p pairing) elements(row int) iter.Seq2[int, element] {
	got, want := p.got.Row(row), p.want[row]
	heads := 1
	if p.node.ByKey() {
		heads = p.node.Width(1)
	}
	width, largest := min(len(got), len(want))/heads, 0.0
	for head := range heads {
		for _, value := range want[head*len(want)/heads:][:width] {
			if size := math.Abs(float64(value)); size > largest && size <= math.MaxFloat32 {
				largest = size
			}
		}
	}
	return func(yield func(int, element) bool) {
		for i := range heads * width {
			column := i/width*len(got)/heads + i%width
			e := element{got: float64(got[column]), want: float64(want[i/width*len(want)/heads+i%width])}
			if e.got != e.want {
				e.error = math.Abs(e.got-e.want) / largest
			}
			if !yield(column, e) {
				return
			}
		}
	}
}

// locate describes the batch's errors. Each cell of the map keeps the worst under it, where a mean would hide one.
func (p pairing) locate(tolerance float64) *Fault {
	f := &Fault{Tensor: p.title(), Cache: graph.Is[graph.Append](p.node), Rows: len(p.want), Columns: len(p.got.Row(0))}
	if len(p.node.Shape) == 2 && p.node.Shape[0] > 1 {
		f.HeadSize = f.Columns / p.node.Shape[0]
	}
	f.Tolerance, f.FirstRow, f.FirstColumn = tolerance, f.Rows, f.Columns
	f.RowsPerCell, f.ColumnsPerCell = cellSize(f.Rows, mapRows), cellSize(f.Columns, mapColumns)
	rows, columns := 1+(f.Rows-1)/f.RowsPerCell, 1+(f.Columns-1)/f.ColumnsPerCell
	cells := make([]float32, rows*columns)
	for row := range f.Rows {
		for column, e := range p.elements(row) {
			if cell := &cells[row/f.RowsPerCell*columns+column/f.ColumnsPerCell]; worse(e.error, float64(*cell)) {
				*cell = float32(e.error)
			}
			if e.error <= tolerance {
				continue
			}
			if f.Wrong == 0 || worse(e.error, f.Error) {
				f.Row, f.Column, f.Position = row, column, p.got.Positions[row]
				f.Got, f.Want, f.Error = e.got, e.want, e.error
			}
			f.Wrong++
			f.FirstRow, f.LastRow = min(f.FirstRow, row), row
			f.FirstColumn, f.LastColumn = min(f.FirstColumn, column), max(f.LastColumn, column)
		}
	}
	f.Map = runner.Adopt(cells, rows, columns)
	return f
}

// title is the name that the model has for the result.
func (p pairing) title() string {
	name := p.node.Name
	if op, ok := p.node.Op.(graph.Append); ok {
		name = op.Cache.Name
	}
	name = strings.TrimPrefix(name, firstCopy)
	if _, err := strconv.Atoi(name); err == nil { // the excerpt has numbered it
		return "the result of " + p.node.Op.Kind()
	}
	return name
}

// cellSize is a power of two, so that cells end where a kernel's tiles do.
func cellSize(length, mostCells int) int {
	size := 1
	for size*mostCells < length {
		size *= 2
	}
	return size
}
