package xla

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/xla/hlo"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// primitive is node for the primitives.
func (l *lowering) primitive(n *graph.Node, in []hlo.Value) (hlo.Value, bool) {
	rows := l.lengths.shape(n)[0]
	everyRow := func(v hlo.Value) hlo.Value { return v.Broadcast(slices.Concat([]int{rows}, v.Shape[1:])...) }
	x, y := in[0], in[1]
	switch op := n.Op.(type) {
	case graph.Map:
		for i, v := range in[:len(n.Inputs)] {
			in[i] = v.Reshape(slices.Concat(v.Shape[:1], graph.Shape(v.Shape[1:]).Padded(len(n.Shape)))...)
		}
		return l.mapValues(op.Function, in[0], in[1], in[2]), true
	case graph.Reduce:
		neutral, reduce := float32(0), hlo.Value.Sum
		if op.Largest {
			neutral, reduce = minusInfinity, hlo.Value.Max
		}
		if n.Inputs[0].ByKey() {
			x = l.filled().Choose(x, l.Float(neutral))
		}
		return reduce(x), true
	case graph.Product:
		x, y = everyRow(x).Reshape(-1, n.Shape[len(n.Shape)-2], x.Last()), everyRow(y).Reshape(-1, n.Last(), x.Last())
		return hlo.Einsum("bmk,bnk->bmn", x, y), true
	case graph.Gather:
		count := x.Shape[1]
		places := l.Iota(rows).Multiply(l.Int(count)).Column().Add(l.experts(y.Reshape(y.Shape[0], -1), count))
		return everyRow(x).Reshape(rows*count, -1).Take(places), true
	case graph.Scatter:
		count := n.Shape[0]
		places := l.Iota(rows).Multiply(l.Int(count)).Column().Add(l.experts(y.Reshape(y.Shape[0], -1), count))
		x = everyRow(x).Reshape(rows, x.Shape[1], -1)
		return l.Float(0).Broadcast(rows*count, x.Last()).AddAt(places, x), true
	case graph.Take:
		taken := x.Take(y.Reshape(rows).As(hlo.I32)).Reshape(rows, -1)
		return y.Reshape(rows, 1).Less(l.Float(0)).Choose(l.Float(0), taken), true
	case graph.Concatenate:
		return hlo.Concatenate(len(n.Shape), everyRow(x), everyRow(y)), true
	case graph.Transpose:
		return x.Reshape(-1, n.Last(), x.Last()).Transpose(0, 2, 1), true
	case graph.Reshape:
		return x, true
	}
	return hlo.Value{}, false
}

var functions = map[graph.Function]string{
	graph.Exp: "exponential", graph.Log: "log", graph.Sqrt: "sqrt",
	graph.Plus: "add", graph.Minus: "subtract", graph.Times: "multiply", graph.Over: "divide", graph.Larger: "maximum",
}

func (l *lowering) mapValues(function graph.Function, a, b, c hlo.Value) hlo.Value {
	switch {
	case function == graph.Less:
		return a.Less(b).As(hlo.F32)
	case function == graph.Equal:
		return a.Compare("EQ", b).As(hlo.F32)
	case function == graph.Where:
		return a.Compare("NE", l.Float(0)).Choose(b, c)
	case function == graph.Normal:
		return a.Times(1 / math.Sqrt2).Erf().Plus(1).Times(0.5)
	case function == graph.Detach:
		return a
	case function.Arity() == 1:
		return a.Apply(functions[function])
	}
	return a.With(functions[function], b)
}
