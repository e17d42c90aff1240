package tensor

import (
	"cmp"
	"math"
	"slices"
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
func (x *Tensor) Max(axes ...int) *Tensor { return x.extreme("Max", axes, slices.Max) }

// Min returns the smallest value along the axes given, or over everything. Any NaN gives NaN.
func (x *Tensor) Min(axes ...int) *Tensor { return x.extreme("Min", axes, slices.Min) }

// Softmax turns scores into probabilities along an axis.
func (x *Tensor) Softmax(axis int) *Tensor { return x.normalize("Softmax", axis, math.Exp) }

// LogSoftmax returns the logarithm of Softmax, without losing the smallest probabilities.
func (x *Tensor) LogSoftmax(axis int) *Tensor {
	return x.normalize("LogSoftmax", axis, func(v float64) float64 { return v })
}

// ArgMax returns, for each row of the last axis, the index of its largest value: of logits, the likeliest token ids.
// Ties and NaN are as in TopK.
func (x *Tensor) ArgMax() []int {
	_, indices := x.top("ArgMax", 1)
	return indices
}

// TopK returns the k largest values of each row of the last axis, largest first, and their indices in the same
// row-major order. Of equal values the first wins. NaN ranks above everything, so that it cannot go unseen.
func (x *Tensor) TopK(k int) (values *Tensor, indices []int) { return x.top("TopK", k) }

func (x *Tensor) top(operation string, k int) (*Tensor, []int) {
	last := x.axis(operation, -1)
	if k < 1 || k > x.shape[last] {
		fail(operation, "cannot take %d from each row of shape %v", k, x.shape)
	}
	const indexBytes = 8
	shape := x.resized(last, k)
	if err := checkRoom(shape, (valueBytes+indexBytes)*product(shape)); err != nil {
		fail(operation, "%v", err)
	}
	values := zeros(operation, shape)
	indices := make([]int, 0, len(values.data))
	for row := range slices.Chunk(x.data, x.shape[last]) {
		for _, i := range largest(row, k) {
			values.data[len(indices)] = row[i]
			indices = append(indices, i)
		}
	}
	return values, indices
}

// largest returns the indices of a row's k largest values. It sorts only those that beat the kth so far.
func largest(row []float32, k int) []int {
	// cmp.Compare puts NaN first, so it orders negated values as TopK promises.
	order := func(a, b int) int { return cmp.Or(cmp.Compare(-row[a], -row[b]), a-b) }
	best := make([]int, 0, 2*k)
	for i := range row {
		if i >= 2*k && order(i, best[k-1]) > 0 {
			continue
		}
		if best = append(best, i); len(best) == 2*k {
			slices.SortFunc(best, order)
			best = best[:k]
		}
	}
	slices.SortFunc(best, order)
	return best[:k]
}

func (x *Tensor) extreme(operation string, axes []int, pick func([]float32) float32) *Tensor {
	return x.reduce(operation, axes, func(values []float32) float64 {
		if len(values) == 0 {
			fail(operation, "shape %v has no values to choose from", x.shape)
		}
		return float64(pick(values))
	})
}

// reduce moves the axes to the end, so that each result comes from one run of values.
func (x *Tensor) reduce(operation string, axes []int, f func(values []float32) float64) *Tensor {
	dropped := slices.Repeat([]bool{len(axes) == 0}, len(x.shape))
	for _, given := range axes {
		axis := x.axis(operation, given)
		if dropped[axis] {
			fail(operation, "axis %d of shape %v is named twice", axis, x.shape)
		}
		dropped[axis] = true
	}
	var keptShape, keptSteps, droppedShape, droppedSteps []int
	moved := false
	for axis, step := range strides(x.shape, x.shape) {
		if dropped[axis] {
			droppedShape, droppedSteps = append(droppedShape, x.shape[axis]), append(droppedSteps, step)
		} else {
			keptShape, keptSteps = append(keptShape, x.shape[axis]), append(keptSteps, step)
			moved = moved || len(droppedShape) > 0
		}
	}
	if moved {
		x = x.gather(operation, slices.Concat(keptShape, droppedShape), slices.Concat(keptSteps, droppedSteps))
	}
	result, length := zeros(operation, keptShape), product(droppedShape)
	for i := range result.data {
		result.data[i] = float32(f(x.data[i*length:][:length]))
	}
	return result
}

// normalize applies finish to the log-softmax along an axis.
func (x *Tensor) normalize(operation string, axis int, finish func(float64) float64) *Tensor {
	outer, length, inner := x.around(x.axis(operation, axis))
	result := zeros(operation, x.shape)
	for line := range outer * inner {
		start := line/inner*length*inner + line%inner
		end := start + length*inner
		peak, total := math.Inf(-1), 0.0
		for i := start; i < end; i += inner {
			peak = max(peak, float64(x.data[i]))
		}
		for i := start; i < end; i += inner {
			total += math.Exp(float64(x.data[i]) - peak)
		}
		logTotal := math.Log(total)
		for i := start; i < end; i += inner {
			result.data[i] = float32(finish(float64(x.data[i]) - peak - logTotal))
		}
	}
	return result
}

func sum(values []float32) float64 {
	total := 0.0
	for _, v := range values {
		total += float64(v)
	}
	return total
}

func mean(values []float32) float64 { return sum(values) / float64(len(values)) }

func squares(values []float32, centre float64) float64 {
	total := 0.0
	for _, v := range values {
		distance := float64(v) - centre
		total += distance * distance
	}
	return total
}
