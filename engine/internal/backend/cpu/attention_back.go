package cpu

import (
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// throughAttention sets out [T × (H + 2 × cache heads), D] from q and g, which are [T×H, D].
// A turn has one cache head of one sequence, so that no two add to the same key.
func (r *run) throughAttention(op graph.Attention, out, q, g vector.Matrix, keys, values *cache) {
	rows, cacheHeads := r.batch.Rows, keys.heads()
	heads, results := q.Rows/len(rows), out.Rows/len(rows)
	group := heads / cacheHeads
	var starts []int
	for i, row := range rows {
		if i == 0 || row.First != rows[i-1].First {
			starts = append(starts, i)
		}
	}
	clear(out.Data)
	r.split(len(starts)*cacheHeads, 1, func(w *worker, turn, _ int) {
		top, cacheHead := starts[turn/cacheHeads], turn%cacheHeads
		for row := top; row < len(rows) && rows[row].First == rows[top].First && r.ctx.Err() == nil; row++ {
			first, end := r.seen(op, row)
			for head := cacheHead * group; head < (cacheHead+1)*group; head++ {
				query := row*heads + head
				room := vector.Dense(w.results.floats(3*(end-first)), end-first)
				clear(room.Data)
				r.meet(room.Part(0, 1, 0, end-first), q.Part(query, 1, 0, q.Columns), keys, cacheHead, first)
				r.meet(room.Part(1, 1, 0, end-first), g.Part(query, 1, 0, g.Columns), values, cacheHead, first)
				scores, slopes, shares := room.Row(0), room.Row(1), room.Row(2)
				r.finishScores(op, scores)
				copy(shares, scores)
				r.softmax(shares)
				throughScores(op, slopes, scores, shares)

				r.weigh(out.Row(row*results+head), slopes, keys, cacheHead, first)
				for i := range shares {
					key := (first+i)*results + heads + cacheHead
					r.unit.Weigh(out.Row(key), slopes[i:][:1], q.Row(query))
					r.unit.Weigh(out.Row(key+cacheHeads), shares[i:][:1], g.Row(query))
				}
			}
		}
	})
}

// throughScores turns the derivatives by a query's probabilities into those by its products with the keys.
func throughScores(op graph.Attention, slopes, scores, shares []float32) {
	var mean float64
	for i, share := range shares {
		mean += float64(share) * float64(slopes[i])
	}
	for i, share := range shares {
		slopes[i] = share * (slopes[i] - float32(mean)) * op.Scale
		if op.SoftCap != 0 {
			capped := scores[i] / op.SoftCap
			slopes[i] *= 1 - capped*capped
		}
	}
}
