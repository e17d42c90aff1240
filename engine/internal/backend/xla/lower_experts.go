package xla

import (
	"github.com/dopplernb/dopplernb/engine/internal/backend/xla/hlo"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// experts reads ids, which an edit may have set to anything.
func (l *lowering) experts(ids hlo.Value, count int) hlo.Value {
	return l.Float(0).Less(ids).Choose(ids.With("minimum", l.Float(float32(count-1))), l.Float(0)).As(hlo.I32)
}

// routeWeights takes logits [T, E] and ids [T, K].
func (l *lowering) routeWeights(op graph.RouteWeights, logits, ids hlo.Value) hlo.Value {
	ids = l.experts(ids, logits.Last())
	places := l.Iota(ids.Shape[0]).Multiply(l.Int(logits.Last())).Column().Add(ids)
	var shares hlo.Value
	if op.Normalise {
		shares = softmax(logits.Reshape(-1).Take(places))
	} else {
		shares = softmax(logits).Reshape(-1).Take(places)
	}
	if op.Scale != nil {
		shares = shares.Multiply(l.weight(op.Scale).Take(ids))
	}
	return shares
}

// eachChoice loops over each token's choices, so that it holds one expert's matrix at a time. It gives their products
// [T×K, width] with x, which has T or T×K rows. ids is [T, K].
func (l *lowering) eachChoice(axes string, stack *weights.Tensor, x, ids hlo.Value, width int) hlo.Value {
	weight, count := l.packed(stack), l.tokens().Multiply(l.Int(ids.Last()))
	ids = l.experts(ids, weight.Shape[0]).Reshape(-1)
	start := []hlo.Value{l.Float(0).Broadcast(ids.Last(), width)}
	return l.Loop(count, start, func(i hlo.Value, out []hlo.Value) []hlo.Value {
		row := x.Take(i.Divide(l.Int(ids.Last() / x.Shape[0])))
		return []hlo.Value{out[0].Put(i, hlo.Einsum(axes, row, weight.Take(ids.Take(i)).As(hlo.F32)))}
	})[0]
}
