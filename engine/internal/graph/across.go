package graph

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// The ops that derivatives and training need beside the primitives: products that run the other way, or across rows,
// and values that last from batch to batch.

// Through is Linear transposed: x Weight, for each run [out] of x and Weight [out, in].
// With a second input, ids [K], it is ExpertLinear transposed: x is [K, out], and Weight [E, out, in].
type Through struct {
	Weight *weights.Tensor
}

// Multiply is x w, for each run [K] of x and a Single row w [K, N]; or with Transposed, x wᵀ for w [N, K].
type Multiply struct {
	weightless
	Transposed bool
}

// Outer is xᵀ y, a Single row [M, N]: the sum, over all the batch's runs [M] of x and [N] of y, of their outer products.
type Outer struct{ weightless }

// Spread is Mix transposed, for a batch that fills the slots from zero. Its inputs are factors [H, Keys] and x [H, D].
// The row at slot s gets [cache heads, D]: the sum of x times its factor for s, over each group of heads and all
// rows. Factors are zero for the slots of other sequences.
type Spread struct{ weightless }

// ThroughAttention is the derivatives of an Attention by its inputs, for a batch that fills the slots from zero.
// It takes those inputs and the derivative by the result. A row is [H + 2 × cache heads, D]: the derivatives by its
// queries, by its keys and by its values.
type ThroughAttention Attention

// Held is a Single row that the session holds under Name: zeros, until a Hold.
type Held struct {
	weightless
	Name string
}

// Hold is its input, which the session then holds under Name. It comes after all that reads the old value.
type Hold Held

func (Multiply) Kind() string { return "multiply" }
func (Outer) Kind() string    { return "outer" }
func (Through) Kind() string  { return "through" }
func (Spread) Kind() string   { return "spread" }
func (Held) Kind() string     { return "held" }
func (Hold) Kind() string     { return "hold" }

func (ThroughAttention) Kind() string { return "through_attention" }

func (op Through) Weights() (_, _ []*weights.Tensor) { return present(op.Weight), nil }

// Through adds x weight. ids is nil unless the weight is a stack of experts.
func (b *Builder) Through(x *Node, weight *weights.Tensor, ids *Node) *Node {
	inputs, out := []*Node{x}, weight.Rows()
	if ids != nil {
		inputs, out = append(inputs, ids), out/weight.Shape[0]
	}
	b.Require(x.Last() == out, "rows of %v cannot go back through %s, of shape %v", x.Shape, weight.Name, weight.Shape)
	return b.add(Through{Weight: weight}, x.WithLast(weight.Columns()), inputs...)
}

// Multiply adds x w, or x wᵀ.
func (b *Builder) Multiply(x, w *Node, transposed bool) *Node {
	shape := w.Padded(2)
	if transposed {
		slices.Reverse(shape)
	}
	b.Require(w.Rows == Single && len(w.Shape) == 2 && shape[0] == x.Last(),
		"rows of %v cannot be multiplied by a matrix of %v", x.Shape, shape)
	return b.add(Multiply{Transposed: transposed}, x.WithLast(shape[1]), x, w)
}

// Outer adds xᵀ y.
func (b *Builder) Outer(x, y *Node) *Node {
	b.Require(x.Rows == y.Rows && x.WithLast(1).Width(0) == y.WithLast(1).Width(0),
		"rows of %v and of %v have no outer product", x.Shape, y.Shape)
	n := b.fixed(Outer{}, Shape{x.Last(), y.Last()}, x, y)
	n.Rows = Single
	return n
}

// Spread adds what x gives to each slot of a cache with so many heads.
func (b *Builder) Spread(factors, x *Node, cacheHeads int) *Node {
	return b.add(Spread{}, Shape{cacheHeads, x.Last()}, factors, x)
}

// ThroughAttention adds the derivatives of an Attention, given g, that by its result.
func (b *Builder) ThroughAttention(attention, g *Node) *Node {
	q, keys, values := attention.Inputs[0], attention.Inputs[1], attention.Inputs[2]
	op := ThroughAttention(attention.Op.(Attention))
	return b.add(op, Shape{q.Shape[0] + 2*keys.Shape[0], q.Last()}, q, keys, values, g)
}

// Held adds what the session holds under a name.
func (b *Builder) Held(name string, shape ...int) *Node {
	n := b.add(Held{Name: name}, shape)
	n.Rows = Single
	return n
}

// Hold has the session hold x, a Single row, under a name.
func (b *Builder) Hold(name string, x *Node) {
	b.Require(x.Rows == Single, "%s has %v, which cannot be held", x, x.Rows)
	b.add(Hold{Name: name}, x.Shape, x)
}
