package cause

import (
	"fmt"
	"math"
	"math/cmplx"
	"slices"
	"strings"
)

// Each side's rotation is read from its values before and after, and the two are then set side by side.
// So it does not matter what computed either.

// rotation is what one side does to each head of an input.
type rotation struct {
	*Evidence
	side  string
	input string
	of    func(row Row) []float32 // its result

	neighbours bool // it pairs 2i with 2i+1, and not i with i+span/2
	span       int  // how many of a head's first values are paired; 0 if it does nothing
	vague      bool // the span may be less, as its last pairs turn too little to tell
	scale      float64
	angles     [][]float64 // by row and pair
}

func (e *Evidence) rope() string {
	const largestHead = 1024 // the search is quadratic in it
	if len(e.Shape) != 2 || e.Shape.Last() > largestHead {
		return ""
	}
	for _, input := range e.having(e.Inputs, e.width()) {
		given := rotation{Evidence: e, side: e.Given, input: input, of: givenOf}
		tested := rotation{Evidence: e, side: e.Tested, input: input, of: testedOf}
		if !given.find() || !tested.find() {
			continue
		}
		if text := tested.differences(&given); text != "" {
			return text
		}
	}
	return ""
}

// find tries each way to pair a head's values.
func (r *rotation) find() bool {
	if r.fit() {
		return true
	}
	for r.span = 2; r.span <= r.Shape.Last(); r.span += 2 {
		if r.fit() {
			return r.turns()
		}
	}
	r.neighbours, r.span = true, r.Shape.Last()/2*2
	if !r.fit() || !r.turns() {
		return false
	}
	r.trim()
	return true
}

// places returns the indices in a head of a pair's two values.
func (r *rotation) places(pair int) (first, second int) {
	if r.neighbours {
		return 2 * pair, 2*pair + 1
	}
	return pair, pair + r.span/2
}

// eachHead visits a pair, before and after, as complex numbers.
func (r *rotation) eachHead(row Row, pair int, visit func(before, after complex128)) {
	x, y := row.Others[r.input], r.of(row)
	for i, j := r.places(pair); j < len(x); i, j = i+r.Shape.Last(), j+r.Shape.Last() {
		visit(complex(float64(x[i]), float64(x[j])), complex(float64(y[i]), float64(y[j])))
	}
}

// fit measures the angles, and reports whether they give the side's values.
func (r *rotation) fit() bool {
	r.angles = nil
	for index, row := range r.Rows {
		angles := make([]float64, r.span/2)
		var from, to float64
		for pair := range angles {
			var sum complex128
			r.eachHead(row, pair, func(before, after complex128) {
				sum += after * cmplx.Conj(before)
				from, to = from+square(cmplx.Abs(before)), to+square(cmplx.Abs(after))
			})
			angles[pair] = cmplx.Phase(sum)
		}
		if index == 0 {
			r.scale = math.Sqrt(to / from)
		}
		if !r.gives(row, func(pair int) float64 { return angles[pair] }) {
			return false
		}
		r.angles = append(r.angles, angles)
	}
	return true
}

// gives reports whether a row is its input, turned by some angles.
func (r *rotation) gives(row Row, angle func(pair int) float64) bool {
	x := row.Others[r.input]
	turned := slices.Clone(x)
	for pair := range r.span / 2 {
		turn := complex64(cmplx.Rect(r.scale, angle(pair)))
		for i, j := r.places(pair); j < len(x); i, j = i+r.Shape.Last(), j+r.Shape.Last() {
			value := complex(x[i], x[j]) * turn
			turned[i], turned[j] = real(value), imag(value)
		}
	}
	return r.predicts(r.of(row), func(i int) float64 { return float64(turned[i]) })
}

// follows reports whether some angles, by row and pair, give all the side's values.
func (r *rotation) follows(angle func(row, pair int) float64) bool {
	for index, row := range r.Rows {
		if !r.gives(row, func(pair int) float64 { return angle(index, pair) }) {
			return false
		}
	}
	return true
}

// turns tells a rotation from a mere factor or change of sign.
func (r *rotation) turns() bool {
	return slices.ContainsFunc(r.angles, func(angles []float64) bool { return math.Abs(math.Sin(angles[0])) > 0.01 })
}

// trim ends a span of neighbours at its last pair that turns by more than the values' noise.
func (r *rotation) trim() {
	for pair := r.span/2 - 1; pair >= 0; pair-- {
		var angle, miss, size float64
		for index, row := range r.Rows {
			angle = max(angle, math.Abs(r.angles[index][pair]))
			r.eachHead(row, pair, func(before, after complex128) {
				miss += square(cmplx.Abs(after - before*cmplx.Rect(r.scale, r.angles[index][pair])))
				size += square(cmplx.Abs(after))
			})
		}
		// Frequencies fall gradually, so a rotation that ends well above the noise really ends there.
		switch noise := math.Sqrt(miss/size) + 1e-7; {
		case angle > 100*noise:
			r.span = 2 * (pair + 1)
			return
		case angle > 5*noise:
			r.vague = 2*(pair+1) < r.span
			return
		}
	}
	r.vague = true
}

