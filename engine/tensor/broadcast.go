package tensor

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/host"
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

// joint returns zeros of the shape that some operands broadcast to, and each one's strides in it.
func joint(operation string, operands ...*Tensor) (result *Tensor, steps [][]int) {
	var shape []int
	for _, x := range operands {
		var ok bool
		if shape, ok = broadcast(shape, x.shape); !ok {
			fail(operation, "shapes %s do not broadcast: from the last axis on, lengths must be equal or 1",
				listShapes(operands))
		}
	}
	hasShape := func(x *Tensor) bool { return slices.Equal(x.shape, shape) }
	if !slices.ContainsFunc(operands, hasShape) { // all were stretched, which is the usual slip
		operation = fmt.Sprintf("%s of shapes %s", operation, listShapes(operands))
		checkStretched(operation, shape)
	}
	for _, x := range operands {
		steps = append(steps, strides(x.shape, shape))
	}
	return zeros(operation, shape), steps
}

// listShapes spells the shapes of two or more tensors.
func listShapes(tensors []*Tensor) string {
	shapes := make([]string, len(tensors))
	for i, x := range tensors {
		shapes[i] = fmt.Sprint(x.shape)
	}
	last := len(shapes) - 1
	return strings.Join(shapes[:last], ", ") + " and " + shapes[last]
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
