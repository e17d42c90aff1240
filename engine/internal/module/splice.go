package module

import (
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// onSeenKeys is On for a tensor with an axis of keys, which in a batch also has those of other prompts. A key that
// a row does not see counts in no sum, maximum or softmax, and keeps its value. The module is shown a one in its place.
func (built *Built) onSeenKeys(x *graph.Node) (graph.Nodes, *graph.Node) {
	b := graph.NewBuilder(x.Rows)
	b.Layer(x.Layer)
	output := b.LongForm(func() *graph.Node {
		seen := b.Seen(x.Scores())
		only := func(n, otherwise *graph.Node) *graph.Node { return b.Map(graph.Where, seen, n, otherwise) }
		nodes, result := built.On(only(x, b.Number(1)))
		for _, n := range nodes {
			reduce, reduces := n.Op.(graph.Reduce)
			if (reduces || graph.Is[graph.Softmax](n)) && n.Inputs[0].ByKey() {
				neutral := float32(-math.MaxFloat32)
				if reduces && !reduce.Largest {
					neutral = 0
				}
				n.Inputs[0] = only(n.Inputs[0], b.Number(neutral))
			}
			b.Adopt(graph.Nodes{n})
		}
		return only(result, x)
	})
	return b.Nodes(), output
}

// InputAt names a tensor as it is before the first module that is spliced in at it.
func InputAt(name string) string { return name + ".input" }

// Splice returns a graph in which the module's output has a tensor's name and its readers. The tensor itself becomes
// NAME.input, and with it any of the changes that were at it. The module's own tensors are NAME.features and the like;
// those of a second module at one name start NAME.2.
func (m *Module) Splice(g *graph.Graph, changes []runner.Change, name string) (*graph.Graph, []runner.Change, error) {
	prefix := name + "."
	for count := 2; g.Node(prefix+"input") != nil; count++ {
		prefix = fmt.Sprint(name, ".", count, ".")
	}
	at := g.Node(name)
	built, err := m.Build(g.Rows, g.Causal, at, prefix)
	if err != nil {
		return nil, nil, err
	}
	if !slices.Equal(built.Output.Shape, at.Shape) {
		return nil, nil, fmt.Errorf("the module returns rows of %v for rows of %v", built.Output.Shape, at.Shape)
	}
	if slices.ContainsFunc(built.Nodes, func(n *graph.Node) bool { return n.Name == prefix+"input" }) {
		return nil, nil, fmt.Errorf("%sinput is the name of the module's input: choose another", prefix)
	}
	spliced := g.Insert(at, func(x *graph.Node) graph.Nodes {
		x.Name = prefix + "input"
		on := built.On
		if x.ByKey() {
			on = built.onSeenKeys
		}
		nodes, output := on(x)
		return append(nodes, &graph.Node{
			Op: graph.Alias{}, Inputs: []*graph.Node{output}, Rows: at.Rows, Shape: at.Shape,
			Name: name, Role: graph.Alias{}.Kind(), Layer: at.Layer, Aside: at.Aside,
		})
	})

	changes = slices.Clone(changes)
	for i := range changes {
		if changes[i].Name == name {
			changes[i].Name = prefix + "input"
		}
	}
	own := runner.Change{Change: graph.Change{Name: name, Splice: &graph.Splice{Key: fmt.Sprint("module ", m.ID)}}}
	own.Splice.Build = func(b *graph.Builder, x *graph.Node, _ graph.Phase) *graph.Node {
		if at.Aside { // a long form counts only once it is changed
			return b.Copied(x)
		}
		return x
	}
	if built.Positions != nil {
		own.Supply, own.Fits = built.Supply, built.Fits
	}
	return spliced, append(changes, own), nil
}
