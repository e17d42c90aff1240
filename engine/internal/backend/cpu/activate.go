package cpu

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

func (r *run) activate(op graph.Activate, out, x, other vector.Matrix) {
	r.eachRow(out, func(i int, row []float32) {
		r.apply(op, row, x.Row(i))
		if other.Data != nil {
			for j, value := range other.Row(i)[:len(row)] {
				row[j] *= value
			}
		}
	})
}

// apply sets out to an Activate of x, without its gate.
func (r *run) apply(op graph.Activate, out, x []float32) {
	copy(out, x)
	if op.Inner != 1 {
		scale(out, op.Inner)
	}
	switch op.Function {
	case graph.SiLU:
		r.unit.SiLU(out)
	case graph.GELUTanh:
		r.unit.GELUTanh(out)
	case graph.GELU:
		for i, value := range out {
			out[i] = value * float32(math.Erfc(-float64(value)/math.Sqrt2)/2)
		}
	case graph.ReLU:
		for i, value := range out {
			out[i] = max(value, 0)
		}
	case graph.Sigmoid:
		for i, value := range out {
			out[i] = sigmoid(value)
		}
	case graph.Tanh:
		for i, value := range out {
			out[i] = float32(math.Tanh(float64(value)))
		}
	case graph.Identity:
	}
	if op.Outer != 1 {
		scale(out, op.Outer)
	}
}

func sigmoid(x float32) float32 { return 1 / (1 + vector.Exp(-x)) }

func (r *run) softmax(row []float32) { scale(row, 1/r.unit.Exponentiate(row)) }
