package cpu

import (
	"cmp"
	"maps"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// expert reads an id, which an edit may have set to anything.
func expert(id float32, experts int) int {
	if id >= 0 {
		return int(min(id, float32(experts-1)))
	}
	return 0
}

func topK(ids, logits []float32) {
	order := make([]int, len(logits))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(logits[b], logits[a]) })
	for i := range ids {
		ids[i] = float32(order[i])
	}
}

func (r *run) routeWeights(op graph.RouteWeights, shares, logits, ids []float32) {
	if !op.Normalise {
		logits = slices.Clone(logits)
		r.softmax(logits)
	}
	for i, id := range ids {
		shares[i] = logits[expert(id, len(logits))]
	}
	if op.Normalise {
		r.softmax(shares)
	}
	for i := 0; op.Scale != nil && i < len(ids); i++ {
		shares[i] *= r.vectors[op.Scale][expert(ids[i], len(logits))]
	}
}

// expertLinear sets out [T×K, out] from x, which is [T, in] or [T×K, in], and ids [T×K].
// It gathers the rows of each expert, so that its weights are read once.
func (r *run) expertLinear(op graph.ExpertLinear, out, x vector.Matrix, ids []float32) {
	users := map[int][]int{}
	for i, id := range ids {
		chosen := expert(id, op.Weight.Shape[0])
		users[chosen] = append(users[chosen], i)
	}
	chosen, inputs := slices.Sorted(maps.Keys(users)), map[int]vector.Matrix{}
	free := r.session.spare.floats(len(ids) * x.Columns)
	for _, e := range chosen {
		inputs[e], free = vector.Dense(free[:len(users[e])*x.Columns], x.Columns), free[len(users[e])*x.Columns:]
		for i, user := range users[e] {
			copy(inputs[e].Row(i), x.Row(user/(len(ids)/x.Rows)))
		}
	}
	experts, panels := r.experts[op.Weight], (out.Columns+panelRows-1)/panelRows
	r.split(len(chosen)*panels, 1, func(w *worker, turn, _ int) {
		e, from := chosen[turn/panels], turn%panels*panelRows
		columns := min(panelRows, out.Columns-from)
		products := vector.Dense(w.results.floats(len(users[e])*columns), columns)
		r.multiply(w, products, inputs[e], r.packed(experts[e]).from(from))
		for i, user := range users[e] {
			copy(out.Row(user)[from:], products.Row(i))
		}
	})
}
