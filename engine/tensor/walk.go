package tensor

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
)

// mostSources is the number of Where's operands.
const mostSources = 3

// run is evenly spaced places in a tensor's values.
type run struct{ start, step int }

// runs are the places that match part of a result, in each of the tensors that it is made from.
type runs [mostSources]run

// of returns the n values of a run in x whose step is 1, or the one value of a run whose step is 0.
func (r run) of(x *Tensor, n int) []float32 { return x.data[r.start:][:1+r.step*(n-1)] }

// at returns value i of a run in x.
func (r run) at(x *Tensor, i int) float32 { return x.data[r.start+i*r.step] }

// merge describes the same walk with the fewest axes, but one at least, so that its runs are as long as can be.
func merge(shape []int, steps ...[]int) (merged []int, mergedSteps [][]int) {
	mergedSteps = make([][]int, len(steps))
	for axis, length := range shape {
		if length == 1 {
			continue
		}
		last := len(merged) - 1
		continues := last >= 0
		for i := range steps {
			continues = continues && mergedSteps[i][last] == steps[i][axis]*length
		}
		if continues {
			length *= merged[last]
			merged = merged[:last]
		}
		for i := range steps {
			mergedSteps[i] = append(mergedSteps[i][:len(merged)], steps[i][axis])
		}
		merged = append(merged, length)
	}
	if len(merged) == 0 {
		return []int{1}, slices.Repeat([][]int{{0}}, len(steps))
	}
	return merged, mergedSteps
}

// eachRun shares x's values among the threads, with the places that match them in tensors that have these strides.
func eachRun(x *Tensor, steps [][]int, visit func(out []float32, from runs)) {
	shape, steps := merge(x.shape, steps...)
	last := len(shape) - 1
	split(len(x.data), 1, func(start, end int) {
		for start < end {
			var from runs
			for i := range steps {
				from[i] = run{offset(start, shape, steps[i]), steps[i][last]}
			}
			n := min(end-start, shape[last]-start%shape[last])
			visit(x.data[start:][:n], from)
			start += n
		}
	})
}

// strided returns a tensor of this shape, in which one step along an axis is so many of x's values.
func (x *Tensor) strided(operation string, shape, steps []int) *Tensor {
	result := zeros(operation, shape)
	if len(result.data) == 0 {
		return result
	}
	merged, mergedSteps := merge(shape, steps)
	if axis := slices.Index(mergedSteps[0], 1); axis >= 0 && axis < len(merged)-1 {
		transposeTiles(result.data, x.data, merged, mergedSteps[0], axis)
		return result
	}
	eachRun(result, [][]int{steps}, func(out []float32, from runs) {
		if from[0].step == 1 {
			copy(out, from[0].of(x, len(out)))
			return
		}
		for i := range out {
			out[i] = from[0].at(x, i)
		}
	})
	return result
}

// transposeTiles is strided where the source's neighbours lie along another axis than the last.
// Going by tiles, it uses all of each cache line that it reads.
func transposeTiles(out, source []float32, shape, steps []int, axis int) {
	const side = 128
	last := len(shape) - 1
	outSteps := strides(shape, shape)
	others := slices.Clone(shape)
	others[axis], others[last] = 1, 1
	down, across := pieces(shape[axis], side), pieces(shape[last], side)
	each(product(others)*down*across, min(shape[axis], side)*min(shape[last], side), func(tile int) {
		i, top, left := tile/across/down, tile/across%down*side, tile%across*side
		rows, columns := min(side, shape[axis]-top), min(side, shape[last]-left)
		to := vector.Matrix{Data: out[offset(i, others, outSteps):], Stride: outSteps[axis]}
		from := vector.Matrix{Data: source[offset(i, others, steps):], Stride: steps[last]}
		unit.Transpose(to.Part(top, rows, left, columns), from.Part(left, columns, top, rows))
	})
}

// permute returns x with its axes in this order. It copies nothing if the values keep theirs.
func (x *Tensor) permute(operation string, axes []int) *Tensor {
	own := strides(x.shape, x.shape)
	shape, steps := make([]int, len(axes)), make([]int, len(axes))
	for i, axis := range axes {
		shape[i], steps[i] = x.shape[axis], own[axis]
	}
	if slices.Equal(steps, strides(shape, shape)) {
		return &Tensor{shape, x.data}
	}
	return x.strided(operation, shape, steps)
}

// swap is Transpose, for axes counted from the front.
func (x *Tensor) swap(operation string, a, b int) *Tensor {
	axes := upTo(len(x.shape))
	axes[a], axes[b] = b, a
	return x.permute(operation, axes)
}

// alongAxis returns a tensor of x's shape, each of whose lines along an axis is made from the same line of x.
func (x *Tensor) alongAxis(operation string, axis int, f func(out, line []float32)) *Tensor {
	axis = x.axis(operation, axis)
	last, length := len(x.shape)-1, x.shape[axis]
	lines := x.swap(operation, axis, last)
	result := zeros(operation, lines.shape)
	each(len(x.data)/max(length, 1), length, func(i int) {
		f(result.data[i*length:][:length], lines.data[i*length:][:length])
	})
	return result.swap(operation, axis, last)
}

// upTo returns 0, 1, ... n-1.
func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}
