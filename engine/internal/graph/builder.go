package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Builder makes a graph and checks its shapes. It remembers the first fault for Graph to return,
// so that an architecture reads without error handling.
type Builder struct {
	nodes []*Node
	layer int
	err   error
}

// NewBuilder starts a graph, outside any layer.
func NewBuilder() *Builder { return &Builder{layer: NoLayer} }

// Layer puts the nodes that follow in that layer, or in NoLayer.
func (b *Builder) Layer(index int) { b.layer = index }

// Graph returns what was built.
func (b *Builder) Graph() (*Graph, error) {
	if b.err != nil {
		return nil, b.err
	}
	g := &Graph{Nodes: b.nodes}
	seen := map[string]bool{}
	for _, name := range g.Names() {
		if seen[name] {
			return nil, errors.New("two tensors are named " + name)
		}
		seen[name] = true
	}
	return g, nil
}

func (b *Builder) add(op Op, shape []int, inputs ...*Node) *Node {
	n := &Node{Op: op, Inputs: inputs, Shape: slices.Clone(shape), Role: op.Kind(), Layer: b.layer}
	if len(inputs) > 0 {
		n.Rows, n.Zoom = inputs[0].Rows, inputs[0].Zoom
	}
	b.nodes = append(b.nodes, n)
	return n
}

func (b *Builder) require(ok bool, format string, args ...any) {
	if !ok && b.err == nil {
		b.err = fmt.Errorf(format, args...)
	}
}

// requireShape accepts a nil weight.
func (b *Builder) requireShape(w *weights.Tensor, shape ...int) {
	if w != nil {
		b.require(slices.Equal(w.Shape, shape), "weight %s has shape %v, but the model's config needs %v", w.Name, w.Shape, shape)
	}
}

func (b *Builder) requireAlike(x, y *Node) {
	b.require(x.Rows == y.Rows && x.Zoom == y.Zoom && x.Width(1) == y.Width(1), "%s has rows of %v, but %s has rows of %v", x, x.Shape, y, y.Shape)
}

// Input adds rows that the host supplies under that name.
func (b *Builder) Input(name string, shape ...int) *Node { return b.add(Input{}, shape).As(name) }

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
	shares := b.add(HeadLinear{Weight: weight}, []int{x.Shape[0], width}, x).As("head_out")
	long := b.add(SumHeads{}, []int{width}, shares)
	if bias != nil {
		long = b.AddVector(long, bias)
	}
	n := b.Linear(x, weight, bias, width)
	n.Long = long
	return n
}

// Norm adds a norm over the last axis.
func (b *Builder) Norm(x *Node, op Norm) *Node {
	b.requireShape(op.Weight, x.Last())
	b.requireShape(op.Bias, x.Last())
	return b.add(op, x.Shape, x)
}

// RoPE adds a rotation of x [H, D].
func (b *Builder) RoPE(x *Node, op RoPE) *Node {
	pairs := len(op.Frequencies)
	b.require(pairs > 0 && 2*pairs <= x.Last(), "RoPE cannot rotate %d pairs in a head of %d", pairs, x.Last())
	b.require(op.Axes == nil || len(op.Axes) == pairs, "RoPE has %d pairs, but axes for %d", pairs, len(op.Axes))
	return b.add(op, x.Shape, x)
}

// Append adds a cache of x [cache heads, D]. A window makes it a ring, which suits causal readers only.
func (b *Builder) Append(x *Node, name string, window int) *Node {
	cache := &Cache{Name: qualify(b.layer, name), Shape: x.Shape, Window: window}
	return b.add(Append{Cache: cache}, x.Shape, x)
}

// Attention adds attention of q [H, D] over two results of Append. Its long form is named attn_scores and attn_probs.
func (b *Builder) Attention(q, keys, values *Node, op Attention) *Node {
	heads := q.Shape[0]
	b.require(keys.Shape[0] > 0 && heads%keys.Shape[0] == 0, "%d attention heads do not divide among %d key-value heads", heads, keys.Shape[0])
	b.require(q.Last() == keys.Last() && slices.Equal(keys.Shape, values.Shape),
		"queries %v, keys %v and values %v do not fit each other", q.Shape, keys.Shape, values.Shape)
	scores := b.add(Scores(op), []int{heads, Keys}, q, keys).As("attn_scores")
	long := b.add(Mix{}, q.Shape, b.Softmax(scores).As("attn_probs"), values)
	n := b.add(op, q.Shape, q, keys, values)
	n.Long = long
	return n
}

// Softmax adds a softmax over the last axis.
func (b *Builder) Softmax(x *Node) *Node { return b.add(Softmax{}, x.Shape, x) }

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
	b.require(fitsRow(vector, x), "weight %s has shape %v, which does not fit rows of %v", vector.Name, vector.Shape, x.Shape)
	return b.add(AddVector{Vector: vector}, x.Shape, x)
}

// fitsRow reports whether a vector has the shape of a node's last axes, or is one whole row laid flat.
func fitsRow(vector *weights.Tensor, n *Node) bool {
	extra := len(n.Shape) - len(vector.Shape)
	return n.Last() != Keys && extra >= 0 &&
		(slices.Equal(vector.Shape, n.Shape[extra:]) || slices.Equal(vector.Shape, []int{n.Width(0)}))
}

// Slice adds the part [from, to) of the last axis.
func (b *Builder) Slice(x *Node, from, to int) *Node {
	b.require(0 <= from && from < to && to <= x.Last(), "%s has no values %d to %d in rows of %v", x, from, to, x.Shape)
	n := b.add(Slice{From: from}, x.Shape, x)
	n.Shape[len(n.Shape)-1] = to - from
	return n
}

// Pick adds the rows of x whose results were asked for.
func (b *Builder) Pick(x *Node) *Node {
	n := b.add(Pick{}, x.Shape, x)
	n.Rows = Picked
	return n
}

// Alias adds another name for x, which can be changed without changing x. It costs nothing.
func (b *Builder) Alias(x *Node, name string) *Node { return b.add(Alias{}, x.Shape, x).As(name) }
