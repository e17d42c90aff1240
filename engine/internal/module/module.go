// Package module builds a user's module, which package nn knows how to run, into graphs.
package module

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Call is one run of a module's function.
type Call struct {
	*graph.Builder
	Input   *graph.Node
	Prefix  string // of the names that it gives
	Weights map[string]*weights.Tensor

	Used      map[string]bool // of the weights
	Positions []int           // those that it tests for, each with a PositionInput
}

// ForEachRow gives a value that follows from weights alone a row for each of the input's.
func (c *Call) ForEachRow(n *graph.Node) *graph.Node {
	if n.Rows != graph.Single {
		return n
	}
	return c.Stretch(n, c.Slice(c.Reshape(c.Input, c.Input.Width(0)), 0, 1))
}

// Run is set by package nn, which exports nothing of graphs. It calls an nn.Module, and returns any fault of that.
var Run func(function any, c *Call) (*graph.Node, error)

// InputName is that of the input for which a module's graph is built.
const InputName = "module: input"

// PositionInput names the input that is one at a position, and zero elsewhere.
func PositionInput(position int) string { return fmt.Sprint("module: position ", position) }

// Module is a function with its weights. The function is called once for each place, however often the module is used.
type Module struct {
	ID      int64
	Weights map[string]*weights.Tensor

	function any
	built    sync.Map // by place → *Built
}

var serial atomic.Int64

// New returns a module of an nn.Module, which is not nil.
func New(function any, given map[string]*tensor.Tensor) (*Module, error) {
	m := &Module{ID: serial.Add(1), function: function, Weights: map[string]*weights.Tensor{}}
	for name, x := range given {
		if x == nil || x.Len() == 0 {
			return nil, fmt.Errorf("the weight %s is nil or empty", name)
		}
		m.Weights[name] = weights.FromFloats(name, x.Floats(), graph.Shape(x.Shape()).Padded(1)...)
	}
	return m, nil
}

// Built is a module's graph for one place. It starts with the input, and has no name for that.
type Built struct {
	Nodes     graph.Nodes
	Output    *graph.Node
	Positions []int
}

// Build returns the graph for an input like x, in a graph of such rows.
func (m *Module) Build(rows graph.Axis, causal bool, x *graph.Node, prefix string) (*Built, error) {
	key := fmt.Sprint(rows, causal, x.Rows, x.Shape, x.Layer, prefix)
	if built, ok := m.built.Load(key); ok {
		return built.(*Built), nil
	}
	if x.Rows == graph.Pixels || x.Sparse {
		return nil, errors.New("a module takes no picture's tensors")
	}
	b := graph.NewBuilder(rows)
	b.Layer(x.Layer)
	if !causal {
		b.Bidirectional()
	}
	input := b.InputOf(x.Rows, InputName, x.Shape...)
	c := &Call{Builder: b, Input: input, Prefix: prefix, Weights: m.Weights, Used: map[string]bool{}}
	output, err := Run(m.function, c)
	if err != nil {
		return nil, err
	}
	output = c.ForEachRow(output)
	if _, err := b.Graph(); err != nil {
		return nil, err
	}
	unused := slices.DeleteFunc(slices.Sorted(maps.Keys(m.Weights)), func(name string) bool { return c.Used[name] })
	if len(unused) > 0 {
		return nil, fmt.Errorf("the module never reads the weights %s: leave them out", strings.Join(unused, ", "))
	}
	built, _ := m.built.LoadOrStore(key, &Built{Nodes: b.Nodes(), Output: output, Positions: c.Positions})
	return built.(*Built), nil
}

// On returns copies of the nodes that read x as their input, and the output's.
func (b *Built) On(x *graph.Node) (nodes graph.Nodes, output *graph.Node) {
	copies := map[*graph.Node]*graph.Node{b.Nodes[0]: x}
	for _, old := range b.Nodes[1:] {
		n := *old
		n.Long, n.Aside, n.Inputs = copies[old.Long], old.Aside || x.Aside, nil
		for _, input := range old.Inputs {
			n.Inputs = append(n.Inputs, copies[input])
		}
		copies[old], nodes = &n, append(nodes, &n)
	}
	return nodes, copies[b.Output]
}

// Supply gives the inputs of its positions. A negative one counts back from the prompt's end.
func (b *Built) Supply(in *runner.Inputs) {
	for _, position := range b.Positions {
		in.Each(PositionInput(position), func(at runner.Place, row []float32) {
			if at.Position == position || at.Position == position+at.Length && position < 0 {
				row[0] = 1
			}
		})
	}
}

// Fits refuses a prompt that lacks one of its positions.
func (b *Built) Fits(_, length, later int) error {
	for _, position := range b.Positions {
		reach := length
		if position >= 0 {
			reach += later
		}
		if _, err := names.Resolve("position", []int{position}, reach); err != nil {
			return err
		}
	}
	return nil
}
