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

	// Custom says that the path has a kernel of the user's, and OneSequence names, by phase, one that takes no batches.
	Custom      bool
	OneSequence [2]string

	own *session // if set, every run has this one
}

// Change is an intervention: it has a Vector, a Splice or an Edit.
type Change struct {
	graph.Change
	// Edit changes rows in place. Their positions are consecutive.
	Edit func(phase graph.Phase, rows Rows, listener Listener) error

	// The rest is for a Splice that does not treat all rows alike. Supply gives its inputs.
	Supply func(*Inputs)
	// Prompts is the number for which it has data of their own, or zero.
	Prompts int
	// Fits refuses a prompt of that length, after which so many more tokens may run.
	Fits func(prompt, length, later int) error
	// FitsCount refuses a call with that many prompts.
	FitsCount func(prompts int) error
	// OnlyDecode says that it leaves every prompt as it is, and OnlyPrefill every decoded token.
	OnlyDecode, OnlyPrefill bool
}

// Plan lends the plan for a request, with the model's changes. Give it back with Pool.Return.
func (m *Model) Plan(ctx context.Context, request graph.Request) (*Plan, error) {
	if slices.ContainsFunc(m.Graph.Outputs, func(name string) bool { return slices.Contains(request.Keep, name) }) {
		request.Stateless = false // an output needs every layer, so one plan serves both
	}
	key := m.Part + " " + requestKey(request) + m.changesKey()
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

func requestKey(request graph.Request) string {
	var extension string
	if request.Extension != nil {
		extension, request.Extension = request.Extension.Key, nil
	}
	return fmt.Sprint(request, extension)
}

// changesKey leaves out what an edit does, so that patches at the same names share a plan. A vector's name is its identity.
func (m *Model) changesKey() string {
	var key strings.Builder
	for _, change := range m.Changes {
		key.WriteString("|" + change.Name)
		if change.Vector != nil {
			key.WriteString("+" + change.Vector.Name)
		}
		if change.Splice != nil {
			key.WriteString("=" + change.Splice.Key)
		}
	}
	return key.String()
}

// Edits reports whether any change is made by the host.
func (m *Model) Edits() bool {
	return slices.ContainsFunc(m.Changes, func(c Change) bool { return c.Edit != nil })
}

// Varies reports whether a change may treat the same tokens differently in another run, so that no cache can be reused.
func (m *Model) Varies() bool {
	return slices.ContainsFunc(m.Changes, func(c Change) bool { return c.Edit != nil || c.Supply != nil })
}

// KeepsToAPhase reports whether a change acts in one phase alone, so that a prompt's tokens cannot be decoded instead.
func (m *Model) KeepsToAPhase() bool {
	return slices.ContainsFunc(m.Changes, func(c Change) bool { return c.OnlyDecode || c.OnlyPrefill })
}

// On returns the model on a graph that was made from its own, in a way that part identifies. It has the changes at the
// tensors that remain, but for those that are given with their changes made.
func (m *Model) On(part string, g *graph.Graph, given ...string) *Model {
	derived := *m
	derived.Part, derived.Graph = m.Part+"/"+part, g
	derived.Changes = slices.DeleteFunc(slices.Clone(m.Changes), func(c Change) bool {
		return slices.Contains(given, c.Name) || g.Node(c.Name) == nil
	})
	return &derived
}

// From returns the part of the model that follows from one tensor, which is its input, with the changes after that.
func (m *Model) From(name string) *Model { return m.On("from "+name, m.Graph.From(name), name) }
