package vector

import (
	"math"
	"slices"
)

// lanes is the number of values in a turn of the kernels that work value by value.
const lanes = 8

// whole is how many of count values those kernels take.
func (u *Unit) whole(count int) int {
	if u.exponentiate == nil {
		return 0
	}
	return count - count%lanes
}

// Exponentiate replaces scores by their softmax times the total that it returns.
func (u *Unit) Exponentiate(scores []float32) (total float32) {
	top, whole := scores[0], u.whole(len(scores))
	if whole > 0 {
		top = u.largest(&scores[0], whole)
	}
	for _, score := range scores[whole:] {
		if score > top {
			top = score
		}
	}
	// Short sums keep the rounding of a long row small.
	for len(scores) > 0 {
		part := scores[:min(len(scores), 256)]
		var sum float32
		if whole = u.whole(len(part)); whole > 0 {
			sum = u.exponentiate(&part[0], whole, top)
		}
		for i := whole; i < len(part); i++ {
			part[i] = Exp(part[i] - top)
			sum += part[i]
		}
		total, scores = total+sum, scores[len(part):]
	}
	return total
}

// Exps replaces each value by its exponential, to about the last bit and over the whole range of float32.
func (u *Unit) Exps(x []float32) {
	if u.exponentiate == nil {
		for i, value := range x {
			x[i] = float32(math.Exp(float64(value)))
		}
		return
	}
	const piece = 256
	for part := range slices.Chunk(x, piece) {
		low, high := u.Bounds(part)
		if len(part)%lanes == 0 && low >= lowestPower && high <= highestPower {
			u.exponentiate(&part[0], len(part), 0)
		} else {
			u.awkwardExps(part)
		}
	}
}

// Past these powers the kernel gives zero and infinity.
const lowestPower, highestPower = -80, 88

// awkwardExps still gives the kernel every value that it can take, so that equal values stay equal.
func (u *Unit) awkwardExps(x []float32) {
	padded := make([]float32, RoundUp(len(x)))
	copy(padded, x)
	u.exponentiate(&padded[0], len(padded), 0)
	for i, value := range x {
		x[i] = padded[i]
		if value < lowestPower || value > highestPower {
			x[i] = float32(math.Exp(float64(value)))
		}
	}
}

// SiLU multiplies each value by its sigmoid.
func (u *Unit) SiLU(x []float32) {
	whole := u.whole(len(x))
	if whole > 0 {
		u.silu(&x[0], whole)
	}
	for i := whole; i < len(x); i++ {
		x[i] /= 1 + Exp(-x[i])
	}
}

// GELUTanh replaces each value by its GELU, in the form with a tanh. (1 + tanh y) / 2 is the sigmoid of 2y.
func (u *Unit) GELUTanh(x []float32) {
	whole := u.whole(len(x))
	if whole > 0 {
		u.geluTanh(&x[0], whole)
	}
	for i := whole; i < len(x); i++ {
		x[i] /= 1 + Exp(-math.Sqrt2*2/math.SqrtPi*x[i]*(1+0.044715*x[i]*x[i]))
	}
}

// powers holds the bits of 2^(i/1024), less i<<13, so that adding k<<13 to entry k%1024 gives the bits of 2^(k/1024).
var powers = func() (table [1024]uint32) {
	for i := range table {
		table[i] = math.Float32bits(float32(math.Exp2(float64(i)/1024))) - uint32(i)<<13
	}
	return table
}()

// Exp is e^x, as nearly as the rounding of x itself allows, and several times faster than math.Exp.
// It gives zero in place of the tiny values on which a processor is slow.
func Exp(x float32) float32 {
	const (
		unit  = math.Ln2 / 1024
		whole = 3 << 22 // adding this rounds a float32 to a whole number, which is then in its low bits
	)
	if x < -80 {
		return 0
	}
	if x > 88 {
		return float32(math.Inf(1))
	}
	units := x * (1 / unit)
	rounded := units + whole
	k := math.Float32bits(rounded)
	return math.Float32frombits(powers[k%1024]+k<<13) * (1 + (units-(rounded-whole))*unit)
}
