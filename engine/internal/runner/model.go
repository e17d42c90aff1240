package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Logits is the name of a language model's last tensor.
const Logits = "logits"

// Model is all that decides what a variant computes, and how.
type Model struct {
	Pool *Pool
	// Group identifies the weights, the graph and the path: models of a pool with the same Group share plans.
	Group string
	// Part tells apart the graphs of one group, where there are several.
	Part    string
	Graph   *graph.Graph
	Device  backend.Device
	Changes []Change
	Causal  bool
	Layout  *Layout // nil for a prompt of token ids alone
}

// Change is an intervention: it has a Vector or an Edit.
type Change struct {
	graph.Change
	// Edit changes rows in place. Their slots are consecutive.
	Edit func(phase graph.Phase, rows Rows) error
}

// Rows is a part of one tensor.
type Rows struct {
	Name  string
	Node  *graph.Node
	Slots []int
	Keys  int // the size of a graph.Keys axis
	Data  []float32
}

// Row returns the values of Slots[i].
func (r Rows) Row(i int) []float32 {
	width := r.Node.Width(r.Keys)
	return r.Data[i*width : (i+1)*width : (i+1)*width]
}

// Plan lends the plan that keeps those names. Give it back with Pool.Return.
func (m *Model) Plan(ctx context.Context, phase graph.Phase, keep []string, stateless bool) (*Plan, error) {
	stateless = stateless && !slices.Contains(keep, Logits) // logits need every layer, so one plan serves both
	g, part := m.graphFor(phase)
	key := fmt.Sprint(part, " ", phase, " ", stateless, " ", strings.Join(keep, " "), m.changesKey())
	plan, compiled := m.Pool.borrow(m.Group, key)
	if plan != nil {
		return plan, nil
	}
	request := graph.Request{Phase: phase, Keep: keep, Stateless: stateless}
	for _, change := range m.Changes {
		request.Changes = append(request.Changes, change.Change)
	}
	program, err := g.Specialise(request)
	if err != nil {
		return nil, err
	}
	if !compiled {
		Collect()
	}
	return m.Pool.compile(ctx, m.Group, key, program, m.Device)
}

// changesKey leaves out what an edit does, so that patches at the same names share a plan. A vector's name is its identity.
func (m *Model) changesKey() string {
	var key strings.Builder
	for _, change := range m.Changes {
		key.WriteString("|" + change.Name)
		if change.Vector != nil {
			key.WriteString("+" + change.Vector.Name)
		}
	}
	return key.String()
}

func (m *Model) edits() bool {
	return slices.ContainsFunc(m.Changes, func(c Change) bool { return c.Edit != nil })
}

func (m *Model) has(is func(*graph.Node) bool) bool { return slices.ContainsFunc(m.Graph.Nodes, is) }

// Tail returns the part of the model from one tensor to the logits, without its changes. That tensor is its input.
func (m *Model) Tail(name string) (*Model, error) {
	return &Model{Pool: m.Pool, Group: m.Group, Part: name, Graph: m.Graph.From(name), Device: m.Device, Causal: true}, nil
}
