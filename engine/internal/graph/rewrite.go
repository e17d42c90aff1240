package graph

import (
	"cmp"
	"slices"
)

// Rewrite makes a graph from a graph. visit is shown each node in turn, with a copy whose inputs are already those
// of the new graph, or nil where they were dropped. It returns what stands for the node: the copy, changed or not,
// any other node, which may be new and read new ones, or nil. What reads a dropped node is dropped too.
func (g *Graph) Rewrite(visit func(old, n *Node) *Node) *Graph {
	var nodes Nodes
	replacements := make(map[*Node]*Node, len(g.Nodes))
	listed := make(map[*Node]bool, len(g.Nodes))
	var list func(n *Node) bool
	list = func(n *Node) bool {
		if n == nil || listed[n] {
			return n != nil
		}
		for _, input := range n.Inputs {
			if !list(input) {
				return false
			}
		}
		listed[n] = true
		nodes = append(nodes, n)
		return true
	}
	for _, old := range g.Nodes {
		n := *old
		n.Long = replacements[old.Long]
		n.Inputs = make([]*Node, len(old.Inputs))
		for i, input := range old.Inputs {
			n.Inputs[i] = replacements[input]
		}
		if replacement := visit(old, &n); list(replacement) {
			replacements[old] = replacement
		}
	}
	return New(nodes, g.Rows, g.Causal, g.Outputs)
}

// Insert returns the graph with more nodes after one. insert is given that node's copy, which it may change,
// and the last node that it returns stands for it.
func (g *Graph) Insert(at *Node, insert func(n *Node) Nodes) *Graph {
	var nodes Nodes
	g.Rewrite(func(old, n *Node) *Node {
		if nodes = append(nodes, n); old == at {
			nodes = append(nodes, insert(n)...)
		}
		return nodes[len(nodes)-1]
	})
	return New(nodes, g.Rows, g.Causal, g.Outputs)
}

// Given returns the graph as it is when, of its optional inputs, only those named are supplied.
func (g *Graph) Given(inputs ...string) *Graph {
	return g.Rewrite(func(_, n *Node) *Node {
		switch op := n.Op.(type) {
		case Input:
			if op.Optional && !slices.Contains(inputs, op.Name) {
				return nil
			}
		case Either:
			chosen := cmp.Or(n.Inputs...)
			if chosen != nil && chosen.Name == "" {
				chosen.Name = n.Name // so that a kernel can be put at the name
				return chosen
			}
			n.Op, n.Inputs = Alias{}, []*Node{chosen}
		}
		return n
	})
}

// From returns the part of the graph that follows from one tensor alone. That tensor is its input, in rows of Examples.
func (g *Graph) From(name string) *Graph {
	tail := g.Rewrite(func(_, n *Node) *Node {
		if n.Rows == g.Rows {
			n.Rows = Examples
		}
		switch {
		case n.Name == name:
			n.Op, n.Inputs, n.Long = Input{Name: name}, nil, nil
			return n.For(n.Op.Kind())
		case len(n.Inputs) == 0 && !Is[Constant](n):
			return nil
		}
		return n
	})
	tail.Rows, tail.Causal = Examples, false
	return tail
}
