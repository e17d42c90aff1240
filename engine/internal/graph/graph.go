// Package graph describes a model as a list of named tensors, each computed by one op.
// It knows no device and no model: architectures build graphs, and backends run them.
//
// Every tensor is a run of rows. How many rows there are is a run-time value; the shape of one row is fixed.
package graph

import (
	"slices"
	"strings"
)

// Graph is a whole model, and declares all that its users need to know of it. It is never changed once built.
type Graph struct {
	Nodes
	// Rows is what the graph runs on. Each row belongs to one sequence, and sees no row of another.
	Rows Axis
	// Causal says that a row sees only those before it, so a sequence can run in several batches, and be continued.
	Causal bool
	// Outputs names the tensors that the model is there to compute. A plain run gives the first.
	Outputs []string
	// Unstretched, if not zero, is the length past which a sequence needs a Request with a Stretch.
	Unstretched int
	// Switches is that of the rotations which have one.
	Switches bool

	named map[string]*Node
}

// New returns the graph of some nodes, with those of the outputs that are among them.
func New(nodes Nodes, rows Axis, causal bool, outputs []string) *Graph {
	g := &Graph{Nodes: nodes, Rows: rows, Causal: causal, named: map[string]*Node{}}
	for _, n := range nodes {
		if n.Name != "" {
			g.named[n.Name] = n
		}
		if op, ok := n.Op.(RoPE); ok && op.Dynamic != nil {
			g.Unstretched, g.Switches = op.Dynamic.Trained, op.Dynamic.Switches
		}
	}
	g.Outputs = slices.DeleteFunc(slices.Clone(outputs), func(name string) bool { return g.named[name] == nil })
	return g
}

// Stretches reports whether a sequence of that length changes the graph's rotations.
func (g *Graph) Stretches(length int) bool { return g.Unstretched > 0 && length > g.Unstretched }

// Stretch is that of the Request for a sequence of some length.
func (g *Graph) Stretch(length int) int {
	switch {
	case !g.Stretches(length):
		return 0
	case g.Switches:
		return g.Unstretched + 1
	}
	return length
}

// Node returns the tensor of that name, or nil.
func (g *Graph) Node(name string) *Node { return g.named[name] }

// Inputs lists the nodes whose rows the host supplies. Token ids and positions come with the rows themselves.
func (g *Graph) Inputs() Nodes {
	return slices.DeleteFunc(slices.Clone(g.Nodes), func(n *Node) bool { return !Is[Input](n) })
}

// Matches reports whether a name fits a pattern, in which * matches any run of characters and spaces separate alternatives.
func Matches(pattern, name string) bool {
	return slices.ContainsFunc(strings.Fields(pattern), func(one string) bool {
		parts := strings.Split(one, "*")
		rest, ok := strings.CutPrefix(name, parts[0])
		if !ok || len(parts) == 1 {
			return ok && rest == ""
		}
		for _, part := range parts[1 : len(parts)-1] {
			if _, rest, ok = strings.Cut(rest, part); !ok {
				return false
			}
		}
		return strings.HasSuffix(rest, parts[len(parts)-1])
	})
}
