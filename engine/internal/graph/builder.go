package graph

import (
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Builder makes a graph and checks its shapes. It remembers the first fault for Graph to return,
// so that an architecture reads without error handling. The method that adds an op stands beside that op.
type Builder struct {
	graph Graph
	layer int
	err   error
}

// NewBuilder starts a graph of such rows, outside any layer.
func NewBuilder(rows Axis) *Builder {
	return &Builder{graph: Graph{Rows: rows, Causal: rows == Tokens}, layer: NoLayer}
}

// Layer puts the nodes that follow in that layer, or in NoLayer.
func (b *Builder) Layer(index int) { b.layer = index }

// Bidirectional lets each token see its whole sequence.
func (b *Builder) Bidirectional() { b.graph.Causal = false }

// Causal reports whether a row sees only those before it.
func (b *Builder) Causal() bool { return b.graph.Causal }

// Output declares a named node as one of the graph's outputs, after those declared so far.
func (b *Builder) Output(n *Node) { b.graph.Outputs = append(b.graph.Outputs, n.Name) }

// Graph returns what was built.
func (b *Builder) Graph() (*Graph, error) {
	g := New(b.graph.Nodes, b.graph.Rows, b.graph.Causal, b.graph.Outputs)
	for _, n := range g.Nodes {
		b.Require(n.Name == "" || g.Node(n.Name) == n, "two tensors are named %s", n.Name)
	}
	if b.err != nil {
		return nil, b.err
	}
	return g, nil
}

func (b *Builder) add(op Op, shape Shape, inputs ...*Node) *Node {
	n := &Node{Op: op, Inputs: inputs, Rows: b.graph.Rows, Shape: slices.Clone(shape), Role: op.Kind(), Layer: b.layer}
	if len(inputs) > 0 {
		n.Rows, n.Zoom = inputs[0].Rows, inputs[0].Zoom
		n.Sparse = !Nodes(inputs).Has(func(input *Node) bool { return !input.Sparse })
	}
	b.graph.Nodes = append(b.graph.Nodes, n)
	return n
}

// Nodes lists those so far. Do not change it.
func (b *Builder) Nodes() Nodes { return b.graph.Nodes }

// Adopt adds nodes that were made elsewhere, and that read only each other and the builder's.
func (b *Builder) Adopt(nodes Nodes) { b.graph.Nodes = append(b.graph.Nodes, nodes...) }

// Err is the first fault so far.
func (b *Builder) Err() error { return b.err }

// Again adds an op that some node has, on other inputs and with rows of that shape.
func (b *Builder) Again(op Op, shape Shape, inputs ...*Node) *Node {
	return b.add(op, shape, inputs...)
}

// LongForm returns what build does, and sets all that it adds aside.
func (b *Builder) LongForm(build func() *Node) *Node {
	before := len(b.graph.Nodes)
	long := build()
	for _, n := range b.graph.Nodes[before:] {
		n.Aside = true
	}
	return long
}

// Copy adds a node again, and all between it and an input, with no names, as they follow from another input.
func (b *Builder) Copy(n, input, replacement *Node) *Node {
	copies := map[*Node]*Node{input: replacement}
	var copyOf func(old *Node) *Node
	copyOf = func(old *Node) *Node {
		if copies[old] == nil {
			inputs := make([]*Node, len(old.Inputs))
			for i, input := range old.Inputs {
				inputs[i] = copyOf(input)
			}
			copies[old] = b.add(old.Op, old.Shape, inputs...).For(old.Role)
			copies[old].Rows = old.Rows
		}
		return copies[old]
	}
	return copyOf(n)
}

// Require records a fault unless ok.
func (b *Builder) Require(ok bool, format string, args ...any) {
	if !ok && b.err == nil {
		b.err = fmt.Errorf(format, args...)
	}
}

// requireShape accepts a nil weight.
func (b *Builder) requireShape(w *weights.Tensor, shape ...int) {
	if w != nil {
		b.Require(slices.Equal(w.Shape, shape),
			"weight %s has shape %v, but the model's config needs %v", w.Name, w.Shape, shape)
	}
}

func (b *Builder) requireAlike(x, y *Node) {
	b.Require(x.Rows == y.Rows && x.Zoom == y.Zoom && x.Width(1) == y.Width(1),
		"%s has rows of %v, but %s has rows of %v", x, x.Shape, y, y.Shape)
}
