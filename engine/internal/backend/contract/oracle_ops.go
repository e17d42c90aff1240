package contract

import (
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// node is the definition of every op, as package graph words it.
func (e *evaluation) node(n *graph.Node) rows {
	in := tabulate(len(n.Inputs), func(i int) rows { return e.values[n.Inputs[i]] })
	width := n.Width(e.batch.Keys())
	eachRow := func(row func(t int) []float64) rows { return tabulate(e.batch.Count(n), row) }
	eachValue := func(value func(t, i int) float64) rows {
		return eachRow(func(t int) []float64 { return tabulate(width, func(i int) float64 { return value(t, i) }) })
	}
	switch op := n.Op.(type) {
	case graph.Input:
		data := e.batch.Inputs[op.Name]
		return eachValue(func(t, i int) float64 { return float64(data[t*width+i]) })
	case graph.Lookup:
		return eachRow(func(t int) []float64 { return lookup(op, e.batch.Rows[t]) })
	case graph.Linear:
		return linear(op, in[0])
	case graph.HeadLinear:
		weight, size := tabulate(n.Last(), func(i int) []float64 { return weightRow(op.Weight, i) }), n.Inputs[0].Last()
		return eachValue(func(t, i int) float64 {
			head := i / n.Last()
			return dot(run(in[0][t], head, size), run(weight[i%n.Last()], head, size))
		})
	case graph.SumHeads:
		return eachValue(func(t, i int) float64 {
			return sum(n.Inputs[0].Shape[0], func(head int) float64 { return in[0][t][head*width+i] })
		})
	case graph.Norm:
		return eachRow(func(t int) []float64 { return eachRun(in[0][t], n.Last(), norm(op)) })
	case graph.RoPE:
		return eachRow(func(t int) []float64 { return eachRun(in[0][t], n.Last(), rope(op, e.batch.Rows[t])) })
	case graph.Append:
		return e.store(op.Cache.Name, in[0])
	case graph.Attention:
		return eachRow(func(t int) []float64 {
			scores := e.scores(op, t, in[0][t], in[1], n.Last())
			return mix(eachRun(scores, e.batch.Keys(), softmax), in[2], n.Last())
		})
	case graph.Scores:
		return eachRow(func(t int) []float64 { return e.scores(graph.Attention(op), t, in[0][t], in[1], n.Inputs[0].Last()) })
	case graph.Softmax:
		last := n.At(e.batch.Keys()).Last()
		return eachRow(func(t int) []float64 { return eachRun(in[0][t], last, softmax) })
	case graph.Mix:
		return eachRow(func(t int) []float64 { return mix(in[0][t], in[1], n.Last()) })
	case graph.Activate:
		return eachValue(func(t, i int) float64 {
			value := float64(op.Outer) * activations[op.Function](float64(op.Inner)*in[0][t][i])
			if len(in) == 2 {
				value *= in[1][t][i]
			}
			return value
		})
	case graph.Add:
		return eachValue(func(t, i int) float64 { return in[0][t][i] + in[1][t][i] })
	case graph.AddVector:
		vector := floats(op.Vector)
		return eachValue(func(t, i int) float64 { return in[0][t][i] + vector[i%len(vector)] })
	case graph.Slice:
		return eachValue(func(t, i int) float64 { return run(in[0][t], i/n.Last(), n.Inputs[0].Last())[op.From+i%n.Last()] })
	case graph.Regroup:
		return eachValue(func(t, i int) float64 {
			group, member := i/n.Last()%op.Groups, i/n.Last()/op.Groups
			return run(run(in[0][t], group, width/op.Groups), member, n.Last())[i%n.Last()]
		})
	case graph.Pick:
		return eachRow(func(t int) []float64 { return in[0][e.batch.Chosen(n.Rows)[t]] })
	case graph.Pool:
		return e.pool(op, in)
	case graph.Convolve:
		return e.convolve(op, in[0])
	case graph.DeltaRule:
		return e.deltaRule(op, in[0], in[1], in[2])
	case graph.TopK:
		return eachRow(func(t int) []float64 { return topK(in[0][t], width) })
	case graph.RouteWeights:
		return eachRow(func(t int) []float64 { return routeWeights(op, in[0][t], in[1][t]) })
	case graph.ExpertLinear:
		return expertLinear(op, in[0], in[1])
	case graph.Combine:
		return eachValue(func(t, i int) float64 {
			return sum(len(in[1][t]), func(k int) float64 { return in[1][t][k] * in[0][t][k*width+i] })
		})
	case graph.RoundHalf:
		return eachValue(func(t, i int) float64 { return roundHalf(in[0][t][i]) })
	case graph.Edit:
		return in[0]
	}
	if value := e.primitive(n, in); value != nil {
		return eachValue(value)
	}
	if value := e.across(n, in); value != nil {
		return eachValue(value)
	}
	if picture := e.picture(n, in); picture != nil {
		return picture
	}
	panic(fmt.Sprintf("contract: the oracle has no op %s", n.Op.Kind()))
}

var activations = map[graph.Activation]func(x float64) float64{
	graph.SiLU:     func(x float64) float64 { return x / (1 + math.Exp(-x)) },
	graph.GELUTanh: func(x float64) float64 { return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) },
	graph.GELU:     func(x float64) float64 { return x / 2 * (1 + math.Erf(x/math.Sqrt2)) },
	graph.ReLU:     func(x float64) float64 { return max(x, 0) },
	graph.Sigmoid:  func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
	graph.Tanh:     math.Tanh,
	graph.Identity: func(x float64) float64 { return x },
}

