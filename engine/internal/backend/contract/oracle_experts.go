package contract

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

func expertAt(id float64, experts int) int {
	if math.IsNaN(id) {
		return 0
	}
	return int(min(max(id, 0), float64(experts-1)))
}

func topK(logits []float64, k int) []float64 {
	var ids []float64
	for range k {
		best := -1
		for id, logit := range logits {
			if !slices.Contains(ids, float64(id)) && (best < 0 || logit > logits[best]) {
				best = id
			}
		}
		ids = append(ids, float64(best))
	}
	return ids
}

func routeWeights(op graph.RouteWeights, logits, ids []float64) []float64 {
	chosen := func(values []float64) []float64 {
		return tabulate(len(ids), func(k int) float64 { return values[expertAt(ids[k], len(values))] })
	}
	shares := chosen(softmax(logits))
	if op.Normalise {
		shares = softmax(chosen(logits))
	}
	if op.Scale != nil {
		for k, factor := range chosen(floats(op.Scale)) {
			shares[k] *= factor
		}
	}
	return shares
}

func expertLinear(op graph.ExpertLinear, x, ids rows) rows {
	experts, out, in := op.Weight.Shape[0], op.Weight.Shape[1], op.Weight.Shape[2]
	weight := floats(op.Weight)
	return tabulate(len(x), func(t int) []float64 {
		return tabulate(len(ids[t])*out, func(i int) float64 {
			k := i / out
			return dot(run(x[t], k%(len(x[t])/in), in), run(weight, expertAt(ids[t][k], experts)*out+i%out, in))
		})
	})
}
