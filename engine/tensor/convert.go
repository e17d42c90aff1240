package tensor

import "math"

// FromInts returns a tensor of whole numbers, such as token ids or labels. With no shape it is a vector, and one length
// may be -1. It refuses a number that float32 would round, which none up to 16,777,216 is.
func FromInts(values []int, shape ...int) *Tensor {
	x := converted("FromInts", values, shape)
	for i, v := range x.data {
		if !isInt(v) || int(v) != values[i] {
			fail("FromInts", "value %d is %d, which float32 cannot hold exactly", i, values[i])
		}
	}
	return x
}

// FromFloats returns a tensor of these values, rounded to float32. With no shape it is a vector, and one length
// may be -1.
func FromFloats(values []float64, shape ...int) *Tensor {
	return converted("FromFloats", values, shape)
}

// Float64s returns the values in row-major order, as gonum takes them. FromFloats is the way back.
func (x *Tensor) Float64s() []float64 {
	requireRoom("Float64s", x.shape, 2*valueBytes*len(x.data))
	values := make([]float64, len(x.data))
	for i, v := range x.data {
		values[i] = float64(v)
	}
	return values
}

// Ints returns the values in row-major order. It refuses any that is not a whole number.
func (x *Tensor) Ints() []int { return x.ints("Ints") }

func converted[T int | float64](operation string, values []T, shape []int) *Tensor {
	if len(shape) == 0 {
		shape = []int{len(values)}
	}
	x := zeros(operation, infer(operation, len(values), shape))
	for i, v := range values {
		x.data[i] = float32(v)
	}
	return x
}

func (x *Tensor) ints(operation string) []int {
	requireRoom(operation, x.shape, indexBytes*len(x.data))
	values := make([]int, len(x.data))
	for i, v := range x.data {
		if !isInt(v) {
			fail(operation, "value %d of shape %v is %v, not a whole number that fits an int", i, x.shape, v)
		}
		values[i] = int(v)
	}
	return values
}

func isInt(v float32) bool {
	return float64(v) == math.Trunc(float64(v)) && v >= math.MinInt && v < -math.MinInt
}
