package cpu

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

func (r *run) activate(op graph.Activate, out, x, other vector.Matrix) {
	r.eachRow(out, func(i int, row []float32) {
		activate(op, row, x.Row(i))
		if other.Data != nil {
			for j, value := range other.Row(i)[:len(row)] {
				row[j] *= value
			}
		}
	})
}

func activate(op graph.Activate, out, x []float32) {
	function, inner, outer := op.Function, op.Inner, op.Outer
	for i, value := range x[:len(out)] {
		value *= inner
		switch function {
		case graph.SiLU:
			value /= 1 + exp(-value)
		case graph.GELUTanh: // (1 + tanh y) / 2 is the sigmoid of 2y
			value /= 1 + exp(-math.Sqrt2*2/math.SqrtPi*value*(1+0.044715*value*value))
		case graph.GELU:
			value *= float32(math.Erfc(-float64(value)/math.Sqrt2) / 2)
		case graph.ReLU:
			value = max(value, 0)
		case graph.Sigmoid:
			value = 1 / (1 + exp(-value))
		case graph.Tanh:
			value = float32(math.Tanh(float64(value)))
		case graph.Identity:
		}
		out[i] = outer * value
	}
}

func softmax(row []float32) { scale(row, 1/exponentiate(row)) }

// exponentiate replaces scores by their softmax times the total that it returns.
func exponentiate(scores []float32) (total float32) {
	top := scores[0]
	for _, score := range scores {
		if score > top {
			top = score
		}
	}
	var sum float64
	for i, score := range scores {
		scores[i] = exp(score - top)
		sum += float64(scores[i])
	}
	return float32(sum)
}

// powers holds the bits of 2^(i/256), less i<<44, so that adding k<<44 to entry k%256 gives the bits of 2^(k/256).
var powers = func() (table [256]uint64) {
	for i := range table {
		table[i] = math.Float64bits(math.Exp2(float64(i)/256)) - uint64(i)<<44
	}
	return table
}()

// exp is e^x to the precision of a float32, several times faster than math.Exp.
// It gives zero in place of the tiny values on which a processor is slow.
func exp(x float32) float32 {
	const (
		unit  = math.Ln2 / 256
		whole = 3 << 51 // adding this rounds a float64 to a whole number, which is then in its low bits
	)
	if x < -80 {
		return 0
	}
	if x > 100 {
		x = 100
	}
	rounded := float64(x)*(1/unit) + whole
	rest, k := float64(x)-(rounded-whole)*unit, math.Float64bits(rounded)
	return float32(math.Float64frombits(powers[k%256]+k<<44) * (1 + rest*(1+rest/2)))
}
