package cause

import (
	"fmt"
	"math"
)

// The causes by which the sides put one input through different functions.

type function struct {
	name string
	of   func(x float64) float64
}

var activations = []function{
	{`the exact GELU, with erf ("gelu")`, func(x float64) float64 { return x / 2 * (1 + math.Erf(x/math.Sqrt2)) }},
	{`GELU's tanh form ("gelu_new")`, func(x float64) float64 {
		return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)))
	}},
	{"quick GELU, x times the sigmoid of 1.702x", func(x float64) float64 { return x / (1 + math.Exp(-1.702*x)) }},
	{"SiLU", func(x float64) float64 { return x / (1 + math.Exp(-x)) }},
	{"ReLU", func(x float64) float64 { return max(x, 0) }},
	{"the square of ReLU", func(x float64) float64 { return square(max(x, 0)) }},
}

func givenOf(row Row) []float32  { return row.Given }
func testedOf(row Row) []float32 { return row.Tested }

func (e *Evidence) activation() string {
	inputs := e.having(e.Inputs, e.width())
	for _, input := range inputs {
		for _, partner := range append([]string{""}, inputs...) {
			given := e.activationOf(givenOf, input, partner)
			if partner == input || given == "" {
				continue
			}
			if tested := e.activationOf(testedOf, input, partner); tested != "" && tested != given {
				return fmt.Sprintf("another activation: %s applies %s, and %s %s", e.Tested, tested, e.Given, given)
			}
		}
	}
	return ""
}

// activationOf names the function of an input that, times any partner, is a side's values.
// Both GELUs may come near enough, so it takes the nearest.
func (e *Evidence) activationOf(side func(Row) []float32, input, partner string) (name string) {
	least := math.Inf(1)
	for _, f := range activations {
		miss := 0.0
		fits := e.holds(func(row Row) bool {
			values, x, factors := side(row), row.Others[input], row.Others[partner]
			return e.predicts(values, func(i int) float64 {
				value := f.of(float64(x[i]))
				if factors != nil {
					value *= float64(factors[i])
				}
				miss += square(value - float64(values[i]))
				return value
			})
		})
		if fits && miss < least {
			name, least = f.name, miss
		}
	}
	return name
}

// normKind finds a norm that subtracts the mean on one side only.
func (e *Evidence) normKind() string {
	const leastRows = 3 // a channel has a weight and two biases to be fitted
	if len(e.Rows) < leastRows {
		return ""
	}
	few := e.few()
	for _, input := range e.having(e.Inputs, e.width()) {
		for _, tested := range e.norms() {
			given := tested
			given.centred = !tested.centred
			if !few.normed(input, given, tested) || !e.normed(input, given, tested) || e.normed(input, tested, tested) {
				continue
			}
			kinds := map[bool]string{false: "an RMS norm", true: "a layer norm"}
			return fmt.Sprintf("another kind of norm: %s has %s, and %s %s; only a layer norm subtracts the mean",
				e.Tested, kinds[tested.centred], e.Given, kinds[given.centred])
		}
	}
	return ""
}

// normed reports whether the sides are these norms of an input, with one weight. Each may have its own bias,
// since an RMS norm seldom has any.
func (e *Evidence) normed(input string, given, tested norm) bool {
	type fit struct {
		of           func(Row) []float32
		normed       [][]float64
		centre, mean []float64 // by channel: of the normed input, and of the values
	}
	sides := []*fit{{of: givenOf}, {of: testedOf}}
	product, size := make([]float64, e.width()), make([]float64, e.width())
	for index, n := range []norm{given, tested} {
		s := sides[index]
		s.centre = make([]float64, e.width())
		s.mean = e.mean(func(row Row, i int) float64 { return float64(s.of(row)[i]) })
		for r, row := range e.Rows {
			s.normed = append(s.normed, n.apply(row.Others[input]))
			for i, value := range s.normed[r] {
				s.centre[i] += value / float64(len(e.Rows))
			}
		}
		for r, row := range e.Rows {
			for i, value := range s.of(row) {
				product[i] += (s.normed[r][i] - s.centre[i]) * (float64(value) - s.mean[i])
				size[i] += square(s.normed[r][i] - s.centre[i])
			}
		}
	}
	const tiny = 1e-20 // for a channel that never changes
	for _, s := range sides {
		for r, row := range e.Rows {
			if !e.predicts(s.of(row), func(i int) float64 {
				return s.mean[i] + product[i]/(size[i]+tiny)*(s.normed[r][i]-s.centre[i])
			}) {
				return false
			}
		}
	}
	return true
}
