package contract

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// convolve keeps every row that it has been given, and looks back no further than the start of a row's sequence.
func (e *evaluation) convolve(op graph.Convolve, x rows) rows {
	all := e.store(op.State.Name, x)
	weight, bias, taps := floats(op.Weight), floats(op.Bias), op.Weight.Columns()
	return tabulate(len(x), func(t int) []float64 {
		return tabulate(len(x[t]), func(c int) float64 {
			value := sum(taps, func(j int) float64 {
				if slot := e.batch.Slot(t) - (taps - 1) + j; slot >= e.batch.Rows[t].First {
					return weight[c*taps+j] * all[slot][c]
				}
				return 0
			})
			if bias != nil {
				value += bias[c]
			}
			return activations[op.Function](value)
		})
	})
}

// deltaRule keeps, for each slot, the state [H, Dk, Dv] after it.
func (e *evaluation) deltaRule(op graph.DeltaRule, qkv, a, b rows) rows {
	heads, keySize, valueSize := op.State.Shape[0], op.State.Shape[1], op.State.Shape[2]
	logRate, stepBias, all := floats(op.LogRate), floats(op.StepBias), e.store(op.State.Name, nil)
	unit := func(x []float64) []float64 {
		length := math.Sqrt(dot(x, x) + graph.DeltaEpsilon)
		return tabulate(len(x), func(i int) float64 { return x[i] / length })
	}
	times := func(x, s []float64) []float64 {
		return tabulate(valueSize, func(j int) float64 { return sum(keySize, func(i int) float64 { return x[i] * s[i*valueSize+j] }) })
	}
	out := make(rows, len(qkv))
	for t := range qkv {
		slot, before := e.batch.Slot(t), make([]float64, op.State.Size())
		if slot > e.batch.Rows[t].First {
			before = all[slot-1]
		}
		states := slices.Collect(slices.Chunk(before, keySize*valueSize))
		for h, s := range states {
			keyHead := h / (heads / op.KeyHeads)
			q, k := unit(run(qkv[t], keyHead, keySize)), unit(run(qkv[t], op.KeyHeads+keyHead, keySize))
			v := run(qkv[t][2*op.KeyHeads*keySize:], h, valueSize)
			decay := math.Exp(-math.Exp(logRate[h]) * math.Log1p(math.Exp(a[t][h]+stepBias[h])))
			decayed := tabulate(len(s), func(i int) float64 { return s[i] * decay })
			recalled, strength := times(k, decayed), activations[graph.Sigmoid](b[t][h])
			states[h] = tabulate(len(s), func(i int) float64 {
				return decayed[i] + k[i/valueSize]*strength*(v[i%valueSize]-recalled[i%valueSize])
			})
			for _, value := range times(q, states[h]) {
				out[t] = append(out[t], value/math.Sqrt(float64(keySize)))
			}
		}
		all[slot] = slices.Concat(states...)
	}
	return out
}

// pool keeps every row that it has been given, and nil for one that is skipped.
func (e *evaluation) pool(op graph.Pool, in []rows) rows {
	all := slices.Concat(e.caches[op.State.Name][:e.batch.Start], in[0])
	for t := range in[0] {
		if len(in) == 2 && in[1][t][0] != 0 {
			all[e.batch.Start+t] = nil
		}
	}
	e.caches[op.State.Name] = all
	width := len(in[0][0])
	return tabulate(len(in[0]), func(t int) []float64 {
		return tabulate(len(op.Modes)*width, func(i int) float64 {
			var values, rising []float64
			for index, row := range all[e.batch.Rows[t].First : e.batch.Start+t+1] {
				if row != nil {
					values, rising = append(values, row[i%width]), append(rising, float64(index+1))
				}
			}
			if values == nil {
				return 0
			}
			total := func(terms []float64) float64 { return sum(len(terms), func(j int) float64 { return terms[j] }) }
			return []float64{
				graph.PoolFirst:      values[0],
				graph.PoolLast:       values[len(values)-1],
				graph.PoolMax:        slices.Max(values),
				graph.PoolMean:       total(values) / float64(len(values)),
				graph.PoolRootMean:   total(values) / math.Sqrt(float64(len(values))),
				graph.PoolRisingMean: dot(values, rising) / total(rising),
			}[op.Modes[i/width]]
		})
	})
}
