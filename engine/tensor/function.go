package tensor

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
)

// Abs returns each value's magnitude.
func (x *Tensor) Abs() *Tensor {
	return x.apply("Abs", func(out, values []float32) {
		const sign = 1 << 31
		for i, v := range values {
			out[i] = math.Float32frombits(math.Float32bits(v) &^ sign)
		}
	})
}

// Exp returns e to the power of each value.
func (x *Tensor) Exp() *Tensor {
	return x.apply("Exp", func(out, values []float32) {
		copy(out, values)
		unit.Exps(out)
	})
}

// Log returns each value's natural logarithm.
func (x *Tensor) Log() *Tensor { return x.apply("Log", oneByOne(math.Log)) }

// Sqrt returns each value's square root.
func (x *Tensor) Sqrt() *Tensor {
	return x.apply("Sqrt", func(out, values []float32) {
		for i, v := range values {
			out[i] = float32(math.Sqrt(float64(v)))
		}
	})
}

// Pow raises each value to a power.
func (x *Tensor) Pow(power float64) *Tensor {
	if power == 2 { // the usual one, for which a product gives the same bits
		return x.combine("Pow", vector.Multiply, x)
	}
	return x.apply("Pow", oneByOne(func(v float64) float64 { return math.Pow(v, power) }))
}

// Clamp limits each value to a range. NaN stays NaN.
func (x *Tensor) Clamp(low, high float64) *Tensor {
	return x.apply("Clamp", func(out, values []float32) {
		low, high := float32(low), float32(high)
		for i, v := range values {
			out[i] = min(max(v, low), high)
		}
	})
}

// ReLU replaces negative values by zero.
func (x *Tensor) ReLU() *Tensor {
	return x.apply("ReLU", func(out, values []float32) {
		for i, v := range values {
			out[i] = max(v, 0)
		}
	})
}

// GELU multiplies each value by the normal distribution's share below it.
// This is the exact form, from which GPT-2's, with a tanh, differs by up to 0.0005.
func (x *Tensor) GELU() *Tensor {
	return x.apply("GELU", oneByOne(func(v float64) float64 { return v * math.Erfc(-v/math.Sqrt2) / 2 }))
}

// SiLU multiplies each value by its Sigmoid.
func (x *Tensor) SiLU() *Tensor {
	return x.apply("SiLU", func(out, values []float32) {
		sigmoid(out, values)
		unit.Combine(vector.Multiply, out, out, values)
	})
}

// Sigmoid returns 1 / (1 + e^-x) of each value.
func (x *Tensor) Sigmoid() *Tensor { return x.apply("Sigmoid", sigmoid) }

// Tanh returns each value's hyperbolic tangent.
func (x *Tensor) Tanh() *Tensor { return x.apply("Tanh", oneByOne(math.Tanh)) }

// Map applies a function to each value, as in x.Map(math.Sin). It calls it in row-major order, on the caller's
// goroutine, and so is slower than the other methods.
func (x *Tensor) Map(f func(float64) float64) *Tensor {
	result := zeros("Map", x.shape)
	oneByOne(f)(result.data, x.data)
	return result
}

// apply shares a function of each value among the threads.
func (x *Tensor) apply(operation string, f func(out, values []float32)) *Tensor {
	result := zeros(operation, x.shape)
	split(len(x.data), 1, func(from, to int) { f(result.data[from:to], x.data[from:to]) })
	return result
}

func oneByOne(f func(float64) float64) func(out, values []float32) {
	return func(out, values []float32) {
		for i, v := range values {
			out[i] = float32(f(float64(v)))
		}
	}
}

func sigmoid(out, values []float32) {
	zero, one := []float32{0}, []float32{1}
	unit.Combine(vector.Subtract, out, zero, values)
	unit.Exps(out)
	unit.Combine(vector.Add, out, out, one)
	unit.Combine(vector.Divide, out, one, out)
}
