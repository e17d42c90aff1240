package graph

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// The primitives. With Slice and TopK they can say anything, so edits and metrics need no ops of their own.
// Indices travel as floats, and are truncated and clamped as an expert's id is.

// Constant is one row, of the axis Single, that holds Value.
type Constant struct {
	Value *weights.Tensor
	// Literal says that it is one number which belongs to the mathematics, so that a kernel may have it written in.
	Literal bool
}

// Function is what a Map computes from one value of each input.
type Function int

// The functions. A test gives one or zero.
const (
	Exp Function = iota
	Log
	Sqrt
	Normal // the standard normal distribution's share below the value
	Detach // the value itself, with no derivative
	Plus
	Minus
	Times
	Over
	Larger // NaN if either is
	Less
	Equal
	Where // its second input where its first is not zero, and else its third

	// Functions is the number of functions.
	Functions
)

func (f Function) String() string {
	return [Functions]string{
		"exp", "log", "sqrt", "normal", "detach", "plus", "minus", "times", "over", "larger", "less", "equal", "where",
	}[f]
}

// Arity is the number of inputs.
func (f Function) Arity() int {
	switch {
	case f < Plus:
		return 1
	case f < Where:
		return 2
	}
	return 3
}

// Map applies Function to each value. Rows' shapes broadcast as in NumPy, and a Single row serves every row.
type Map struct {
	weightless
	Function Function
}

// Reduce sums each run along the last axis, which stays with a size of one.
// With Largest it takes the largest value instead, or NaN if there is one.
type Reduce struct {
	weightless
	Largest bool
}

// Product is x yᵀ within each row, of x [..., M, K] and y [..., N, K].
type Product struct{ weightless }

// Gather is y[j] = x[indices[j]] within each row, along the first axis of x.
type Gather struct{ weightless }

// Scatter is Gather transposed: y[i] is the sum of the x[j] whose indices[j] is i.
type Scatter struct{ weightless }

// Take gathers rows: each is the row of its first input that its second, an Input [1], names, or zeros for -1.
type Take struct{ weightless }

// Concatenate joins two tensors along the last axis.
type Concatenate struct{ weightless }

// Reshape is the same values in rows of another shape.
type Reshape struct{ weightless }

// Transpose swaps the last two axes.
type Transpose struct{ weightless }

func (Transpose) Kind() string   { return "transpose" }
func (Constant) Kind() string    { return "constant" }
func (Map) Kind() string         { return "map" }
func (Reduce) Kind() string      { return "reduce" }
func (Product) Kind() string     { return "product" }
func (Gather) Kind() string      { return "gather" }
func (Scatter) Kind() string     { return "scatter" }
func (Take) Kind() string        { return "take" }
func (Concatenate) Kind() string { return "concatenate" }
func (Reshape) Kind() string     { return "reshape" }

func (op Constant) Weights() (_, _ []*weights.Tensor) { return nil, present(op.Value) }

// Constant adds a tensor that is the same for every row.
func (b *Builder) Constant(value *weights.Tensor) *Node {
	n := b.add(Constant{Value: value}, value.Shape)
	n.Rows = Single
	return n
}

// Number adds a Constant of one value.
func (b *Builder) Number(value float32) *Node {
	n := b.add(Constant{Value: weights.FromFloats("number", []float32{value}, 1), Literal: true}, Shape{1})
	n.Rows = Single
	return n
}

// Count adds a Constant of the numbers 0, 1, 2 and so on.
func (b *Builder) Count(shape ...int) *Node {
	numbers := make([]float32, Shape(shape).Width(0))
	for i := range numbers {
		numbers[i] = float32(i)
	}
	return b.Constant(weights.FromFloats("count", numbers, shape...))
}

// Copied adds a tensor with the values of x, which is a node of its own.
func (b *Builder) Copied(x *Node) *Node { return b.Map(Plus, x, b.Number(0)) }

// Stretch adds x, broadcast against another tensor.
func (b *Builder) Stretch(x, other *Node) *Node { return b.Map(Where, b.Number(1), x, other) }

// Map adds a function of some tensors.
func (b *Builder) Map(function Function, inputs ...*Node) *Node {
	b.Require(len(inputs) == function.Arity(), "%v takes %d tensors, not %d", function, function.Arity(), len(inputs))
	shape := inputs[0].Shape
	for _, input := range inputs {
		joined, ok := Broadcast(shape, input.Shape)
		b.Require(ok, "%v cannot broadcast rows of %v against %s, which has rows of %v", function, shape, input, input.Shape)
		shape = joined
	}
	return b.joining(Map{Function: function}, shape, inputs...).For(function.String())
}

