package xla

import (
	"fmt"
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/backend/xla/hlo"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// signature says what an executable's parameters and results are.
// Each is a batchTable, a *weights.Tensor, a *graph.Node, a storeName or a heldName.
type signature struct {
	parameters, results []any
}

type (
	batchTable struct{}
	storeName  string
	heldName   string
)

// lowering writes a segment as a function.
type lowering struct {
	hlo.Function
	signature
	lengths lengths
	values  map[any]hlo.Value // by the same keys as a signature's
}

// lower returns the text of a segment, whose results are the nodes that are wanted and the stores that it writes.
func lower(nodes []*graph.Node, lengths lengths, wanted func(*graph.Node) bool) (string, signature, error) {
	l := &lowering{lengths: lengths, values: map[any]hlo.Value{}}
	for _, n := range nodes {
		if op, appends := n.Op.(graph.Append); appends {
			l.append(op.Cache, l.input(n.Inputs[0]))
			continue
		}
		value, ok := l.node(n)
		if !ok {
			return "", signature{}, fmt.Errorf("the xla backend has no op %s, which %s needs", n.Op.Kind(), n)
		}
		if l.values[n] = value.Reshape(lengths.shape(n)...); wanted(n) {
			l.Result(l.values[n])
			l.results = append(l.results, n)
		}
	}
	return l.Module(), l.signature, nil
}

// get returns the value of a key. One that the segment has not computed becomes a parameter.
func (l *lowering) get(key any, element hlo.Element, shape ...int) hlo.Value {
	if _, known := l.values[key]; !known {
		l.values[key], l.parameters = l.Parameter(element, shape...), append(l.parameters, key)
	}
	return l.values[key]
}

func (l *lowering) input(n *graph.Node) hlo.Value {
	if op, appends := n.Op.(graph.Append); appends {
		return l.cache(op.Cache)
	}
	if op, constant := n.Op.(graph.Constant); constant {
		return l.weight(op.Value).Reshape(l.lengths.shape(n)...)
	}
	if op, held := n.Op.(graph.Held); held {
		return l.get(heldName(op.Name), hlo.F32, n.Shape...).Reshape(l.lengths.shape(n)...)
	}
	return l.get(n, hlo.F32, l.lengths.shape(n)...)
}

// update changes a store in place.
func (l *lowering) update(name string, value hlo.Value) {
	key := storeName(name)
	l.Overwrite(l.values[key], value)
	l.values[key], l.results = value, append(l.results, key)
}

func (l *lowering) packed(w *weights.Tensor) hlo.Value {
	return l.get(w, formats[stored(w).Type].element, w.Shape...)
}

func (l *lowering) weight(w *weights.Tensor) hlo.Value { return l.packed(w).As(hlo.F32) }

// biased adds a bias, which may be nil.
func (l *lowering) biased(x hlo.Value, bias *weights.Tensor) hlo.Value {
	if bias == nil {
		return x
	}
	return x.Add(l.weight(bias))
}

// fields returns [count, length] of the batch's table.
func (l *lowering) fields(first, count, length int) hlo.Value {
	return l.get(batchTable{}, hlo.I32, fields, max(l.lengths.rows, l.lengths.picks)).Slice(0, first, count).Slice(1, 0, length)
}

// field returns a number for each token.
func (l *lowering) field(index int) hlo.Value { return l.fields(index, 1, l.lengths.rows).Reshape(-1) }

// keys is the number of slots that are filled.
func (l *lowering) keys() hlo.Value { return l.fields(keysField, 1, 1).Reshape() }

// tokens is the number of rows that are not padding.
func (l *lowering) tokens() hlo.Value { return l.fields(tokensField, 1, 1).Reshape() }

// node returns the values of a node, in any shape.
func (l *lowering) node(n *graph.Node) (hlo.Value, bool) {
	in := make([]hlo.Value, 4)
	for i, input := range n.Inputs {
		in[i] = l.input(input)
	}
	x, rows := in[0], l.lengths.shape(n)[0]
	flat := func(v hlo.Value) hlo.Value { return v.Reshape(rows, -1) }
	switch op := n.Op.(type) {
	case graph.Lookup:
		entries := tokenField
		if op.ByPosition {
			entries = positionField
		}
		x = l.packed(op.Table).Take(l.field(entries)).As(hlo.F32).Times(op.Scale)
	case graph.Linear:
		x = l.biased(hlo.Einsum("ti,oi->to", flat(x), l.weight(op.Weight)), op.Bias)
	case graph.HeadLinear:
		x = hlo.Einsum("thd,ohd->tho", x, l.weight(op.Weight).Reshape(n.Last(), n.Shape[0], -1))
	case graph.SumHeads:
		x = x.Transpose(0, 2, 1).Sum()
	case graph.Norm:
		x = l.norm(op, x)
	case graph.RoPE:
		x = l.rope(op, x.Reshape(rows, -1, n.Last()))
	case graph.Attention:
		x = l.attention(op, x, in[1], in[2])
	case graph.Scores:
		x = l.scores(graph.Attention(op), x, l.inOrder(in[1]), l.Iota(l.lengths.keys))
	case graph.Softmax:
		if n.ByKey() {
			x = l.filled().Choose(x, l.Float(minusInfinity))
		}
		x = softmax(x)
	case graph.Mix:
		x = l.mix(l.filled().Choose(x, l.Float(0)), l.inOrder(in[1]))
	case graph.Activate:
		if x = flat(l.activate(op.Function, x.Times(op.Inner)).Times(op.Outer)); len(n.Inputs) == 2 {
			x = x.Multiply(flat(in[1]))
		}
	case graph.Add:
		x = flat(x).Add(flat(in[1]))
	case graph.AddVector:
		vector := l.weight(op.Vector).Reshape(-1)
		x = x.Reshape(-1, vector.Last()).Add(vector)
	case graph.Slice:
		x = x.Slice(len(n.Shape), op.From, n.Last())
	case graph.Regroup:
		x = x.Reshape(rows, op.Groups, -1, n.Last()).Transpose(0, 2, 1, 3)
	case graph.Pick:
		chosen := pickField
		if n.Rows == graph.Sequences {
			chosen = lastField
		}
		x = x.Take(l.fields(chosen, 1, rows))
	case graph.Pool:
		skipped := l.Float(0).Broadcast(rows)
		if len(n.Inputs) == 2 {
			skipped = in[1].Reshape(rows)
		}
		x = l.pool(op, flat(x), skipped)
	case graph.Convolve:
		x = l.convolve(op, flat(x))
	case graph.DeltaRule:
		x = l.deltaRule(op, flat(x), flat(in[1]), flat(in[2]))
	case graph.TopK:
		x = flat(x).Ranking().Slice(1, 0, n.Last()).As(hlo.F32)
	case graph.RouteWeights:
		x = l.routeWeights(op, flat(x), flat(in[1]))
	case graph.ExpertLinear:
		x = l.eachChoice("i,oi->o", op.Weight, x.Reshape(-1, x.Last()), flat(in[1]), n.Last())
	case graph.Combine:
		x = hlo.Einsum("tkw,tk->tw", x.Reshape(rows, -1, n.Last()), flat(in[1]))
	case graph.RoundHalf:
		// Without the barrier XLA drops the two conversions.
		x = x.As(hlo.F16).Apply("optimization_barrier").As(hlo.F32)
	default:
		if value, ok := l.primitive(n, in); ok {
			return value, true
		}
		if value, ok := l.across(n, in); ok {
			return value, true
		}
		return l.picture(n, in)
	}
	return x, true
}

func (l *lowering) norm(op graph.Norm, x hlo.Value) hlo.Value {
	if op.Centre {
		x = x.Subtract(mean(x))
	}
	x = x.Divide(mean(x.Multiply(x)).Plus(op.Epsilon).Apply("sqrt"))
	if op.Weight != nil {
		x = x.Multiply(l.weight(op.Weight).Plus(op.Offset))
	}
	return l.biased(x, op.Bias)
}

// rope rotates x [T, H, D].
func (l *lowering) rope(op graph.RoPE, x hlo.Value) hlo.Value {
	pairs := len(op.Frequencies)
	axes := make([]int, pairs)
	copy(axes, op.Axes)
	positions := l.fields(positionField, 3, l.lengths.rows).Take(l.Ints(axes)).Transpose(1, 0).As(hlo.F32)
	angles := positions.Multiply(l.Floats(op.Frequencies)).Reshape(-1, 1, pairs)
	cosine, sine := angles.Apply("cosine").Times(op.Scale), angles.Apply("sine").Times(op.Scale)
	low, high := x.Slice(2, 0, pairs), x.Slice(2, pairs, pairs)
	return hlo.Concatenate(2,
		low.Multiply(cosine).Subtract(high.Multiply(sine)), high.Multiply(cosine).Add(low.Multiply(sine)), x.Slice(2, 2*pairs, x.Last()-2*pairs))
}

func (l *lowering) activate(function graph.Activation, x hlo.Value) hlo.Value {
	switch function {
	case graph.SiLU:
		return x.Multiply(x.Apply("logistic"))
	case graph.GELUTanh:
		inner := x.Multiply(x).Times(0.044715).Plus(1).Multiply(x).Times(math.Sqrt2 / math.SqrtPi)
		return x.Times(0.5).Multiply(inner.Apply("tanh").Plus(1))
	case graph.GELU:
		return x.Times(0.5).Multiply(x.Times(1 / math.Sqrt2).Erf().Plus(1))
	case graph.ReLU:
		return x.With("maximum", l.Float(0))
	case graph.Sigmoid:
		return x.Apply("logistic")
	case graph.Tanh:
		return x.Apply("tanh")
	case graph.Identity:
	}
	return x
}

func mean(x hlo.Value) hlo.Value { return x.Sum().Times(1 / float32(x.Last())) }

func softmax(x hlo.Value) hlo.Value {
	powers := x.Subtract(x.Max()).Apply("exponential")
	return powers.Divide(powers.Sum())
}
