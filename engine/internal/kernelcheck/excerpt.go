package kernelcheck

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// size is the least length that an excerpt gives its last axes: that of a head, and that of any other row.
type size struct {
	head, row int
	inputs    int // if not zero, the length of every row but the result's
}

// own leaves the model's sizes and weights as they are.
var own = size{}

// awkward sizes are below a vector load, no multiple of one, and just past the usual workgroups and tiles.
var awkward = []size{{head: 6, row: 5}, {head: 22, row: 37}, {head: 72, row: 1031}}

// aligned sizes are for a kernel that allows none of those. They still end within a tile, in one way or the other:
// the first, or one past the usual workgroups.
var aligned = []size{
	{head: 24, row: 37, inputs: 256}, {head: 48, row: 40, inputs: 264},
	{head: 64, row: 1031, inputs: 288}, {head: 72, row: 1032, inputs: 768},
}

// pattern matches a tensor's name in every copy of an excerpt.
func pattern(name string) string { return "copy.*." + name }

// firstCopy starts the names in an excerpt's first copy.
const firstCopy = "copy.0."

// excerpt is copies of a step's nodes, each with inputs and weights of its own.
type excerpt struct {
	*graph.Graph
	appends []*graph.Node   // that no node of the step reads, so that their caches are results too
	step    map[string]bool // the names of the copies of the step's own nodes
	copyOf  map[string]int  // which copy each of those is in

	size    size
	copies  int
	halves  halves
	lengths []int // the distinct last axes, which stay distinct
	prefix  string
	count   int // of the nodes so far
}

func (t trial) cut(size size, copies int) *excerpt {
	e := &excerpt{size: size, copies: copies, halves: t.halves, step: map[string]bool{}, copyOf: map[string]int{}}
	// The host supplies what the step reads, unless it cannot: a cache, or rows that grow with one.
	computed := func(n *graph.Node) bool { return graph.Is[graph.Append](n) || n.ByKey() || slices.Contains(t.nodes, n) }
	source := &graph.Graph{}
	var gather func(n *graph.Node)
	gather = func(n *graph.Node) {
		if slices.Contains(source.Nodes, n) {
			return
		}
		if !slices.Contains(e.lengths, n.Last()) {
			e.lengths = append(e.lengths, n.Last())
		}
		for i := 0; computed(n) && i < len(n.Inputs); i++ {
			gather(n.Inputs[i])
		}
		source.Nodes = append(source.Nodes, n)
	}
	for _, n := range t.nodes {
		gather(n)
	}

	var nodes graph.Nodes
	var outputs []string
	for i := range copies {
		e.prefix = fmt.Sprintf("copy.%d.", i)
		nodes = append(nodes, source.Rewrite(func(old, n *graph.Node) *graph.Node {
			e.adapt(n, computed(old))
			if !slices.Contains(t.nodes, old) {
				return n
			}
			e.step[n.Name], e.copyOf[n.Name] = true, i
			switch {
			case t.nodes.Read(old):
			case graph.Is[graph.Append](n):
				e.appends = append(e.appends, n)
			default:
				outputs = append(outputs, n.Name)
			}
			return n
		}).Nodes...)
	}
	e.Graph = graph.New(nodes, graph.Tokens, t.causal, outputs)
	return e
}

// asReference gives the excerpt that a kernel is held to. If the kernel rounds its factors to f16, so does that.
func (e *excerpt) asReference(rounds bool) *excerpt {
	if !rounds {
		return e
	}
	alike := *e
	alike.Graph = e.Rounded(func(n *graph.Node) bool { return e.step[n.Name] || graph.Is[graph.Append](n) })
	return &alike
}

// adapt makes a node's copy a part of the excerpt, as an input unless it is computed there.
func (e *excerpt) adapt(n *graph.Node, computed bool) {
	n.Rows, n.Sparse, n.Shape = graph.Tokens, false, e.resize(n.Shape)
	if computed && graph.Is[graph.Pick](n) {
		n.Rows = graph.Picked
	}
	if n.Name == "" || !computed {
		n.Name = fmt.Sprint(e.count)
	}
	n.Name = e.prefix + n.Name
	if computed {
		n.Op = e.op(n.Op, n)
	} else {
		n.Op, n.Inputs = graph.Input{Name: n.Name}, nil
		n.For(n.Op.Kind())
	}
	e.count++
}

func (e *excerpt) resize(shape graph.Shape) graph.Shape {
	if e.size == own {
		return shape
	}
	if e.size.inputs > 0 {
		length := e.size.row
		switch {
		case len(shape) > 1:
			length = e.size.head
		case shape.Last() != e.lengths[0]:
			length = e.size.inputs
		}
		return append(slices.Clone(shape[:len(shape)-1]), length)
	}
	least := e.size.row
	if len(shape) > 1 {
		least = e.size.head
	}
	return append(slices.Clone(shape[:len(shape)-1]), least+2*slices.Index(e.lengths, shape.Last()))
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
		op.Dynamic = nil // a kernel does the same work at any frequencies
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

// weight returns a copy of w, or at another size random values of that shape, in w's format.
func (e *excerpt) weight(w *weights.Tensor, shape ...int) *weights.Tensor {
	switch {
	case w == nil:
		return nil
	case e.size == own:
		return e.halves.matrix(w.Renamed(e.prefix + w.Name))
	}
	scale := 1.0
	if len(shape) > 1 {
		scale = 1 / math.Sqrt(float64(shape[1]))
	}
	random := rand.New(rand.NewPCG(uint64(e.count), uint64(graph.Shape(shape).Width(0))))
	return e.halves.matrix(weights.Random(w.Name, random, w.Type, scale, shape...))
}
