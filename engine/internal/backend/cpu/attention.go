package cpu

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

const (
	// queriesInATurn is how many rows of one head attend together, so that they share each key and value that is read.
	queriesInATurn = 12
	// valuesInAStrip is how much of a cache stays in the first-level cache while those rows weigh it.
	valuesInAStrip = 6144
)

// scored is the scores of one head of a row, for the slots that it sees.
type scored struct {
	row, first int
	scores     []float32
}

// seen returns the slots [first, end) that a row of the batch attends to.
func (r *run) seen(op graph.Attention, row int) (first, end int) {
	first, end = r.batch.Rows[row].First, r.batch.Rows[row].End
	if slot := r.batch.Slot(row); op.Window > 0 {
		return max(first, slot-op.Window+1), min(end, slot+op.Window)
	}
	return first, end
}

// turns gives the rows at which a turn starts, and then their number. A turn stays within a sequence, since rows of
// two would share nothing.
func (r *run) turns() []int {
	starts := []int{0}
	for i, row := range r.batch.Rows {
		if top := starts[len(starts)-1]; i-top == queriesInATurn || row.First != r.batch.Rows[top].First {
			starts = append(starts, i)
		}
	}
	return append(starts, len(r.batch.Rows))
}

// eachScores calls visit, on any thread, with the scores of each head of q [T, H, D], a few rows at a time. They see the slots [low, high) between them.
func (r *run) eachScores(op graph.Attention, q vector.Matrix, keys *cache, visit func(head, low, high int, rows []scored)) {
	size, starts := keys.width(), r.turns()
	heads, blocks := q.Columns/size, len(starts)-1
	r.split(heads*blocks, 1, func(w *worker, turn, _ int) {
		head, top := turn/blocks, starts[turn%blocks]
		rows := starts[turn%blocks+1] - top
		low, high := r.seen(op, top)
		for i := range rows {
			first, end := r.seen(op, top+i)
			low, high = min(low, first), max(high, end)
		}
		products := vector.Dense(w.results.floats(rows*(high-low)), high-low)
		clear(products.Data)
		r.meet(products, q.Part(top, rows, head*size, size), keys, head/(heads/keys.heads()), low)
		w.rows = w.rows[:0]
		for i := range rows {
			first, end := r.seen(op, top+i)
			scores := products.Row(i)[first-low : end-low]
			r.finishScores(op, scores)
			w.rows = append(w.rows, scored{top + i, first, scores})
		}
		visit(head, low, high, w.rows)
	})
}

// meet adds to products those of each row of x with one head of a cache, from slot first on.
func (r *run) meet(products, x vector.Matrix, c *cache, head, first int) {
	for slot, run := range c.runs(head, first, first+products.Columns) {
		r.unit.Multiply(products.Part(0, x.Rows, slot-first, run.Rows), x, run)
	}
}

// finishScores scales and caps the products of a query and its keys.
func (r *run) finishScores(op graph.Attention, scores []float32) {
	if op.SoftCap == 0 {
		scale(scores, op.Scale)
		return
	}
	r.apply(graph.Activate{Function: graph.Tanh, Inner: op.Scale / op.SoftCap, Outer: op.SoftCap}, scores, scores)
}

func (r *run) attention(op graph.Attention, out, q vector.Matrix, keys, values *cache) {
	size, group := keys.width(), q.Columns/keys.width()/keys.heads()
	strip := 1 + valuesInAStrip/size
	r.eachScores(op, q, keys, func(head, low, high int, rows []scored) {
		var totals [queriesInATurn]float32
		sum := func(s scored) []float32 { return out.Row(s.row)[head*size:][:size] }
		for i, s := range rows {
			totals[i] = r.unit.Exponentiate(s.scores)
			clear(sum(s))
		}
		for slot := low; slot < high; slot += strip {
			for _, s := range rows {
				if from, to := max(slot-s.first, 0), min(slot+strip-s.first, len(s.scores)); from < to {
					r.weigh(sum(s), s.scores[from:to], values, head/group, s.first+from)
				}
			}
		}
		for i, s := range rows {
			scale(sum(s), 1/totals[i])
		}
	})
}

// weigh adds to sum one head's values, from slot first on, each times its factor.
func (r *run) weigh(sum, factors []float32, values *cache, head, first int) {
	for slot, run := range values.runs(head, first, first+len(factors)) {
		r.unit.Weigh(sum, factors[slot-first:][:run.Rows], run.Data)
	}
}

// scores sets out [T, H, keys].
func (r *run) scores(op graph.Attention, out, q vector.Matrix, keys *cache) {
	for i := range out.Data {
		out.Data[i] = float32(math.Inf(-1))
	}
	r.eachScores(op, q, keys, func(head, _, _ int, rows []scored) {
		for _, s := range rows {
			copy(out.Row(s.row)[head*r.batch.Keys()+s.first:], s.scores)
		}
	})
}

// mix sets out [T, H, D] from probabilities [T, H, keys].
func (r *run) mix(out, probabilities vector.Matrix, values *cache) error {
	heads := out.Columns / values.width()
	probabilities = vector.Dense(probabilities.Data, r.batch.Keys())
	for i := range probabilities.Rows {
		// An edit can ask for a slot that a ring has dropped.
		if slot := slices.IndexFunc(probabilities.Row(i)[:values.First], func(p float32) bool { return p > 0 || p < 0 }); slot >= 0 {
			return values.Check(values.Cache, slot, r.batch.Keys())
		}
	}
	r.eachRow(vector.Dense(out.Data, values.width()), func(i int, sum []float32) {
		clear(sum)
		row := probabilities.Row(i)
		for first := 0; first < len(row); first++ {
			count := slices.Index(row[first:], 0)
			if count < 0 {
				count = len(row) - first
			}
			r.weigh(sum, row[first:first+count], values, i%heads/(heads/values.heads()), first)
			first += count
		}
	})
	return nil
}