// roundHalf keeps eleven bits, and none below 2⁻²⁴.
func roundHalf(x float64) float64 {
	_, exponent := math.Frexp(x)
	unit := math.Ldexp(1, max(exponent-11, -24))
	if x = math.RoundToEven(x/unit) * unit; math.Abs(x) > 65504 {
		return math.Copysign(math.Inf(1), x)
	}
	return x
}

// run is one of the runs of that size in a row, such as a head.
func run(row []float64, index, size int) []float64 { return row[index*size:][:size] }

func eachRun(row []float64, size int, change func(run []float64) []float64) []float64 {
	return slices.Concat(tabulate(len(row)/size, func(i int) []float64 { return change(run(row, i, size)) })...)
}

// floats decodes a weight, which may be nil.
func floats(w *weights.Tensor) []float64 {
	if w == nil {
		return nil
	}
	return widen(w.Floats())
}

func weightRow(w *weights.Tensor, index int) []float64 {
	row := make([]float32, w.Columns())
	weights.Decode(w.Type, w.ReadRows(index, index+1), row)
	return widen(row)
}

func lookup(op graph.Lookup, token backend.Row) []float64 {
	entry := token.Token
	if op.ByPosition {
		entry = token.Position[0]
	}
	row := weightRow(op.Table, entry)
	return tabulate(len(row), func(i int) float64 { return row[i] * float64(op.Scale) })
}

func linear(op graph.Linear, x rows) rows {
	out, bias := tabulate(len(x), func(int) []float64 { return make([]float64, op.Weight.Rows()) }), floats(op.Bias)
	for i := range op.Weight.Rows() {
		weight := weightRow(op.Weight, i)
		for t := range x {
			if out[t][i] = dot(x[t], weight); bias != nil {
				out[t][i] += bias[i]
			}
		}
	}
	return out
}

func norm(op graph.Norm) func(x []float64) []float64 {
	weight, bias := floats(op.Weight), floats(op.Bias)
	return func(x []float64) []float64 {
		var mean float64
		if op.Centre {
			mean = sum(len(x), func(i int) float64 { return x[i] }) / float64(len(x))
		}
		variance := sum(len(x), func(i int) float64 { return (x[i] - mean) * (x[i] - mean) }) / float64(len(x))
		return tabulate(len(x), func(i int) float64 {
			value := (x[i] - mean) / math.Sqrt(variance+float64(op.Epsilon))
			if weight != nil {
				value *= float64(op.Offset) + weight[i]
			}
			if bias != nil {
				value += bias[i]
			}
			return value
		})
	}
}

func rope(op graph.RoPE, token backend.Row) func(head []float64) []float64 {
	return func(head []float64) []float64 {
		out, pairs := slices.Clone(head), len(op.Frequencies)
		for i, frequency := range op.Frequencies {
			position := token.Position[0]
			if op.Axes != nil {
				position = token.Position[op.Axes[i]]
			}
			angle := float64(float32(float64(position) * float64(frequency)))
			turned := complex(head[i], head[i+pairs]) * complex(math.Cos(angle), math.Sin(angle))
			out[i], out[i+pairs] = float64(op.Scale)*real(turned), float64(op.Scale)*imag(turned)
		}
		return out
	}
}

// scores gives [H, keys] for row t of the batch, whose queries are q.
func (e *evaluation) scores(op graph.Attention, t int, q []float64, keys rows, size int) []float64 {
	row, own, group := e.batch.Rows[t], e.batch.Slot(t), len(q)/len(keys[e.batch.Slot(t)])
	return tabulate(len(q)/size*len(keys), func(i int) float64 {
		head, slot := i/len(keys), i%len(keys)
		if slot < row.First || slot >= row.End || op.Window > 0 && max(slot-own, own-slot) >= op.Window {
			return math.Inf(-1)
		}
		score := float64(op.Scale) * dot(run(q, head, size), run(keys[slot], head/group, size))
		if limit := float64(op.SoftCap); limit != 0 {
			return limit * math.Tanh(score/limit)
		}
		return score
	})
}

func softmax(x []float64) []float64 {
	top := slices.Max(x)
	powers := tabulate(len(x), func(i int) float64 { return math.Exp(x[i] - top) })
	total := sum(len(x), func(i int) float64 { return powers[i] })
	return tabulate(len(x), func(i int) float64 { return powers[i] / total })
}

// mix gives [H, size] from probabilities [H, keys].
func mix(probabilities []float64, values rows, size int) []float64 {
	out := make([]float64, len(probabilities)/len(values)*size)
	for i, probability := range probabilities {
		if head, slot := i/len(values), i%len(values); probability != 0 {
			for j, value := range run(values[slot], head/(len(out)/len(values[slot])), size) {
				out[head*size+j] += probability * value
			}
		}
	}
	return out
}
