package tensor

import (
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/host"
)

// Add returns x + y, where y is a *Tensor or a number.
func (x *Tensor) Add(y any) *Tensor {
	return x.combine("Add", y, func(a, b float32) float32 { return a + b })
}

// Sub returns x - y, where y is a *Tensor or a number.
func (x *Tensor) Sub(y any) *Tensor {
	return x.combine("Sub", y, func(a, b float32) float32 { return a - b })
}

// Mul returns x * y value by value, where y is a *Tensor or a number. MatMul is the matrix product.
func (x *Tensor) Mul(y any) *Tensor {
	return x.combine("Mul", y, func(a, b float32) float32 { return a * b })
}

// Div returns x / y, where y is a *Tensor or a number.
func (x *Tensor) Div(y any) *Tensor {
	return x.combine("Div", y, func(a, b float32) float32 { return a / b })
}

// Abs returns each value's magnitude.
func (x *Tensor) Abs() *Tensor { return x.Map(math.Abs) }

// Exp returns e to the power of each value.
func (x *Tensor) Exp() *Tensor { return x.Map(math.Exp) }

// Log returns each value's natural logarithm.
func (x *Tensor) Log() *Tensor { return x.Map(math.Log) }

// Pow raises each value to a power: Pow(0.5) is the square root.
func (x *Tensor) Pow(power float64) *Tensor {
	return x.Map(func(v float64) float64 { return math.Pow(v, power) })
}

// Clamp limits each value to a range. NaN stays NaN.
func (x *Tensor) Clamp(low, high float64) *Tensor {
	return x.Map(func(v float64) float64 { return min(max(v, low), high) })
}

// Map applies a function to each value, as in x.Map(math.Tanh).
func (x *Tensor) Map(f func(float64) float64) *Tensor {
	result := zeros("Map", x.shape)
	for i, v := range x.data {
		result.data[i] = float32(f(float64(v)))
	}
	return result
}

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

func (x *Tensor) combine(operation string, other any, f func(a, b float32) float32) *Tensor {
	y := operand(operation, other)
	shape, ok := broadcast(x.shape, y.shape)
	if !ok {
		fail(operation, "shapes %v and %v do not broadcast: from the last axis on, lengths must be equal or 1", x.shape, y.shape)
	}
	if !slices.Equal(shape, x.shape) && !slices.Equal(shape, y.shape) { // both were stretched, which is the usual slip
		operation = fmt.Sprintf("%s of shapes %v and %v", operation, x.shape, y.shape)
		checkStretched(operation, shape)
	}
	result := zeros(operation, shape)
	eachRow(result, strides(x.shape, shape), strides(y.shape, shape), func(row []float32, a, b run) {
		for i := range row {
			row[i] = f(x.data[a.start+i*a.step], y.data[b.start+i*b.step])
		}
	})
	return result
}

// checkStretched refuses a broadcast of both operands that fits in memory, but leaves no room to use it:
// a.Sub(b).Abs().Pow(2) makes three of its size.
func checkStretched(operation string, shape []int) {
	const parts = 3
	n, err := count(shape)
	if err != nil {
		fail(operation, "%v", err)
	}
	if err := host.CheckShare(fmt.Sprint("a result of shape ", shape), int64(valueBytes*n), parts); err != nil {
		fail(operation, "%v; one that stretches both operands may take a third of that, so check their shapes", err)
	}
}
