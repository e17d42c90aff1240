package vector

import "math"

// Sum adds values in float64.
func (u *Unit) Sum(x []float32) (total float64) {
	whole := u.whole(len(x))
	if whole > 0 {
		total = u.sum(&x[0], whole)
	}
	for _, value := range x[whole:] {
		total += float64(value)
	}
	return total
}

// Squares adds the squares of the values' distances from a centre, in float64.
func (u *Unit) Squares(x []float32, centre float64) (total float64) {
	whole := u.whole(len(x))
	if whole > 0 {
		total = u.squares(&x[0], whole, centre)
	}
	for _, value := range x[whole:] {
		distance := float64(value) - centre
		total += distance * distance
	}
	return total
}

// Bounds returns the smallest and the largest value. Any NaN makes both NaN.
func (u *Unit) Bounds(x []float32) (low, high float32) {
	low, high = float32(math.Inf(1)), float32(math.Inf(-1))
	whole := u.whole(len(x))
	if whole > 0 {
		var hasNaN bool
		low, high, hasNaN = u.bounds(&x[0], whole)
		if hasNaN {
			return float32(math.NaN()), float32(math.NaN())
		}
	}
	for _, value := range x[whole:] {
		low, high = min(low, value), max(high, value)
	}
	return low, high
}
