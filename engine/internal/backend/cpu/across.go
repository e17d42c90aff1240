package cpu

import (
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// computeAcross reports whether the node has one of the ops of graph/across.go.
func (r *run) computeAcross(n *graph.Node, out vector.Matrix) bool {
	runs := func(input int) vector.Matrix { return vector.Dense(r.input(n, input).Data, n.Inputs[input].Last()) }
	results := vector.Dense(out.Data, n.Last())
	switch op := n.Op.(type) {
	case graph.Through:
		if len(n.Inputs) > 1 {
			r.throughExperts(op, results, runs(0), r.input(n, 1).Data)
		} else {
			r.through(op, results, runs(0))
		}
	case graph.Multiply:
		r.multiplyBy(results, runs(0), runs(1), op.Transposed)
	case graph.Outer:
		x := runs(0)
		turned := vector.Dense(r.session.spare.floats(len(x.Data)), x.Rows)
		r.split(x.Columns, panelColumns, func(_ *worker, from, to int) {
			r.unit.Transpose(turned.Part(from, to-from, 0, x.Rows), x.Part(0, x.Rows, from, to-from))
		})
		r.multiplyBy(results, turned, runs(1), false)
	case graph.Spread:
		r.spread(n.Shape[0], results, vector.Dense(r.input(n, 0).Data, r.batch.Keys()), runs(1))
	case graph.ThroughAttention:
		r.throughAttention(graph.Attention(op), results, runs(0), runs(3), r.cache(n.Inputs[1]), r.cache(n.Inputs[2]))
	case graph.Held:
	case graph.Hold:
		x := runs(0)
		r.eachRow(results, func(i int, run []float32) { copy(run, x.Row(i)) })
	default:
		return false
	}
	return true
}

// holding returns the values that the session holds under a name, which start as zeros.
func (s *session) holding(name string, count int) []float32 {
	if len(s.held[name]) != count {
		s.held[name] = make([]float32, count)
	}
	return s.held[name]
}

// byPanels sets out to x times a matrix, of which panel gives the transpose of a part: some of its columns, at a depth.
func (r *run) byPanels(
	out, x vector.Matrix, width, deep int, panel func(w *worker, from, columns, left, depth int) vector.Matrix,
) {
	const rowsInATurn = 1536
	across, down := (out.Columns+width-1)/width, (out.Rows+rowsInATurn-1)/rowsInATurn
	r.split(across*down, 1, func(w *worker, turn, _ int) {
		from, top := turn%across*width, turn/across*rowsInATurn
		part := out.Part(top, min(rowsInATurn, out.Rows-top), from, min(width, out.Columns-from))
		for i := range part.Rows {
			clear(part.Row(i))
		}
		for left := 0; left < x.Columns; left += deep {
			depth := min(deep, x.Columns-left)
			r.unit.Multiply(part, x.Part(top, part.Rows, left, depth), panel(w, from, part.Columns, left, depth))
		}
	})
}

// turned returns the transpose of m, in a worker's own memory.
func (r *run) turned(w *worker, m vector.Matrix) vector.Matrix {
	panel := vector.Dense(w.results.floats(m.Rows*m.Columns), m.Rows)
	r.unit.Transpose(panel, m)
	return panel
}

func (r *run) multiplyBy(out, x, matrix vector.Matrix, transposed bool) {
	r.byPanels(out, x, panelRows, panelColumns, func(w *worker, from, columns, left, depth int) vector.Matrix {
		if !transposed {
			return r.turned(w, matrix.Part(left, depth, from, columns))
		}
		panel := vector.Dense(w.results.floats(columns*depth), depth) // whose rows, unlike the matrix's, share no cache set
		for i := range columns {
			copy(panel.Row(i), matrix.Row(from + i)[left:])
		}
		return panel
	})
}

// through expands whole blocks, so its panels are as wide as one.
func (r *run) through(op graph.Through, out, x vector.Matrix) {
	const leastWidth = 64
	weight := r.packed(op.Weight)
	width := max(leastWidth, weight.format.BlockValues())
	r.byPanels(out, x, width, panelColumns*leastWidth/2/width, func(w *worker, from, columns, left, depth int) vector.Matrix {
		return r.turned(w, r.expand(w, weight.from(left), depth, from, columns))
	})
}

// throughExperts sets out [T×K, in] from x [T×K, out] and ids [T×K].
func (r *run) throughExperts(op graph.Through, out, x vector.Matrix, ids []float32) {
	r.split(out.Rows, 1, func(w *worker, i, _ int) {
		weight := r.packed(r.experts[op.Weight][expert(ids[i], op.Weight.Shape[0])])
		clear(out.Row(i))
		for top := 0; top < x.Columns; top += panelRows {
			rows := min(panelRows, x.Columns-top)
			r.unit.Weigh(out.Row(i), x.Row(i)[top:][:rows], r.expand(w, weight.from(top), rows, 0, out.Columns).Data)
		}
	})
}

// spread sets out [T × cache heads, D] from factors [T×H, keys] and x [T×H, D].
func (r *run) spread(cacheHeads int, out, factors, x vector.Matrix) {
	heads := x.Rows / len(r.batch.Rows)
	clear(out.Data)
	r.split(cacheHeads, 1, func(_ *worker, head, _ int) {
		for i := range x.Rows {
			if i%heads/(heads/cacheHeads) != head {
				continue
			}
			row := factors.Row(i)
			for slot, factor := range row {
				if factor != 0 {
					r.unit.Weigh(out.Row(slot*cacheHeads+head), row[slot:][:1], x.Row(i))
				}
			}
		}
	})
}
