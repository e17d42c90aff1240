package graph

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// The ops that work on each value, or on each run along the last axis.

// Norm scales each run along the last axis to a root mean square of one, and then by Offset + Weight, plus Bias.
// With Centre it subtracts the mean first, which makes it a layer norm. A nil Weight scales by one.
type Norm struct {
	Weight, Bias *weights.Tensor
	Epsilon      float32
	Offset       float32
	Centre       bool
}

// Activation is a function applied to each value.
type Activation int

// The activations. Kernels know them by these numbers, of which the first two are Doppler's.
const (
	SiLU Activation = iota
	GELUTanh
	GELU
	ReLU
	Sigmoid
	Tanh
	Identity
)

// Activate is Outer × Function(Inner × x). A second input, if there is one, multiplies the result: a gated unit.
type Activate struct {
	weightless
	Function     Activation
	Inner, Outer float32
}

// Add is the sum of two inputs of one width.
type Add struct{ weightless }

// AddVector adds Vector to each row. A vector shorter than the row repeats along it.
type AddVector struct {
	Vector *weights.Tensor
}

// Slice is a part of the last axis, starting at From; the node's shape says how much.
type Slice struct {
	weightless
	From int
}

// Regroup reorders heads. It reads x [H, D] as a grid of Groups × n heads, and transposes it: y[j×Groups + i] = x[i×n + j].
type Regroup struct {
	weightless
	Groups int
}

// Softmax works along the last axis.
type Softmax struct{ weightless }

// RoundHalf is each value rounded to the nearest f16, ties to even. A value past f16's range becomes infinite.
type RoundHalf struct{ weightless }

func (Norm) Kind() string      { return "norm" }
func (Activate) Kind() string  { return "activate" }
func (Add) Kind() string       { return "add" }
func (AddVector) Kind() string { return "add_vector" }
func (Slice) Kind() string     { return "slice" }
func (Regroup) Kind() string   { return "regroup" }
func (Softmax) Kind() string   { return "softmax" }
func (RoundHalf) Kind() string { return "round_half" }

// RoundFactor is each value rounded to f16's 11 digits, whatever its size. Only references have it, and so only cpu.
type RoundFactor struct{ weightless }

func (RoundFactor) Kind() string { return "round_factor" }

func (op Norm) Weights() (_, _ []*weights.Tensor)      { return nil, present(op.Weight, op.Bias) }
func (op AddVector) Weights() (_, _ []*weights.Tensor) { return nil, present(op.Vector) }

// Norm adds a norm over the last axis.
func (b *Builder) Norm(x *Node, op Norm) *Node {
	b.requireShape(op.Weight, x.Last())
	b.requireShape(op.Bias, x.Last())
	return b.add(op, x.Shape, x)
}

// Activate adds function(x).
func (b *Builder) Activate(x *Node, function Activation) *Node {
	return b.add(Activate{Function: function, Inner: 1, Outer: 1}, x.Shape, x)
}

// Gated adds function(gate) × x.
func (b *Builder) Gated(gate, x *Node, function Activation) *Node {
	b.requireAlike(gate, x)
	return b.add(Activate{Function: function, Inner: 1, Outer: 1}, x.Shape, gate, x)
}

// Scale adds factor × x.
func (b *Builder) Scale(x *Node, factor float32) *Node {
	return b.add(Activate{Function: Identity, Inner: 1, Outer: factor}, x.Shape, x)
}

// SoftCap adds limit × tanh(x / limit).
func (b *Builder) SoftCap(x *Node, limit float32) *Node {
	return b.add(Activate{Function: Tanh, Inner: 1 / limit, Outer: limit}, x.Shape, x)
}

// Add adds x + y.
func (b *Builder) Add(x, y *Node) *Node {
	b.requireAlike(x, y)
	return b.add(Add{}, x.Shape, x, y)
}

// AddVector adds x + vector.
func (b *Builder) AddVector(x *Node, vector *weights.Tensor) *Node {
	b.Require(fitsRow(vector, x), "weight %s has shape %v, which does not fit rows of %v", vector.Name, vector.Shape, x.Shape)
	return b.add(AddVector{Vector: vector}, x.Shape, x)
}

// fitsRow reports whether a vector has the shape of a node's last axes, or is one whole row laid flat.
func fitsRow(vector *weights.Tensor, n *Node) bool {
	extra := len(n.Shape) - len(vector.Shape)
	return !n.ByKey() && extra >= 0 &&
		(slices.Equal(vector.Shape, n.Shape[extra:]) || slices.Equal(vector.Shape, []int{n.Width(0)}))
}

// Slice adds the part [from, to) of the last axis.
func (b *Builder) Slice(x *Node, from, to int) *Node {
	b.Require(0 <= from && from < to && to <= x.Last(), "%s has no values %d to %d in rows of %v", x, from, to, x.Shape)
	n := b.add(Slice{From: from}, x.Shape, x)
	n.Shape[len(n.Shape)-1] = to - from
	return n
}

// Regroup adds the first head of each group of x [H, D], then the second of each, and so on.
func (b *Builder) Regroup(x *Node, groups int) *Node {
	b.Require(len(x.Shape) == 2 && groups > 0 && x.Shape[0]%groups == 0,
		"%s has rows of %v, which are not %d groups of heads", x, x.Shape, groups)
	return b.add(Regroup{Groups: groups}, x.Shape, x)
}

// Softmax adds a softmax over the last axis.
func (b *Builder) Softmax(x *Node) *Node { return b.add(Softmax{}, x.Shape, x) }

// RoundHalf adds x rounded to f16.
func (b *Builder) RoundHalf(x *Node) *Node { return b.add(RoundHalf{}, x.Shape, x) }
