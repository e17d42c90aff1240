package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Model is all that decides what a variant computes, and how.
type Model struct {
	Pool *Pool
	// Device is the pool's, on the variant's kernel path if it has one.
	Device backend.Device
	// Group identifies the weights, the graph and the path: models of a pool with the same Group share plans.
	Group string
	// Part tells apart the graphs of one group, where there are several.
	Part    string
	Graph   *graph.Graph
	Changes []Change
}

// Change is an intervention: it has a Vector or an Edit.
type Change struct {
	graph.Change
	// Edit changes rows in place. Their positions are consecutive.
	Edit func(phase graph.Phase, rows Rows, listener Listener) error
}

// Plan lends the plan for a request, with the model's changes. Give it back with Pool.Return.
func (m *Model) Plan(ctx context.Context, request graph.Request) (*Plan, error) {
	if slices.ContainsFunc(m.Graph.Outputs, func(name string) bool { return slices.Contains(request.Keep, name) }) {
		request.Stateless = false // an output needs every layer, so one plan serves both
	}
	key := fmt.Sprint(m.Part, " ", request, m.changesKey())
	plan, compiled := m.Pool.borrow(m.Group, key)
	if plan != nil {
		return plan, nil
	}
	for _, change := range m.Changes {
		request.Changes = append(request.Changes, change.Change)
	}
	program, err := m.Graph.Specialise(request)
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

// Edits reports whether any change is made by the host.
func (m *Model) Edits() bool {
	return slices.ContainsFunc(m.Changes, func(c Change) bool { return c.Edit != nil })
}

// From returns the part of the model that follows from one tensor, which is its input, with the changes after that.
func (m *Model) From(name string) *Model {
	tail := &Model{Pool: m.Pool, Device: m.Device, Group: m.Group, Part: name, Graph: m.Graph.From(name)}
	tail.Changes = slices.DeleteFunc(slices.Clone(m.Changes), func(c Change) bool {
		return c.Name == name || tail.Graph.Node(c.Name) == nil
	})
	return tail
}
