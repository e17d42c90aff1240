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
	// Short sums keep the rounding of a long row small.
	for len(scores) > 0 {
		part := scores[:min(len(scores), 256)]
		var sum float32
		for i, score := range part {
			power := exp(score - top)
			part[i], sum = power, sum+power
		}
		total, scores = total+sum, scores[len(part):]
	}
	return total
}

var infinity = float32(math.Inf(1))

// powers holds the bits of 2^(i/1024), less i<<13, so that adding k<<13 to entry k%1024 gives the bits of 2^(k/1024).
var powers = func() (table [1024]uint32) {
	for i := range table {
		table[i] = math.Float32bits(float32(math.Exp2(float64(i)/1024))) - uint32(i)<<13
	}
	return table
}()

// exp is e^x, as nearly as the rounding of x itself allows, and several times faster than math.Exp.
// It gives zero in place of the tiny values on which a processor is slow.
func exp(x float32) float32 {
	const (
		unit  = math.Ln2 / 1024
		whole = 3 << 22 // adding this rounds a float32 to a whole number, which is then in its low bits
	)
	if x < -80 {
		return 0
	}
	if x > 88 {
		return infinity
	}
	units := x * (1 / unit)
	rounded := units + whole
	k := math.Float32bits(rounded)
	return math.Float32frombits(powers[k%1024]+k<<13) * (1 + (units-(rounded-whole))*unit)
}
