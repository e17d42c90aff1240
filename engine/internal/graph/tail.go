package graph

import (
	"slices"
	"strconv"
)

// Extend returns the graph with more nodes after its own, and with outputs as its only ones.
func (g *Graph) Extend(build func(b *Builder) (outputs []*Node)) (*Graph, error) {
	b := NewBuilder(g.Rows)
	b.graph.Nodes, b.graph.Causal = slices.Clone(g.Nodes), g.Causal
	for _, n := range build(b) {
		b.Output(n)
	}
	return b.Graph()
}

// Numbered returns the graph with a name for every tensor: one that has none is called by its place, as in "#12".
// Kernel paths still know it as before.
func (g *Graph) Numbered() *Graph {
	place := 0
	return g.Rewrite(func(_, n *Node) *Node {
		if place++; n.Name == "" {
			n.Name = numberSign + strconv.Itoa(place)
		}
		return n
	})
}

const numberSign = "#"

// Tail is the part of a graph that has to run again when one tensor changes.
type Tail struct {
	*Graph
	// Frontier names the tensors of the unchanged run that it reads. Each is a table of that name, of which
	// the input TailRow names a row for each token.
	Frontier []string
}

// TailRow is the input by which a Tail takes the rows of its tables.
const TailRow = "tail row"

// Tail returns what follows from a tensor of a numbered graph that has no optional inputs.
// The frontier holds no cache and nothing of a long form: those are computed again.
func (g *Graph) Tail(name string) Tail {
	site := g.Node(name)
	follows := map[*Node]bool{}
	reached := func(n *Node) bool { return n == site || follows[n] }
	for _, n := range g.Nodes {
		follows[n] = Nodes(n.Inputs).Has(reached) || reached(n.Long)
	}
	runs := func(n *Node) bool {
		return follows[n] || Is[Append](n) || n.Aside || n.Rows != g.Rows || Is[Input](n)
	}
	needed := map[*Node]bool{}
	for _, n := range slices.Backward(g.Nodes) {
		needed[n] = needed[n] || slices.Contains(g.Outputs, n.Name)
		if needed[n] && runs(n) {
			needed[n.Long] = true
			for _, input := range n.Inputs {
				needed[input] = true
			}
		}
	}

	var tail Tail
	b := NewBuilder(g.Rows)
	row := b.InputOf(g.Rows, TailRow, 1)
	tail.Graph = g.Rewrite(func(old, n *Node) *Node {
		switch {
		case !needed[old]:
			return nil
		case runs(old):
			return n
		}
		tail.Frontier = append(tail.Frontier, n.Name)
		n.Op, n.Inputs, n.Long = Take{}, []*Node{b.InputOf(Table, n.Name, n.Shape...), row}, nil
		return n.For(n.Op.Kind())
	})
	return tail
}
