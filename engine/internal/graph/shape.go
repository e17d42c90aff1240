package graph

import "slices"

// Axis says what a tensor's rows are. A graph's own rows are one of the first four kinds.
type Axis int

const (
	// Tokens has a row for each token of some texts.
	Tokens Axis = iota
	// Patches has a row for each patch of some tiles. Each tile is a sequence.
	Patches
	// Pixels has a row for each pixel of one picture, line after line.
	Pixels
	// Examples has rows that know nothing of each other: each is a sequence of its own.
	Examples
	// Picked has those of the graph's rows whose results were asked for.
	Picked
	// Sequences has a row for each sequence, which comes with the batch in which the sequence ends.
	Sequences
	// Table has as many rows as the host supplies with the batch, for a Take to choose among.
	Table
	// Single has one row, whatever the batch.
	Single

	// Axes is the number of axes.
	Axes
)

func (a Axis) String() string {
	return [Axes]string{"tokens", "patches", "pixels", "examples", "picked rows", "sequences", "a table's rows", "one row"}[a]
}

// Shape is the shape of one row of a tensor.
type Shape []int

// Keys, as the last entry of a shape, stands for the number of cache slots filled so far, this batch's included.
const Keys = -1

// Width is the number of values in a row when keys cache slots are filled.
func (s Shape) Width(keys int) int {
	width := 1
	for _, size := range s {
		if size == Keys {
			size = keys
		}
		width *= size
	}
	return width
}

// Last is the size of the last axis, over which norms and rotations work.
func (s Shape) Last() int { return s[len(s)-1] }

// ByKey reports whether the last axis is Keys.
func (s Shape) ByKey() bool { return s.Last() == Keys }

// At is the shape when keys cache slots are filled.
func (s Shape) At(keys int) Shape {
	if !s.ByKey() {
		return s
	}
	return s.WithLast(keys)
}

// WithLast is the shape with another size for its last axis.
func (s Shape) WithLast(size int) Shape { return append(slices.Clone(s[:len(s)-1]), size) }

// Padded is the shape with axes of size one before its own, up to a rank.
func (s Shape) Padded(rank int) Shape {
	return append(slices.Repeat(Shape{1}, max(rank-len(s), 0)), s...)
}

// Broadcast is the shape to which both stretch, as in NumPy, if there is one.
func Broadcast(a, b Shape) (_ Shape, ok bool) {
	joined, b := a.Padded(len(b)), b.Padded(len(a))
	for i, size := range b {
		switch {
		case joined[i] == 1:
			joined[i] = size
		case size != 1 && size != joined[i]:
			return a, false
		}
	}
	return joined, true
}
