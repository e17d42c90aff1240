package tensor

import (
	"slices"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
)

// The vector code takes the right side transposed. So a product is cut into blocks, each of which transposes
// a panel of it that stays in the second-level cache while the rows of the left side pass over it.
const (
	blockRows    = 516 // whole tiles of every instruction set
	blockColumns = 64
	panelDepth   = 1024
	tinyPanel    = 32 // values, too few to repay transposing and padding them
)

// MatMul returns the matrix product [..., m, k] × [..., k, n] = [..., m, n], as NumPy's @ does: leading axes broadcast,
// a vector on the left is a row and one on the right is a column, so two vectors give their dot product.
// It adds up to 1,024 products in float32, and those sums in float64.
func (x *Tensor) MatMul(y *Tensor) *Tensor { return x.matMul("MatMul", y) }

func (x *Tensor) matMul(operation string, y *Tensor) *Tensor {
	if len(operand(operation, y).shape) == 0 || len(x.shape) == 0 {
		fail(operation, "shapes %v and %v: a scalar has no matrix product, use Mul", x.shape, y.shape)
	}
	left, right := x, y
	var kept []int // m and n, where they were given
	if len(x.shape) == 1 {
		left = x.Unsqueeze(0)
	} else {
		kept = append(kept, x.Dim(-2))
	}
	if len(y.shape) == 1 {
		right = y.Unsqueeze(-1)
	} else {
		kept = append(kept, y.Dim(-1))
	}
	m, k, n := left.Dim(-2), left.Dim(-1), right.Dim(-1)
	leftBatch, rightBatch := left.shape[:len(left.shape)-2], right.shape[:len(right.shape)-2]
	batch, ok := broadcast(leftBatch, rightBatch)
	if !ok || right.Dim(-2) != k {
		fail(operation, "shapes %v and %v do not fit [..., m, k] and [..., k, n]", x.shape, y.shape)
	}
	result := zeros(operation, slices.Concat(batch, kept))
	if len(result.data) == 0 || k == 0 {
		return result
	}
	if product(rightBatch) == 1 { // one tall product transposes the right side less often than many short ones
		m *= product(batch)
		batch, leftBatch, rightBatch = nil, nil, nil
	}
	leftSteps, rightSteps := strides(leftBatch, batch), strides(rightBatch, batch)
	down, across := pieces(m, blockRows), pieces(n, blockColumns)
	cost := k * (min(m, blockRows) + min(n, blockColumns))
	split(product(batch)*down*across, cost, func(from, to int) {
		w := workspaces.Get().(*workspace)
		defer workspaces.Put(w)
		for block := from; block < to; block++ {
			i, row, column := block/across/down, block/across%down*blockRows, block%across*blockColumns
			rows, columns := min(blockRows, m-row), min(blockColumns, n-column)
			w.multiply(
				result.matrix(i, m, n).Part(row, rows, column, columns),
				left.matrix(offset(i, batch, leftSteps), m, k).Part(row, rows, 0, k),
				right.matrix(offset(i, batch, rightSteps), k, n).Part(0, k, column, columns))
		}
	})
	return result
}

// matrix views x as matrices of this size, and returns the ith.
func (x *Tensor) matrix(i, rows, columns int) vector.Matrix {
	return vector.Dense(x.data[i*rows*columns:][:rows*columns], columns)
}

// workspace is a thread's memory for one block of a product.
type workspace struct {
	panel, padded []float32
	sums          []float64
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// sized returns count values of any content from a buffer, which it grows if it must.
func sized[T any](buffer *[]T, count int) []T {
	if len(*buffer) < count {
		*buffer = make([]T, count)
	}
	return (*buffer)[:count]
}

// multiply sets out [m, n], which holds zeros, to a [m, k] × b [k, n].
func (w *workspace) multiply(out, a, b vector.Matrix) {
	if b.Rows <= panelDepth {
		w.addPanel(out, a, b)
		return
	}
	// Rounding would grow with k, if the panels' sums were added in float32.
	sums := sized(&w.sums, out.Rows*out.Columns)
	clear(sums)
	for top := 0; top < b.Rows; top += panelDepth {
		depth := min(panelDepth, b.Rows-top)
		w.addPanel(out, a.Part(0, a.Rows, top, depth), b.Part(top, depth, 0, b.Columns))
		for i := range out.Rows {
			for j, value := range out.Row(i) {
				sums[i*out.Columns+j] += float64(value)
			}
			clear(out.Row(i))
		}
	}
	for i := range out.Rows {
		row := out.Row(i)
		for j := range row {
			row[j] = float32(sums[i*out.Columns+j])
		}
	}
}

// addPanel adds a [m, k] × b [k, n] to out, for k up to panelDepth.
func (w *workspace) addPanel(out, a, b vector.Matrix) {
	k := b.Rows
	if b.Stride == 1 { // a lone column is its own transpose
		unit.Multiply(out, a, vector.Dense(b.Data[:k], k))
		return
	}
	if b.Stride == b.Columns && k*b.Columns <= tinyPanel {
		for i := range out.Rows {
			unit.Weigh(out.Row(i), a.Row(i), b.Data)
		}
		return
	}
	depth := vector.RoundUp(k)
	panel := vector.Dense(sized(&w.panel, b.Columns*depth), depth)
	unit.Transpose(panel, b)
	if depth > k {
		a = w.pad(a, depth)
		for j := range panel.Rows {
			clear(panel.Row(j)[k:])
		}
	}
	unit.Multiply(out, a, panel)
}

// pad returns a with zeros after each row, since the vector code would take an odd end one value at a time.
func (w *workspace) pad(a vector.Matrix, columns int) vector.Matrix {
	padded := vector.Dense(sized(&w.padded, a.Rows*columns), columns)
	for i := range a.Rows {
		copy(padded.Row(i), a.Row(i))
		clear(padded.Row(i)[a.Columns:])
	}
	return padded
}
