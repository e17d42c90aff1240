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
		rows, heads := x.Shape[0], n.Shape[0]
		factors := l.unpadded(x, n.Rows).Slice(2, 0, rows).Reshape(rows, heads, -1, rows)
		return hlo.Einsum("tcgs,tcgd->scd", factors, l.unpadded(y, n.Rows).Reshape(rows, heads, -1, n.Last())), true
	case graph.Hold:
		l.Result(x.Reshape(n.Shape...))
		l.results = append(l.results, heldName(op.Name))
		return x, true
	}
	return hlo.Value{}, false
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
