package xla

import (
	"github.com/dopplernb/dopplernb/engine/internal/backend/xla/hlo"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// across is node for the ops of graph/across.go.
func (l *lowering) across(n *graph.Node, in []hlo.Value) (hlo.Value, bool) {
	x, y := in[0], in[1]
	runs := func(v hlo.Value) hlo.Value { return v.Reshape(-1, v.Last()) }
	switch op := n.Op.(type) {
	case graph.Through:
		if len(n.Inputs) > 1 {
			return l.eachChoice("o,oi->i", op.Weight, runs(x), y, n.Last()), true
		}
		return hlo.Einsum("to,oi->ti", runs(x), runs(l.weight(op.Weight))), true
	case graph.Multiply:
		if op.Transposed {
			return hlo.Einsum("tk,nk->tn", runs(x), runs(y)), true
		}
		return hlo.Einsum("tk,kn->tn", runs(x), runs(y)), true
	case graph.Outer:
		rows := n.Inputs[0].Rows
		return hlo.Einsum("tm,tn->mn", runs(l.unpadded(x, rows)), runs(l.unpadded(y, rows))), true
	case graph.Spread:
		return l.spread(x, y, n.Shape[0]), true
	case graph.ThroughAttention:
		return l.throughAttention(graph.Attention(op), x, y, in[2], in[3]), true
	case graph.Hold:
		l.Result(x.Reshape(n.Shape...))
		l.results = append(l.results, heldName(op.Name))
		return x, true
	}
	return hlo.Value{}, false
}

// spread gives [T, cache heads, D] from factors [T, H, S] and x [T, H, D].
func (l *lowering) spread(factors, x hlo.Value, cacheHeads int) hlo.Value {
	rows := x.Shape[0]
	factors = l.unpadded(factors, graph.Tokens).Slice(2, 0, rows).Reshape(rows, cacheHeads, -1, rows)
	return hlo.Einsum("tcgs,tcgd->scd", factors, l.unpadded(x, graph.Tokens).Reshape(rows, cacheHeads, -1, x.Last()))
}

func (l *lowering) throughAttention(op graph.Attention, q, keys, values, g hlo.Value) hlo.Value {
	slots, cacheHeads, zero := l.Iota(keys.Shape[0]), keys.Shape[1], l.Float(0)
	scores := l.scores(op, q, keys, slots)
	unseen, shares := scores.Compare("EQ", l.Float(minusInfinity)), softmax(scores)
	byShares := unseen.Choose(zero, l.scores(graph.Attention{Scale: 1}, g, values, slots))
	slopes := shares.Multiply(byShares.Subtract(shares.Multiply(byShares).Sum())).Times(op.Scale)
	if op.SoftCap != 0 {
		capped := unseen.Choose(zero, scores.Times(1/op.SoftCap))
		slopes = slopes.Multiply(l.Float(1).Subtract(capped.Multiply(capped)))
	}
	byQueries := l.mix(slopes, keys).Reshape(q.Shape...)
	return hlo.Concatenate(1, byQueries, l.spread(slopes, q, cacheHeads), l.spread(shares, g, cacheHeads))
}

// unpadded sets the rows that are padding to zero.
func (l *lowering) unpadded(x hlo.Value, rows graph.Axis) hlo.Value {
	count := l.tokens()
	switch rows {
	case graph.Single:
		return x
	case graph.Picked:
		count = l.fields(picksField, 1, 1).Reshape()
	}
	return l.Iota(x.Shape[0]).Less(count).Column().Choose(x.Reshape(x.Shape[0], -1), l.Float(0)).Reshape(x.Shape...)
}