// joining adds an op whose inputs have the same rows, or a Single one.
func (b *Builder) joining(op Op, shape Shape, inputs ...*Node) *Node {
	n := b.add(op, shape, inputs...)
	for _, input := range inputs {
		if n.Rows == Single {
			n.Rows = input.Rows
		}
		b.Require(input.Rows == n.Rows || input.Rows == Single, "%s has %v, where others have %v", input, input.Rows, n.Rows)
		b.Require(input.Rows != Pixels, "a picture has no op %s", op.Kind())
	}
	return n
}

// fixed is joining for an op that takes no axis of keys.
func (b *Builder) fixed(op Op, shape Shape, inputs ...*Node) *Node {
	b.Require(!Nodes(inputs).Has((*Node).ByKey), "the op %s takes no tensor with an axis of keys", op.Kind())
	return b.joining(op, shape, inputs...)
}

// Sum adds the sums along the last axis.
func (b *Builder) Sum(x *Node) *Node { return b.joining(Reduce{}, x.WithLast(1), x).For("sum") }

// Largest adds the largest values along the last axis.
func (b *Builder) Largest(x *Node) *Node {
	return b.joining(Reduce{Largest: true}, x.WithLast(1), x).For("largest")
}

// LogSumExp adds log Σ eˣ along the last axis.
func (b *Builder) LogSumExp(x *Node) *Node {
	top := b.Map(Detach, b.Largest(x)) // any number would do
	return b.Map(Plus, top, b.Map(Log, b.Sum(b.Map(Exp, b.Map(Minus, x, top)))))
}

// Product adds x yᵀ.
func (b *Builder) Product(x, y *Node) *Node {
	rank := len(x.Shape)
	fits := rank >= 2 && len(y.Shape) == rank && x.Last() == y.Last() && slices.Equal(x.Shape[:rank-2], y.Shape[:rank-2])
	b.Require(fits, "rows of %v cannot be multiplied by the transpose of rows of %v", x.Shape, y.Shape)
	if !fits {
		return x
	}
	return b.fixed(Product{}, x.WithLast(y.Shape[rank-2]), x, y)
}

// Gather adds the entries of x at some indices [J].
func (b *Builder) Gather(x, indices *Node) *Node {
	return b.fixed(Gather{}, slices.Concat(Shape{indices.Width(0)}, x.Shape[1:]), x, indices)
}

// Scatter adds count entries, to which those of x [J, ...] go by their indices [J].
func (b *Builder) Scatter(x, indices *Node, count int) *Node {
	b.Require(x.Shape[0] == indices.Width(0), "rows of %v cannot be scattered by %d indices", x.Shape, indices.Width(0))
	return b.fixed(Scatter{}, slices.Concat(Shape{count}, x.Shape[1:]), x, indices)
}

// Take adds a row of x for each row of index.
func (b *Builder) Take(x, index *Node) *Node {
	b.Require(Is[Input](index) && index.Width(0) == 1, "rows are taken by an input of one value, which %s is not", index)
	n := b.add(Take{}, x.Shape, x, index)
	n.Rows = index.Rows
	return n
}

// Concatenate adds x followed by y.
func (b *Builder) Concatenate(x, y *Node) *Node {
	b.Require(slices.Equal(x.WithLast(1), y.WithLast(1)), "rows of %v and of %v cannot be joined", x.Shape, y.Shape)
	return b.fixed(Concatenate{}, x.WithLast(x.Last()+y.Last()), x, y)
}

// Transpose adds x with its last two axes swapped.
func (b *Builder) Transpose(x *Node) *Node {
	b.Require(len(x.Shape) >= 2, "rows of %v have no two axes to swap", x.Shape)
	shape := x.Padded(2)
	slices.Reverse(shape[len(shape)-2:])
	return b.fixed(Transpose{}, shape, x)
}

// Reshape adds x in rows of another shape.
func (b *Builder) Reshape(x *Node, shape ...int) *Node {
	b.Require(Shape(shape).Width(0) == x.Width(0), "rows of %v cannot have the shape %v", x.Shape, shape)
	return b.fixed(Reshape{}, shape, x)
}
