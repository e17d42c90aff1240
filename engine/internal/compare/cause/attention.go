package cause

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Attended is what a row of causal attention comes from.
type Attended struct {
	Query        []float32
	Keys, Values [][]float32 // of its text, up to its own
}

// attending is one side's attention, computed again on the host.
type attending struct {
	*Evidence
	of func(Row) []float32
	graph.Attention
}

// attention finds each side's window and scale, starting from the tested graph's.
func (e *Evidence) attention() string {
	given, tested := attending{e, givenOf, *e.Attention}, attending{e, testedOf, *e.Attention}
	switch {
	case !tested.find() || !given.find():
		return ""
	case tested.Scale == given.Scale && tested.Window != given.Window:
		return e.windows(given.Window, tested.Window)
	case tested.Scale != given.Scale && tested.Window == given.Window:
		return fmt.Sprintf("attention's scale: %s multiplies the scores by %.4g%s, and %s by %.4g%s",
			e.Tested, tested.Scale, e.recognise(float64(tested.Scale)),
			e.Given, given.Scale, e.recognise(float64(given.Scale)))
	}
	return ""
}

func (e *Evidence) windows(given, tested int) string {
	seen := func(window int) string {
		if window == 0 {
			return "all before it"
		}
		return fmt.Sprintf("the last %d, itself included", window)
	}
	return fmt.Sprintf("a sliding window: in %s a token sees %s, and in %s %s",
		e.Tested, seen(tested), e.Given, seen(given))
}

// find changes the window or the scale, if it must, so that they give the side's values.
func (a *attending) find() bool {
	if a.fits() {
		return true
	}
	window := a.Window
	a.Window = a.nearestWindow()
	if a.fits() {
		return true
	}
	a.Window = window
	a.Scale = a.nearestScale()
	return a.fits()
}

func (a *attending) heads() int { return a.width() / a.Shape.Last() }

// scan goes back through a head's keys, and shows its output as if the window ended at each. It returns the last.
func (a *attending) scan(row Row, head int, visit func(seen int, output []float64)) []float64 {
	size, from := a.Shape.Last(), row.Attended
	at := head / (len(from.Query) / len(from.Keys[0])) * size
	query, output := from.Query[head*size:][:size], make([]float64, size)
	top, total := math.Inf(-1), 0.0
	for seen := 1; seen <= len(from.Keys) && (a.Window == 0 || seen <= a.Window); seen++ {
		key := len(from.Keys) - seen
		score := float64(a.Scale) * dot(query, from.Keys[key][at:])
		if limit := float64(a.SoftCap); limit != 0 {
			score = limit * math.Tanh(score/limit)
		}
		if score > top {
			top, total = score, total*math.Exp(top-score)
		}
		weight := math.Exp(score - top)
		total += weight
		for i, value := range from.Values[key][at:][:size] {
			output[i] += weight / total * (float64(value) - output[i])
		}
		if visit != nil {
			visit(seen, output)
		}
	}
	return output
}

func (a *attending) fits() bool {
	return a.holds(func(row Row) bool {
		var output []float64
		for head := range a.heads() {
			output = append(output, a.scan(row, head, nil)...)
		}
		return a.predicts(a.of(row), func(i int) float64 { return output[i] })
	})
}

// miss is the squared error of a head's output.
func (a *attending) miss(row Row, head int, output []float64) (sum float64) {
	for i, value := range a.of(row)[head*len(output):][:len(output)] {
		sum += square(output[i] - float64(value))
	}
	return sum
}

// nearestWindow is zero if no window comes nearer than none.
func (a attending) nearestWindow() int {
	a.Window = 0
	longest := 0
	for _, row := range a.Rows {
		longest = max(longest, len(row.Attended.Keys))
	}
	misses := make([]float64, longest) // by the window, from 1
	for _, row := range a.Rows {
		for head := range a.heads() {
			whole := a.miss(row, head, a.scan(row, head, func(seen int, output []float64) {
				misses[seen-1] += a.miss(row, head, output)
			}))
			for i := len(row.Attended.Keys); i < longest; i++ {
				misses[i] += whole
			}
		}
	}
	if least := slices.Min(misses); least < misses[longest-1] {
		return slices.Index(misses, least) + 1
	}
	return 0
}

// nearestScale tries ever finer steps, on a few heads of the row at which the sides differ most.
func (a attending) nearestScale() float32 {
	const mostHeads, reach, finest = 4, 12, 1e-6 // the last two in octaves
	row := slices.MaxFunc(a.Rows, func(x, y Row) int {
		return cmp.Compare(distance(x.Given, x.Tested), distance(y.Given, y.Tested))
	})
	best, least := a.Scale, math.Inf(1)
	for step, steps := 0.5, 2*reach; step > finest; step, steps = step/3, 2 {
		middle := float64(best)
		for i := -steps; i <= steps; i++ {
			a.Scale = float32(middle * math.Exp2(float64(i)*step))
			miss := 0.0
			for head := range min(a.heads(), mostHeads) {
				miss += a.miss(row, head, a.scan(row, head, nil))
			}
			if miss < least {
				best, least = a.Scale, miss
			}
		}
	}
	return best
}

// maskedKeys finds scores that agree but for the oldest keys, which one side masks.
func (e *Evidence) maskedKeys() string {
	const rounding = 1e-5
	e.limit = max(e.Tolerance, rounding)
	given, tested := e.windowOf(givenOf), e.windowOf(testedOf)
	agree := e.holds(func(row Row) bool {
		var ours, theirs []float32
		for i, value := range row.Given {
			if !isMasked(value) && !isMasked(row.Tested[i]) {
				theirs, ours = append(theirs, value), append(ours, row.Tested[i])
			}
		}
		return e.predicts(theirs, func(i int) float64 { return float64(ours[i]) })
	})
	if !agree || given < 0 || tested < 0 || given == tested {
		return ""
	}
	return e.windows(given, tested)
}

func isMasked(score float32) bool { return math.IsInf(float64(score), -1) }

// windowOf is the window that a side's scores are masked by: 0 for none, and -1 if the mask is no window.
func (e *Evidence) windowOf(side func(Row) []float32) int {
	heads, window, slides := e.Shape.Width(1), 0, false
	seen := func(row Row) int {
		return len(slices.DeleteFunc(slices.Clone(side(row)), isMasked)) / heads
	}
	for _, row := range e.Rows {
		window, slides = max(window, seen(row)), slides || seen(row) <= row.Position
	}
	if !e.holds(func(row Row) bool {
		keys, count := len(side(row))/heads, min(window, row.Position+1)
		for i, score := range side(row) {
			if isMasked(score) != (i%keys < keys-count) {
				return false
			}
		}
		return keys >= count
	}) {
		return -1
	}
	if !slides {
		return 0
	}
	return window
}
