package cause

import (
	"fmt"
	"math"
	"slices"
)

// The causes that change values and leave them in place.

func (e *Evidence) factor() string {
	var product, norm float64
	for _, row := range e.Rows {
		product, norm = product+dot(row.Given, row.Tested), norm+dot(row.Given, row.Given)
	}
	factor, votes := product/norm, 0
	fits := e.holds(func(row Row) bool {
		// One huge value, as streams have, would carry the fit alone: most of the others have to agree.
		for i, value := range row.Given {
			given, tested := float64(value), float64(row.Tested[i])
			if math.Abs(tested-factor*given) < math.Abs(tested-given)/4 {
				votes++
			} else if given != 0 {
				votes--
			}
		}
		return e.predicts(row.Tested, func(i int) float64 { return factor * float64(row.Given[i]) })
	})
	if !fits || votes < leastValues || factor == 0 {
		return ""
	}
	return fmt.Sprintf("a constant factor: %s's values are %s's times %.5g%s",
		e.Tested, e.Given, factor, e.recognise(factor))
}

// recognise says so if a factor is the root of one of the tensor's sizes, or a whole number's inverse.
func (e *Evidence) recognise(factor float64) string {
	is := func(value float64) bool { return math.Abs(factor/value-1) < 1e-4 }
	for _, size := range []int{e.Shape.Last(), e.Shape.Width(0)} {
		switch root := math.Sqrt(float64(size)); {
		case size > 1 && is(root):
			return fmt.Sprintf(", which is √%d", size)
		case size > 1 && is(1/root):
			return fmt.Sprintf(", which is 1/√%d", size)
		}
	}
	if inverse := math.Round(1 / factor); inverse > 1 && inverse < 1000 && is(1/inverse) {
		return fmt.Sprintf(", which is 1/%g", inverse)
	}
	return ""
}

// offset finds a difference that is the same at every row.
func (e *Evidence) offset() string {
	gap := func(row Row, i int) float64 { return float64(row.Tested[i]) - float64(row.Given[i]) }
	bias, constant := e.mean(gap), 0.0
	for _, value := range bias {
		constant += value / float64(len(bias))
	}
	shiftedBy := func(shift func(i int) float64) bool {
		return e.holds(func(row Row) bool {
			return e.predicts(row.Tested, func(i int) float64 { return float64(row.Given[i]) + shift(i) })
		})
	}
	if shiftedBy(func(int) float64 { return constant }) {
		return fmt.Sprintf("a constant term: %s's values are %s's plus %.4g", e.Tested, e.Given, constant)
	}

	// Where rows are alike, any fault is alike at each. So the difference must vary far less than they do.
	variation := e.variation(func(row Row, i int) float64 { return float64(row.Given[i]) })
	if !(variation > 1e-3 && e.variation(gap) < variation/20) || !shiftedBy(func(i int) float64 { return bias[i] }) {
		return ""
	}
	size := max(slices.Max(bias), -slices.Min(bias))
	moved := slices.DeleteFunc(slices.Clone(bias), func(value float64) bool { return math.Abs(value) < size/1000 })
	if len(moved) < max(4, len(bias)/8) { // a few stray values are no bias
		return ""
	}
	return fmt.Sprintf("a bias is missing, or added once too often: the sides differ by the same vector "+
		"at every token, with values of up to %.3g", size)
}

// mean is that of some values over the rows.
func (e *Evidence) mean(value func(row Row, i int) float64) []float64 {
	mean := make([]float64, e.width())
	for _, row := range e.Rows {
		for i := range mean {
			mean[i] += value(row, i) / float64(len(e.Rows))
		}
	}
	return mean
}

// variation is how much some values change from row to row, relative to their size.
func (e *Evidence) variation(value func(row Row, i int) float64) float64 {
	var change, size float64
	for i, mean := range e.mean(value) {
		for _, row := range e.Rows {
			change, size = change+square(value(row, i)-mean), size+square(value(row, i))
		}
	}
	return math.Sqrt(change / size)
}

// plusOne finds norms that scale by w and by 1 + w: they differ by the normalised input, whatever w is.
func (e *Evidence) plusOne() string {
	for _, input := range e.having(e.Inputs, e.width()) {
		for _, n := range e.norms() {
			for sign, sides := range map[float64][2]string{1: {e.Tested, e.Given}, -1: {e.Given, e.Tested}} {
				if e.holds(func(row Row) bool {
					normed := n.apply(row.Others[input])
					return e.predicts(row.Tested, func(i int) float64 { return float64(row.Given[i]) + sign*normed[i] })
				}) {
					return fmt.Sprintf("a norm's +1: %s scales by 1 + weight where %s scales by the weight",
						sides[0], sides[1])
				}
			}
		}
	}
	return ""
}

type norm struct {
	run     int // how many values are normalised together
	centred bool
	epsilon float64
}

// norms lists those that the tensor may be the result of.
func (e *Evidence) norms() (norms []norm) {
	for _, run := range slices.Compact([]int{e.Shape.Last(), e.width()}) {
		for _, epsilon := range slices.Concat(e.Epsilons, []float64{1e-5, 1e-6, 1e-12}) {
			norms = append(norms, norm{run, false, epsilon}, norm{run, true, epsilon})
		}
	}
	return norms
}

func (n norm) apply(row []float32) (normed []float64) {
	for run := range slices.Chunk(row, n.run) {
		var mean, variance float64
		for _, value := range run {
			if n.centred {
				mean += float64(value) / float64(n.run)
			}
		}
		for _, value := range run {
			variance += square(float64(value)-mean) / float64(n.run)
		}
		for _, value := range run {
			normed = append(normed, (float64(value)-mean)/math.Sqrt(variance+n.epsilon))
		}
	}
	return normed
}

// transposedWeight multiplies by a matrix as if it were [in, out], which a square one's shape does not give away.
func (e *Evidence) transposedWeight() string {
	const mostValues = 1 << 26
	few := e.few() // products on the host are slow
	for _, matrix := range e.Matrices {
		out, in := matrix.Rows(), matrix.Columns()
		inputs := few.having(e.Inputs, in)
		if out != e.width() || out*in > mostValues || len(inputs) == 0 {
			continue
		}
		w := matrix.Floats()
		for _, input := range inputs {
			if few.holds(func(row Row) bool {
				return e.predicts(row.Given, func(o int) float64 {
					value := float64(row.Tested[o])
					for i, x := range row.Others[input] {
						value += float64(x) * float64(w[i*out+o]-w[o*in+i])
					}
					return value
				})
			}) {
				return fmt.Sprintf("a transposed weight: %s's values come out if %s reads %s as [in, out]",
					e.Given, e.Tested, matrix.Name)
			}
		}
	}
	return ""
}
