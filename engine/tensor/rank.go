package tensor

import (
	"cmp"
	"math"
	"slices"
)

const indexBytes = 8

// ArgMax returns, for each row of the last axis, the index of its largest value: of logits, the likeliest token ids.
// Ties and NaN are as in TopK.
func (x *Tensor) ArgMax() []int {
	_, indices := x.top("ArgMax", 1)
	return indices
}

// TopK returns the k largest values of each row of the last axis, largest first, and their indices in the same
// row-major order. Of equal values the first wins. NaN ranks above everything, so that it cannot go unseen.
func (x *Tensor) TopK(k int) (values *Tensor, indices []int) { return x.top("TopK", k) }

// Sort orders the values along an axis, smallest first and NaN last. TopK gives the largest first.
func (x *Tensor) Sort(axis int) *Tensor {
	return x.alongAxis("Sort", axis, func(out, line []float32) {
		copy(out, line)
		slices.Sort(out)
		nans := 0 // which that puts first
		for nans < len(out) && math.IsNaN(float64(out[nans])) {
			nans++
		}
		for i := copy(out, out[nans:]); i < len(out); i++ {
			out[i] = float32(math.NaN())
		}
	})
}

// ArgSort returns, for each value of Sort(axis) in row-major order, the index along that axis that it came from.
// Equal values keep their order. For a vector of scores, rows.Take(0, scores.ArgSort(0)) orders rows by them.
func (x *Tensor) ArgSort(axis int) []int {
	outer, length, inner := x.around(x.axis("ArgSort", axis))
	requireRoom("ArgSort", x.shape, 2*indexBytes*len(x.data)) // with the keys
	indices := make([]int, len(x.data))
	if len(indices) == 0 {
		return indices
	}
	split(outer*inner, length, func(from, to int) {
		// A key is a value's rank above its index, so that sorting plain integers settles ties too.
		keys := make([]uint64, length)
		for line := from; line < to; line++ {
			start := line/inner*length*inner + line%inner
			for i := range keys {
				keys[i] = uint64(rank(x.data[start+i*inner]))<<32 | uint64(i)
			}
			slices.Sort(keys)
			for i, key := range keys {
				indices[start+i*inner] = int(uint32(key))
			}
		}
	})
	return indices
}

// rank returns an integer that orders as the value does, with NaN above everything and both zeros alike.
func rank(v float32) uint32 {
	const sign = 1 << 31
	switch {
	case v < 0:
		return ^math.Float32bits(v)
	case v >= 0:
		return math.Float32bits(v) | sign
	}
	return math.MaxUint32
}

func (x *Tensor) top(operation string, k int) (*Tensor, []int) {
	last := x.axis(operation, -1)
	length := x.shape[last]
	if k < 1 || k > length {
		fail(operation, "cannot take %d from each row of shape %v", k, x.shape)
	}
	shape := x.resized(last, k)
	requireRoom(operation, shape, (valueBytes+indexBytes)*product(shape))
	values := zeros(operation, shape)
	indices := make([]int, len(values.data))
	each(len(x.data)/length, length, func(r int) {
		row := x.data[r*length:][:length]
		for place, i := range largest(row, k) {
			values.data[r*k+place], indices[r*k+place] = row[i], i
		}
	})
	return values, indices
}

// largest returns the indices of a row's k largest values. It sorts only those that beat the kth so far.
func largest(row []float32, k int) []int {
	order := func(a, b int) int { return cmp.Or(cmp.Compare(rank(row[b]), rank(row[a])), a-b) }
	best := make([]int, 0, min(2*k, len(row)))
	kth := float32(math.NaN()) // which turns no value away
	for i, v := range row {
		if v <= kth {
			continue
		}
		best = append(best, i)
		if len(best) == 2*k {
			slices.SortFunc(best, order)
			best = best[:k]
			kth = row[best[k-1]]
		}
	}
	slices.SortFunc(best, order)
	return best[:k]
}