func part(span, size int) string {
	if span == size {
		return fmt.Sprintf("all %d values of each head", size)
	}
	return fmt.Sprintf("the first %d of each head's %d values", span, size)
}

func (r *rotation) pairing() string {
	if r.neighbours {
		return "neighbours, 2i with 2i+1"
	}
	return fmt.Sprintf("halves, i with i+%d", r.span/2)
}

func (r *rotation) differences(other *rotation) string {
	if r.span == 0 && other.span == 0 {
		return ""
	}
	if other.span == 0 {
		r, other = other, r
	}
	if r.span == 0 {
		return fmt.Sprintf("RoPE is missing: %s leaves %s as it is, and %s rotates it", r.side, r.input, other.side)
	}
	var found []string
	if r.neighbours != other.neighbours {
		found = append(found, fmt.Sprintf("the other RoPE pairing: %s pairs %s, and %s pairs %s",
			r.side, r.pairing(), other.side, other.pairing()))
	}
	if r.span != other.span && !r.vague && !other.vague {
		found = append(found, fmt.Sprintf("RoPE over another part of the head: %s rotates %s, and %s %s",
			r.side, part(r.span, r.Shape.Last()), other.side, part(other.span, r.Shape.Last())))
	}
	if found == nil && r.span == other.span {
		return r.angleDifference(other)
	}
	return strings.Join(found, "; and ")
}

// angleDifference compares rotations of the same pairs.
func (r *rotation) angleDifference(other *rotation) string {
	if r.follows(func(row, pair int) float64 { return other.angles[row][pair] }) {
		if math.Abs(r.scale/other.scale-1) <= r.limit {
			return ""
		}
		return fmt.Sprintf("RoPE's scale: %s multiplies cosine and sine by %.4g, and %s by %.4g",
			r.side, r.scale, other.side, other.scale)
	}
	if r.follows(func(row, pair int) float64 { return -other.angles[row][pair] }) {
		return "RoPE's direction: the sides turn by opposite angles, as when the sine's sign or a pair's order is wrong"
	}
	ours, theirs := r.frequencies(), other.frequencies()
	if theirs == nil {
		return ""
	}
	const mostShift = 64
	for shift := -mostShift; shift <= mostShift; shift++ {
		if r.follows(func(row, pair int) float64 { return other.angles[row][pair] + float64(shift)*theirs[pair] }) {
			return fmt.Sprintf("RoPE's positions: %s's are %s's %+d", r.side, other.side, shift)
		}
	}
	if !r.turnsAt(func(pair int) float64 { return ours[pair] }) ||
		!other.turnsAt(func(pair int) float64 { return theirs[pair] }) {
		return ""
	}
	if ratio := ours[0] / theirs[0]; r.turnsAt(func(pair int) float64 { return ratio * theirs[pair] }) {
		return fmt.Sprintf("RoPE's scaling: %s's angles are %s's times %.4g", r.side, other.side, ratio)
	}
	if a, b := r.base(ours), other.base(theirs); a != 0 && b != 0 {
		return fmt.Sprintf("RoPE's base: %s's theta is %.6g, and %s's is %.6g", r.side, a, other.side, b)
	}
	return "RoPE's frequencies: the sides turn the same pairs, but at other rates, as when a scaling is left out"
}

// frequencies are the angles between two tokens that follow each other, or nil if the evidence has no such.
func (r *rotation) frequencies() (frequencies []float64) {
	for index := 1; index < len(r.Rows) && frequencies == nil; index++ {
		if r.Rows[index].Position == r.Rows[index-1].Position+1 {
			for pair, angle := range r.angles[index] {
				frequencies = append(frequencies, math.Remainder(angle-r.angles[index-1][pair], 2*math.Pi))
			}
		}
	}
	return frequencies
}

func (r *rotation) turnsAt(frequency func(pair int) float64) bool {
	return r.follows(func(row, pair int) float64 { return float64(r.Rows[row].Position) * frequency(pair) })
}

// base is the theta, to three digits, of which the frequencies are powers, or 0.
func (r *rotation) base(frequencies []float64) float64 {
	if r.span < 4 || r.vague {
		return 0
	}
	pairs, measured := float64(r.span/2), max(1, r.span/8)
	theta := math.Pow(frequencies[measured], -pairs/float64(measured))
	if !r.turnsAt(func(pair int) float64 { return math.Pow(theta, -float64(pair)/pairs) }) {
		return 0
	}
	unit := math.Pow(10, math.Floor(math.Log10(theta))-2)
	return math.Round(theta/unit) * unit
}
