package engine

import (
	"fmt"
	"math"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/kernelcheck"
	"github.com/dopplernb/dopplernb/engine/tensor"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

// KernelFault says where a kernel is wrong: the Size and the Tensor, the worst element's Row and Column with what it
// Got and what the reference gives (Want), and a Map of the errors. It describes the batch with the worst error.
type KernelFault struct {
	Size, Tensor  string
	Cache         bool // Tensor is a cache, and so its rows are the slots in use
	Rows, Columns int  // of that batch
	HeadSize      int  // the columns of each head; zero if a row has no heads
	Tolerance     float64

	Row, Column int
	Position    int // Row's, in its sequence
	Got, Want   float64
	Error       float64 // relative to the largest value in the reference's row

	// Wrong is the number of values that are out of tolerance. All of them lie within these bounds.
	Wrong                   int
	FirstRow, LastRow       int
	FirstColumn, LastColumn int

	// Map is at most [64, 128]. Each cell has the worst relative error in a block of the batch, or NaN if any is.
	Map                         *tensor.Tensor
	RowsPerCell, ColumnsPerCell int
}

func (f *KernelFault) ofManyPrompts() bool { return strings.HasSuffix(f.Size, kernelcheck.AtOnce) }

// String gives the fault in three lines, and then its map in characters.
func (f *KernelFault) String() string {
	rows := "a batch of " + counted(f.Rows, "row")
	switch {
	case f.Cache:
		rows = "a cache of " + counted(f.Rows, "row")
	case f.ofManyPrompts():
		rows = counted(f.Rows, "row") + " of one of them"
	}
	row, column := fmt.Sprint("row ", f.Row), fmt.Sprint("column ", f.Column)
	if f.Position != f.Row {
		row += fmt.Sprintf(" (position %d)", f.Position)
	}
	if f.HeadSize > 0 {
		column += fmt.Sprintf(" (%d of head %d)", f.Column%f.HeadSize, f.Column/f.HeadSize)
	}
	return strings.Join([]string{
		fmt.Sprintf("tensor: %s, at the size %s, in %s", f.Tensor, f.Size, rows),
		fmt.Sprintf("worst: %s, %s: got %.6g, wanted %.6g", row, column, f.Got, f.Want),
		fmt.Sprintf("wrong: %d of %d values, in %s and %s", f.Wrong, f.Rows*f.Columns,
			stretch("row", f.FirstRow, f.LastRow), stretch("column", f.FirstColumn, f.LastColumn)),
		"",
		f.sketch(),
	}, "\n")
}

func counted(n int, noun string) string { return quantity.Counted(n, noun) }

func stretch(noun string, first, last int) string {
	if first == last {
		return fmt.Sprint(noun, " ", first)
	}
	return fmt.Sprintf("%ss %d to %d", noun, first, last)
}

// sketch draws the map in few enough characters for a terminal. A mark stands if any value under it earns it.
func (f *KernelFault) sketch() string {
	const mostLines, mostMarks = 16, 64
	rows, columns, cells := f.Map.Dim(0), f.Map.Dim(1), f.Map.Floats()
	down, across := 1, 1
	for down*mostLines < rows {
		down *= 2
	}
	for across*mostMarks < columns {
		across *= 2
	}
	lines := []string{fmt.Sprintf("each mark is %s by %s: . right, x wrong, N not finite",
		counted(min(down*f.RowsPerCell, f.Rows), "row"), counted(across*f.ColumnsPerCell, "column"))}
	for first := 0; first < rows; first += down {
		marks := []byte(strings.Repeat(".", 1+(columns-1)/across))
		for i, cell := range cells[first*columns : min(first+down, rows)*columns] {
			switch mark, e := &marks[i%columns/across], float64(cell); {
			case math.IsNaN(e) || math.IsInf(e, 0):
				*mark = 'N'
			case cell >= float32(f.Tolerance) && cell > 0 && *mark == '.':
				*mark = 'x'
			}
		}
		lines = append(lines, fmt.Sprintf("%*d %s", len(fmt.Sprint(f.Rows)), first*f.RowsPerCell, marks))
	}
	return strings.Join(lines, "\n")
}
