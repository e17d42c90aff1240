package cpu

import (
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// A product expands its weights a panel at a time. A panel stays in the second-level cache
// while the rows of x pass over it, and a few such rows stay in the first.
const (
	panelRows    = 48
	panelColumns = 1024 // whole blocks of every format
)

// packed is rows of a weight, in its own format.
type packed struct {
	format  weights.Type
	data    []byte
	columns int
}

func (r *run) packed(w *weights.Tensor) packed { return packed{w.Type, r.matrices[w], w.Columns()} }

// from returns the rows from that one on.
func (p packed) from(row int) packed {
	p.data = p.data[row*p.format.RowBytes(p.columns):]
	return p
}

// expand decodes the first rows of a weight, from a column at which a block starts.
func (r *run) expand(w *worker, weight packed, rows, left, columns int) vector.Matrix {
	panel := vector.Dense(w.operands.floats(rows*columns), columns)
	stride, offset := weight.format.RowBytes(weight.columns), weight.format.RowBytes(left)
	for i := range rows {
		r.unit.Expand(weight.format, weight.data[i*stride+offset:], panel.Row(i))
	}
	return panel
}

func (r *run) lookup(op graph.Lookup, out vector.Matrix) {
	table := r.packed(op.Table)
	r.eachRow(out, func(i int, row []float32) {
		r.unit.Expand(table.format, table.from(ledger.Entry(op, r.batch.Rows[i])).data, row)
		scale(row, op.Scale)
	})
}

func (r *run) linear(op graph.Linear, out, x vector.Matrix) {
	weight, bias := r.packed(op.Weight), r.vectors[op.Bias]
	size := panelRows
	if r.streams(x, weight) {
		// Memory is fastest when each thread reads a long stretch of it.
		const longest = 1 << 20 // bytes
		size = max(size, min(out.Columns/r.device.team.size+1, longest/weight.format.RowBytes(x.Columns)))
	}
	r.split(out.Columns, size, func(w *worker, from, to int) {
		part := out.Part(0, out.Rows, from, to-from)
		r.multiply(w, part, x, weight.from(from))
		for i := 0; bias != nil && i < part.Rows; i++ {
			add(part.Row(i), part.Row(i), bias[from:to])
		}
	})
}

// streams reports whether a product reads its weight packed, since x has too few rows to repay expanding it.
func (r *run) streams(x vector.Matrix, weight packed) bool {
	return x.Rows == 1 && r.unit.Reads(weight.format, x.Columns)
}

// multiply sets out to x times the transpose of the first out.Columns rows of a weight.
func (r *run) multiply(w *worker, out, x vector.Matrix, weight packed) {
	for i := range out.Rows {
		clear(out.Row(i))
	}
	if r.streams(x, weight) {
		r.unit.Dots(out.Row(0), weight.format, weight.data, x.Row(0))
		return
	}
	for left := 0; left < x.Columns; left += panelColumns {
		columns := min(panelColumns, x.Columns-left)
		r.unit.Multiply(out, x.Part(0, x.Rows, left, columns), r.expand(w, weight, out.Columns, left, columns))
	}
}

// headLinear sets out [T, H, W] from x [T, H, D].
func (r *run) headLinear(op graph.HeadLinear, heads int, out, x vector.Matrix) {
	weight, width, size := r.packed(op.Weight), out.Columns/heads, x.Columns/heads
	clear(out.Data)
	r.split(width, panelRows, func(w *worker, from, to int) {
		panel := r.expand(w, weight.from(from), to-from, 0, x.Columns)
		for head := range heads {
			r.unit.Multiply(out.Part(0, out.Rows, head*width+from, to-from),
				x.Part(0, x.Rows, head*size, size), panel.Part(0, to-from, head*size, size))
		}
	})
}
