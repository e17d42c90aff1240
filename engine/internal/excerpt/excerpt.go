// Package excerpt cuts one step out of a model, as a graph of its own, to check and time the kernel that runs it.
package excerpt

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Size is the least length that an excerpt gives its last axes: that of a head, and that of any other row.
type Size struct{ head, row int }

// Own leaves the model's sizes and weights as they are.
var Own = Size{}

// awkward sizes are below a vector load, no multiple of one, and just past the usual workgroups and tiles.
var awkward = []Size{{6, 5}, {22, 37}, {72, 1031}}

// Pattern matches a tensor's name in every copy of an excerpt.
func Pattern(name string) string { return "copy.*." + name }

// excerpt is copies of some nodes, each with inputs and weights of its own.
type excerpt struct {
	graph.Graph
	inputs  []*graph.Node
	outputs []string
	appends []*graph.Node   // that no node of the step reads, so that their caches are results too
	own     map[string]bool // the copies of the nodes that were asked for

	nodes   []*graph.Node
	size    Size
	copies  int
	lengths []int // the distinct last axes met so far, which stay distinct
	prefix  string
	clones  map[*graph.Node]*graph.Node
}

func cut(nodes []*graph.Node, size Size, copies int) *excerpt {
	e := &excerpt{nodes: nodes, size: size, copies: copies, own: map[string]bool{}}
	for i := range copies {
		e.prefix, e.clones = fmt.Sprintf("copy.%d.", i), map[*graph.Node]*graph.Node{}
		for _, n := range nodes {
			clone := e.clone(n)
			e.own[clone.Name] = true
			switch _, appends := n.Op.(graph.Append); {
			case slices.ContainsFunc(nodes, func(reader *graph.Node) bool { return slices.Contains(reader.Inputs, n) }):
			case appends:
				e.appends = append(e.appends, clone)
			default:
				e.outputs = append(e.outputs, clone.Name)
			}
		}
	}
	return e
}

// clone copies a node. One outside the excerpt becomes an input, unless the host cannot supply it: a cache, or rows that grow with one.
func (e *excerpt) clone(n *graph.Node) *graph.Node {
	if e.clones[n] != nil {
		return e.clones[n]
	}
	c := &graph.Node{Op: graph.Input{}, Shape: e.resize(n.Shape), Role: graph.Input{}.Kind(), Layer: n.Layer}
	if _, cache := n.Op.(graph.Append); cache || n.ByKey() || slices.Contains(e.nodes, n) {
		for _, input := range n.Inputs {
			c.Inputs = append(c.Inputs, e.clone(input))
		}
		c.Name, c.Role = e.prefix+n.Name, n.Role
		c.Op = e.op(n.Op, c)
	} else {
		e.inputs = append(e.inputs, c)
	}
	if c.Name == "" || n.Name == "" {
		c.Name = fmt.Sprint(e.prefix, len(e.Nodes))
	}
	if graph.Is[graph.Input](c) {
		c.Op = graph.Input{Name: c.Name}
	}
	e.clones[n], e.Nodes = c, append(e.Nodes, c)
	return c
}

func (e *excerpt) node(name string) *graph.Node {
	return e.Nodes[slices.IndexFunc(e.Nodes, func(n *graph.Node) bool { return n.Name == name })]
}

func (e *excerpt) resize(shape []int) []int {
	shape, last := slices.Clone(shape), len(shape)-1
	if e.size == Own {
		return shape
	}
	if !slices.Contains(e.lengths, shape[last]) {
		e.lengths = append(e.lengths, shape[last])
	}
	if shape[last] = 2 * slices.Index(e.lengths, shape[last]); last > 0 {
		shape[last] += e.size.head
	} else {
		shape[last] += e.size.row
	}
	return shape
}

// resizable reports whether op knows how to give a node other sizes.
func resizable(n *graph.Node) bool {
	switch n.Op.(type) {
	case graph.Linear, graph.Norm, graph.RoPE, graph.Append, graph.Attention:
		return true
	case graph.Activate, graph.Add:
		return !slices.ContainsFunc(n.Inputs, func(input *graph.Node) bool { return !slices.Equal(input.Shape, n.Shape) })
	}
	return false
}

// op returns an op for the copy c, with state of its own, and weights that a device does not share with another copy's.
func (e *excerpt) op(op graph.Op, c *graph.Node) graph.Op {
	switch op := op.(type) {
	case graph.Linear:
		return graph.Linear{Weight: e.weight(op.Weight, c.Width(0), c.Inputs[0].Width(0)), Bias: e.weight(op.Bias, c.Width(0))}
	case graph.Norm:
		op.Weight, op.Bias = e.weight(op.Weight, c.Last()), e.weight(op.Bias, c.Last())
		return op
	case graph.RoPE:
		pairs := min(len(op.Frequencies), c.Last()/2)
		op.Frequencies, op.Axes = op.Frequencies[:pairs], op.Axes[:min(pairs, len(op.Axes))] // nil stays nil
		return op
	case graph.Append:
		return graph.Append{Cache: &graph.Cache{Name: e.prefix + op.Cache.Name, Shape: c.Shape, Window: op.Cache.Window}}
	case graph.Lookup:
		op.Table = e.weight(op.Table)
		return op
	case graph.HeadLinear:
		return graph.HeadLinear{Weight: e.weight(op.Weight)}
	case graph.ExpertLinear:
		return graph.ExpertLinear{Weight: e.weight(op.Weight)}
	case graph.Convolve:
		op.State = &graph.State{Name: e.prefix + op.State.Name, Shape: op.State.Shape}
		return op
	case graph.DeltaRule:
		op.State = &graph.State{Name: e.prefix + op.State.Name, Shape: op.State.Shape}
		return op
	}
	return op
}

// weight returns a copy of w, or at another size random values of that shape, in w's format if that can be written.
func (e *excerpt) weight(w *weights.Tensor, shape ...int) *weights.Tensor {
	switch {
	case w == nil:
		return nil
	case e.size == Own:
		return w.Renamed(e.prefix + w.Name)
	}
	format, scale := w.Type, 1.0
	if !format.Encodable() {
		format = weights.Q8_0
	}
	if len(shape) > 1 {
		scale = 1 / math.Sqrt(float64(shape[1]))
	}
	return weights.FromFloats(w.Name, noise(len(e.Nodes), graph.Shape(shape).Width(0), scale), shape...).As(format)
}

func noise(seed, count int, scale float64) []float32 {
	random, values := rand.New(rand.NewPCG(uint64(seed), uint64(count))), make([]float32, count)
	for i := range values {
		values[i] = float32(random.NormFloat64() * scale)
	}
	return values
}
