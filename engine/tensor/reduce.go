package tensor

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Sum adds along the axes given, and drops them. With no axes it adds everything: x.Sum().Item().
func (x *Tensor) Sum(axes ...int) *Tensor { return x.reduce("Sum", axes, sum) }

// Mean averages along the axes given, or over everything.
func (x *Tensor) Mean(axes ...int) *Tensor { return x.reduce("Mean", axes, mean) }

// Std returns the standard deviation along the axes given, or over everything. It divides by n, as NumPy does.
func (x *Tensor) Std(axes ...int) *Tensor {
	return x.reduce("Std", axes, func(values []float32) float64 {
		return math.Sqrt(squares(values, mean(values)) / float64(len(values)))
	})
}

// Norm returns the Euclidean length along the axes given, or over everything.
func (x *Tensor) Norm(axes ...int) *Tensor {
	return x.reduce("Norm", axes, func(values []float32) float64 { return math.Sqrt(squares(values, 0)) })
}

// Max returns the largest value along the axes given, or over everything. Any NaN gives NaN.
func (x *Tensor) Max(axes ...int) *Tensor {
	return x.extreme("Max", axes, slices.Max, func(values []float32) float64 {
		_, high := unit.Bounds(values)
		return float64(high)
	})
}

// Min returns the smallest value along the axes given, or over everything. Any NaN gives NaN.
func (x *Tensor) Min(axes ...int) *Tensor {
	return x.extreme("Min", axes, slices.Min, func(values []float32) float64 {
		low, _ := unit.Bounds(values)
		return float64(low)
	})
}

func (x *Tensor) extreme(operation string, axes []int, join func([]float64) float64, pick reducer) *Tensor {
	result := x.reduce(operation, axes, func(values []float32) float64 { return inPieces(values, pick, join) })
	if len(x.data) == 0 && len(result.data) > 0 {
		fail(operation, "shape %v has no values to choose from", x.shape)
	}
	return result
}

type reducer func(values []float32) float64

// reduce moves the axes to the end, so that each result comes from one run of values.
func (x *Tensor) reduce(operation string, axes []int, f reducer) *Tensor {
	isDropped := slices.Repeat([]bool{len(axes) == 0}, len(x.shape))
	for _, given := range axes {
		axis := x.axis(operation, given)
		if isDropped[axis] {
			fail(operation, "axis %d of shape %v is named twice", axis, x.shape)
		}
		isDropped[axis] = true
	}
	var kept, dropped, shape []int
	for axis := range x.shape {
		if isDropped[axis] {
			dropped = append(dropped, axis)
		} else {
			kept = append(kept, axis)
			shape = append(shape, x.shape[axis])
		}
	}
	x = x.permute(operation, slices.Concat(kept, dropped))
	result, length := zeros(operation, shape), product(x.shape[len(kept):])
	reduceRuns := func(from, to int) {
		for i := from; i < to; i++ {
			result.data[i] = float32(f(x.data[i*length:][:length]))
		}
	}
	if length > longestRun {
		reduceRuns(0, len(result.data))
	} else {
		split(len(result.data), length, reduceRuns)
	}
	return result
}

// longestRun is the most values that one thread reduces alone. The threads share out shorter runs, and cut longer ones.
const longestRun = 1 << 17

// inPieces reduces a run, a long one by joining what f gives for its pieces.
func inPieces(values []float32, f reducer, join func([]float64) float64) float64 {
	if len(values) <= longestRun {
		return f(values)
	}
	parts := make([]float64, pieces(len(values), valuesInATurn))
	each(len(parts), valuesInATurn, func(i int) {
		parts[i] = f(values[i*valuesInATurn : min(len(values), (i+1)*valuesInATurn)])
	})
	return join(parts)
}

func sum(values []float32) float64 { return inPieces(values, unit.Sum, floats.Sum) }

func mean(values []float32) float64 { return sum(values) / float64(len(values)) }

func squares(values []float32, centre float64) float64 {
	return inPieces(values, func(piece []float32) float64 { return unit.Squares(piece, centre) }, floats.Sum)
}
