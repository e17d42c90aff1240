package graph

import "github.com/dopplernb/dopplernb/engine/internal/weights"

// The ops that read a matrix.

// Lookup is a row of Table [entries, width] for each token, times Scale.
type Lookup struct {
	Table      *weights.Tensor
	Scale      float32
	ByPosition bool // the token's position picks the row, not its id
}

// Linear is x Wᵀ + Bias, over the whole row of x. Weight is [out, in]; Bias is [out] or nil.
type Linear struct {
	Weight, Bias *weights.Tensor
}

// HeadLinear is each head's share [H, out] of the product of x [H, D] with Weight [out, H×D].
type HeadLinear struct {
	Weight *weights.Tensor
}

// SumHeads adds up the heads of x [H, W].
type SumHeads struct{ weightless }

func (Lookup) Kind() string     { return "lookup" }
func (Linear) Kind() string     { return "linear" }
func (HeadLinear) Kind() string { return "head_linear" }
func (SumHeads) Kind() string   { return "sum_heads" }

func (op Lookup) Weights() (_, _ []*weights.Tensor)     { return present(op.Table), nil }
func (op Linear) Weights() (_, _ []*weights.Tensor)     { return present(op.Weight), present(op.Bias) }
func (op HeadLinear) Weights() (_, _ []*weights.Tensor) { return present(op.Weight), nil }

// Lookup adds a row of a table for each token.
func (b *Builder) Lookup(op Lookup) *Node {
	b.requireShape(op.Table, op.Table.Rows(), op.Table.Columns())
	return b.add(op, []int{op.Table.Columns()})
}

// Linear adds a product whose rows have the given shape, such as (W) or (H, D). bias may be nil.
func (b *Builder) Linear(x *Node, weight, bias *weights.Tensor, shape ...int) *Node {
	n := b.add(Linear{Weight: weight, Bias: bias}, shape, x)
	b.requireShape(weight, n.Width(0), x.Width(0))
	b.requireShape(bias, n.Width(0))
	return n
}

// MergeHeads adds attention's output projection of x [H, D], whose long form is named head_out.
func (b *Builder) MergeHeads(x *Node, weight, bias *weights.Tensor, width int) *Node {
	heads, groups := x.Shape[0], weight.StoredGroups(x.Shape[0])
	if groups > 0 { // the heads go to the weight's order, since its blocks cannot go to theirs
		x, weight = b.Regroup(x, groups), weight.Stored()
	}
	long := b.LongForm(func() *Node {
		shares := b.add(HeadLinear{Weight: weight}, []int{heads, width}, x)
		if groups > 0 {
			shares = b.Regroup(shares, heads/groups)
		}
		sum := b.add(SumHeads{}, []int{width}, shares.As("head_out"))
		if bias == nil {
			return sum
		}
		return b.AddVector(sum, bias)
	})
	n := b.Linear(x, weight, bias, width)
	n.Long = long
	return n
}
