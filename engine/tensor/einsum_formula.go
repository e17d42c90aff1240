package tensor

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// label names an axis in a formula. It is a letter, or, for an axis under an ellipsis, its place from the last: -1, -2.
type label rune

const ellipsis = "..."

// formula is what Einsum's text says of some operands.
type formula struct {
	operation string // how its errors start
	inputs    [][]label
	output    []label
	lengths   map[label]int
}

func parseFormula(text string, operands []*Tensor) *formula {
	f := &formula{operation: fmt.Sprintf("Einsum %q", text), lengths: map[label]int{}}
	left, right, hasArrow := strings.Cut(strings.ReplaceAll(text, " ", ""), "->")
	terms := strings.Split(left, ",")
	if len(terms) != len(operands) {
		fail(f.operation, "it names %d tensors, but got %d", len(terms), len(operands))
	}
	widest := 0
	for i, term := range terms {
		shape := operand(f.operation, operands[i]).shape
		unnamed := max(len(shape)-len(f.labels(term, 0)), 0)
		labels := f.labels(term, unnamed)
		if len(labels) != len(shape) {
			fail(f.operation, "%q names %d axes, a letter for each, but tensor %d has shape %v",
				term, len(labels), i, shape)
		}
		f.measure(labels, shape, i)
		f.inputs = append(f.inputs, labels)
		widest = max(widest, unnamed)
	}
	if !hasArrow {
		right = ellipsis + f.lettersUsedOnce()
	}
	if widest > 0 && !strings.Contains(right, ellipsis) {
		fail(f.operation, "the result needs a ... too, or else give those axes letters")
	}
	f.output = f.labels(right, widest)
	for i, l := range f.output {
		if _, known := f.lengths[l]; !known {
			fail(f.operation, "the result has axis %c, which no tensor has", l)
		}
		if slices.Contains(f.output[:i], l) {
			fail(f.operation, "the result has axis %c twice", l)
		}
	}
	return f
}

// labels reads a term, whose ellipsis, if it has one, stands for so many axes.
func (f *formula) labels(term string, unnamed int) []label {
	before, after, hasEllipsis := strings.Cut(term, ellipsis)
	for _, letter := range before + after {
		if !unicode.IsLetter(letter) {
			fail(f.operation, "%q has a %q, but takes only letters and one ...", term, letter)
		}
	}
	labels := []label(before)
	for place := -unnamed; hasEllipsis && place < 0; place++ {
		labels = append(labels, label(place))
	}
	return append(labels, []label(after)...)
}

// measure notes the lengths of an operand's axes. Only those under an ellipsis broadcast:
// a letter with two lengths is more often a slip.
func (f *formula) measure(labels []label, shape []int, operand int) {
	for axis, l := range labels {
		length, known := f.lengths[l]
		switch {
		case !known, l < 0 && length == 1:
			f.lengths[l] = shape[axis]
		case length == shape[axis], l < 0 && shape[axis] == 1:
		case l < 0:
			fail(f.operation, "the ... of tensor %d, of shape %v, does not broadcast with a length of %d before it",
				operand, shape, length)
		default:
			fail(f.operation, "axis %c has length %d, but then %d in tensor %d, of shape %v",
				l, length, shape[axis], operand, shape)
		}
	}
}

func (f *formula) lettersUsedOnce() string {
	all := slices.Concat(f.inputs...)
	slices.Sort(all)
	var once []label
	for i, l := range all {
		if l > 0 && slices.Index(all, l) == i && !slices.Contains(all[i+1:], l) {
			once = append(once, l)
		}
	}
	return string(once)
}

func (f *formula) shape(labels []label) []int {
	var shape []int
	for _, l := range labels {
		shape = append(shape, f.lengths[l])
	}
	return shape
}
