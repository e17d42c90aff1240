// Package cause tries a porter's usual mistakes on a tensor at which two runs part, and names those that explain it.
//
// Each one is a way to predict one side's values. It is named only if the prediction holds at every row, to within
// the tolerance and a small part of the error.
package cause

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Evidence is a tensor as two sides have computed it from the same inputs.
type Evidence struct {
	Name          string
	Shape         graph.Shape // of a row. With an axis of keys, rows hold only what is not masked
	Rows          []Row       // by position
	Given, Tested string      // what the sides are called, such as "the reference"
	Tolerance     float64

	Inputs   []string          // the tensors from which this one may have been computed
	Siblings []string          // those that may be parts of one product with it
	Matrices []*weights.Tensor // those by which the tested side multiplies on the way, each [out, in]
	Epsilons []float64         // of its norms on the way

	Attention *graph.Attention // the tested side's, for FindInAttention

	limit float64 // the error that a cause may leave
}

// Row is the evidence at one position.
type Row struct {
	Position      int
	Given, Tested []float32
	Others        map[string][]float32 // the given side's rows of Inputs and Siblings, where it has them
	Attended      *Attended            // for FindInAttention
}

// leastValues is how many values it takes for a fit to be no accident.
const leastValues = 8

// Find returns a sentence for each cause that fits.
func Find(e Evidence) []string {
	fitting := e.setLimit()
	switch {
	case e.Shape.ByKey() && fitting:
		return e.tryAll(e.factor)
	case e.Shape.ByKey():
		return e.tryAll(e.maskedKeys)
	case !fitting:
		return nil
	}
	// A later group is vaguer, or would put the same thing in other words.
	for _, group := range [][]func() string{
		{e.factor, e.offset, e.plusOne, e.transposedWeight},
		{e.activation, e.normKind},
		{e.rope},
		{e.swappedAxes},
		{e.swappedTokens},
		{e.borrowedHeads},
		{e.permutation},
	} {
		if found := e.tryAll(group...); found != nil {
			return found
		}
	}
	return nil
}

// FindFaint tries only the causes that rounding cannot mimic, for an error that is too small to fail.
func FindFaint(e Evidence) []string {
	if !e.setLimit() {
		return nil
	}
	return e.tryAll(e.activation, e.normKind)
}

// FindInAttention tries the causes that need each row's query, keys and values.
func FindInAttention(e Evidence) []string {
	if !e.setLimit() {
		return nil
	}
	return e.tryAll(e.attention)
}

// setLimit reports whether there is an error to explain, in enough values, all of them finite.
func (e *Evidence) setLimit() bool {
	worst, values := 0.0, 0
	for _, row := range e.Rows {
		if !finite(row.Given) || !finite(row.Tested) {
			return false
		}
		worst, values = max(worst, distance(row.Given, row.Tested)), values+len(row.Given)
	}
	const rounding, share = 1e-5, 0.05
	e.limit = min(max(e.Tolerance, rounding), share*worst)
	return worst > e.Tolerance && values >= leastValues
}

// few is the evidence at a few rows, evenly spaced.
func (e *Evidence) few() *Evidence {
	const mostRows = 8
	few := *e
	few.Rows = nil
	for rows := range slices.Chunk(e.Rows, (len(e.Rows)+mostRows-1)/mostRows) {
		few.Rows = append(few.Rows, rows[len(rows)-1])
	}
	return &few
}

func (e *Evidence) tryAll(causes ...func() string) (found []string) {
	for _, cause := range causes {
		if text := cause(); text != "" {
			found = append(found, text)
		}
	}
	return found
}

func (e *Evidence) width() int { return len(e.Rows[0].Given) }

// holds reports whether a claim does at every row.
func (e *Evidence) holds(claim func(row Row) bool) bool {
	return !slices.ContainsFunc(e.Rows, func(row Row) bool { return !claim(row) })
}

// having returns those of some other tensors that every row has, with a certain width.
func (e *Evidence) having(names []string, width int) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !e.holds(func(row Row) bool { return len(row.Others[name]) == width })
	})
}

// predicts reports whether a function of the index gives a row's values.
func (e *Evidence) predicts(row []float32, value func(i int) float64) bool {
	allowed := e.limit * largest(row)
	for i, want := range row {
		if !(math.Abs(value(i)-float64(want)) <= allowed) {
			return false
		}
	}
	return true
}

func distance(a, b []float32) float64 { return runner.RowError(graph.Shape{len(a)}, a, b) }

func finite(row []float32) bool { return largest(row) <= math.MaxFloat32 }

func largest(row []float32) (size float64) {
	for _, value := range row {
		size = max(size, math.Abs(float64(value)))
	}
	return size
}

func dot(a, b []float32) (sum float64) {
	for i, value := range a {
		sum += float64(value) * float64(b[i])
	}
	return sum
}

func square(x float64) float64 { return x * x }
