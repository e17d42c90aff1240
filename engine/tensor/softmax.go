package tensor

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
)

// Softmax turns scores into probabilities along an axis.
func (x *Tensor) Softmax(axis int) *Tensor {
	return x.alongAxis("Softmax", axis, func(out, scores []float32) {
		_, total := exponentiate(out, scores)
		unit.Combine(vector.Divide, out, out, []float32{float32(total)})
	})
}

// LogSoftmax returns the logarithm of Softmax, without losing the smallest probabilities.
func (x *Tensor) LogSoftmax(axis int) *Tensor {
	return x.alongAxis("LogSoftmax", axis, func(out, scores []float32) {
		peak, total := exponentiate(out, scores)
		// Taken off together, a large peak would swallow the logarithm.
		unit.Combine(vector.Subtract, out, scores, []float32{peak})
		unit.Combine(vector.Subtract, out, out, []float32{float32(math.Log(total))})
	})
}

// exponentiate sets out to e^(score - peak), where peak is the largest score, and returns their total.
func exponentiate(out, scores []float32) (peak float32, total float64) {
	_, peak = unit.Bounds(scores)
	unit.Combine(vector.Subtract, out, scores, []float32{peak})
	unit.Exps(out)
	return peak, unit.Sum(out)
}
