package tensor

import (
	"reflect"
	"slices"
)

// operand returns a tensor as it is, and a number as a scalar.
func operand(operation string, value any) *Tensor {
	if x, ok := value.(*Tensor); ok {
		if x == nil {
			fail(operation, "got a nil tensor")
		}
		return x
	}
	number := reflect.ValueOf(value)
	if !number.CanFloat() && !number.CanInt() && !number.CanUint() {
		fail(operation, "got a value of type %T, but it takes a *Tensor or a number", value)
	}
	return Full(number.Convert(reflect.TypeFor[float64]()).Float())
}

// broadcast returns the shape that both shapes stretch to, aligned at their last axes.
func broadcast(a, b []int) (shape []int, ok bool) {
	if len(a) < len(b) {
		a, b = b, a
	}
	shape = slices.Clone(a)
	tail := shape[len(a)-len(b):]
	for i, length := range b {
		switch {
		case tail[i] == 1:
			tail[i] = length
		case length != 1 && length != tail[i]:
			return nil, false
		}
	}
	return shape, true
}

// strides returns, for each axis of stretched, how far one step moves in a tensor of this shape: not at all where it broadcasts.
func strides(shape, stretched []int) []int {
	steps, step := make([]int, len(stretched)), 1
	for i := 1; i <= len(shape); i++ {
		if length := shape[len(shape)-i]; length != 1 {
			steps[len(steps)-i] = step
			step *= length
		}
	}
	return steps
}

// offset returns where the nth entry of a shape, in row-major order, lies in a tensor with these strides.
func offset(n int, shape, steps []int) int {
	at := 0
	for axis, length := range slices.Backward(shape) {
		at += n % length * steps[axis]
		n /= length
	}
	return at
}

// run is evenly spaced places in a tensor's values.
type run struct{ start, step int }

// eachRow visits the rows of x's last axis, with the places that match each row in two tensors with strides a and b.
func eachRow(x *Tensor, a, b []int, visit func(row []float32, a, b run)) {
	if len(x.shape) == 0 {
		visit(x.data, run{}, run{})
		return
	}
	last := len(x.shape) - 1
	rows, length := x.shape[:last], x.shape[last]
	for n := 0; n*length < len(x.data); n++ {
		visit(x.data[n*length:][:length], run{offset(n, rows, a), a[last]}, run{offset(n, rows, b), b[last]})
	}
}
