package tensor

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
)

// Add returns x + y, where y is a *Tensor or a number.
func (x *Tensor) Add(y any) *Tensor { return x.combine("Add", vector.Add, y) }

// Sub returns x - y, where y is a *Tensor or a number.
func (x *Tensor) Sub(y any) *Tensor { return x.combine("Sub", vector.Subtract, y) }

// Mul returns x * y value by value, where y is a *Tensor or a number. MatMul is the matrix product.
func (x *Tensor) Mul(y any) *Tensor { return x.combine("Mul", vector.Multiply, y) }

// Div returns x / y, where y is a *Tensor or a number.
func (x *Tensor) Div(y any) *Tensor { return x.combine("Div", vector.Divide, y) }

// RelativeError returns the largest difference from a reference of the same shape, divided by the reference's
// largest finite magnitude. Equal infinities agree, and any NaN gives +Inf, so that no tolerance passes it.
func (x *Tensor) RelativeError(reference *Tensor) float64 {
	if !slices.Equal(x.shape, operand("RelativeError", reference).shape) {
		fail("RelativeError", "shapes %v and %v differ", x.shape, reference.shape)
	}
	var difference, largest float64
	for i, want := range reference.data {
		if !math.IsInf(float64(want), 0) {
			largest = max(largest, math.Abs(float64(want)))
		}
		if got := x.data[i]; got != want {
			difference = max(difference, math.Abs(float64(got)-float64(want)))
		}
	}
	switch {
	case math.IsNaN(difference):
		return math.Inf(1)
	case difference == 0:
		return 0
	}
	return difference / largest
}

func (x *Tensor) combine(operation string, op vector.Operator, other any) *Tensor {
	y := operand(operation, other)
	result, steps := joint(operation, x, y)
	eachRun(result, steps, func(out []float32, from runs) {
		unit.Combine(op, out, from[0].of(x, len(out)), from[1].of(y, len(out)))
	})
	return result
}
