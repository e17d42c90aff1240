// Package model keeps a loaded model and its variants: their files, what each computes, and how long its memory lives.
// It treats every kind of model alike, by what the description declares.
package model

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Model is a loaded model, or a variant of one. It never changes, and is safe for concurrent use.
type Model struct {
	Variant
	*Form
	Source string // as it was given to Load
	Device backend.Device
	Runner runner.Model

	base   *Form // without the modules that are spliced in
	family *family
	claim  *claim // keeps the plans of the model's weights and path
	free   func() // nil if the model holds nothing but what its parent does
	closed atomic.Bool
	tower  atomic.Pointer[Model] // nil until a picture is read
	twin   atomic.Pointer[Model] // nil until Having needs one
}

// Files returns the model's checkpoint. Its weights stay readable while the model is entered.
func (m *Model) Files() *checkpoint.Checkpoint { return m.files }

// Context is the most rows that a sequence may have.
func (m *Model) Context() int {
	const unbounded = math.MaxInt32
	if m.ContextLength > 0 || m.Graph.Rows != graph.Tokens {
		return cmp.Or(m.ContextLength, unbounded)
	}
	return m.Transformer.ContextLength
}

// Generates reports whether the model has a Decode phase.
func (m *Model) Generates() bool { return m.Graph.Node(arch.Logits) != nil }

// RequireLogits refuses a model that does not generate.
func (m *Model) RequireLogits() error {
	if !m.Generates() {
		return fmt.Errorf("%s has no output head, so it gives no logits or text: use Embed or Trace", m.Source)
	}
	return nil
}

// Phases lists the phases that the model has.
func (m *Model) Phases() []graph.Phase {
	if m.Generates() {
		return []graph.Phase{graph.Prefill, graph.Decode}
	}
	return []graph.Phase{graph.Prefill}
}

// Plain is the request of a run in a phase that wants the model's output alone.
func (m *Model) Plain(phase graph.Phase) graph.Request {
	return graph.Request{Phase: phase, Keep: m.Given().Outputs[:1]}
}

// WithPlan lends the plan for a request.
func (m *Model) WithPlan(ctx context.Context, request graph.Request, use func(backend.Plan)) error {
	if err := request.Phase.Check(); err != nil {
		return err
	}
	if !slices.Contains(m.Phases(), request.Phase) {
		return fmt.Errorf("%s generates nothing, so it has only PrefillPhase", m.Source)
	}
	if err := m.Enter(); err != nil {
		return err
	}
	defer m.Leave()
	plan, err := m.Runner.Plan(ctx, request)
	if err != nil {
		return err
	}
	defer m.Runner.Pool.Return(plan)
	use(plan.Plan)
	return nil
}

// Halves reports whether the model stores activations, and caches, as f16.
func (m *Model) Halves() (activations, caches bool) {
	if m.Device.Info().Backend != device.WebGPU {
		return false, false
	}
	path, err := m.PathOrDefault()
	if err != nil {
		return false, false
	}
	return path.Activations == weights.F16, path.Cache == weights.F16 && m.Graph.Caches() != nil
}

// match lists those of among that fit a pattern. Each of its alternatives passes over the scarce tensors if it fits
// any other: "*_out" means tensors with a row for each token, and "connector_*" the connector's.
func (m *Model) match(pattern string, among []string) ([]string, error) {
	matched, err := names.Match(pattern, among)
	scarce := func(name string) bool { return m.Graph.Node(name) != nil && m.Graph.Node(name).Scarce() }
	if err != nil || !slices.ContainsFunc(matched, scarce) {
		return matched, err
	}
	usual := slices.DeleteFunc(slices.Clone(matched), scarce)
	reaching := slices.DeleteFunc(strings.Fields(pattern), func(one string) bool {
		return slices.ContainsFunc(usual, func(name string) bool { return graph.Matches(one, name) })
	})
	return slices.DeleteFunc(matched, func(name string) bool {
		return scarce(name) && !graph.Matches(strings.Join(reaching, " "), name)
	}), nil
}

// Choose lists those of among, which are tensors or caches of g, that fit a pattern and, if they belong to a layer,
// are in one of layers; nil is all of them. g is the model's graph for some prompt. A star alone is every tensor.
func (m *Model) Choose(g *graph.Graph, pattern string, among []string, layers []int) ([]string, error) {
	pattern = strings.TrimSpace(pattern)
	matched, err := m.match(pattern, among)
	if pattern == "*" && err == nil {
		matched = slices.Clone(among)
	}
	if err != nil {
		_, here := names.Match(pattern, g.Names())
		if _, anywhere := names.Match(pattern, m.Graph.Names()); here != nil && anywhere == nil {
			return nil, fmt.Errorf("%q names tensors that this input does not go through: give a picture", pattern)
		}
		return nil, err
	}
	return m.inLayers(matched, pattern, layers)
}

// inLayers keeps, of the names that matched a pattern, those in some layers, or with nil all.
func (m *Model) inLayers(matched []string, pattern string, layers []int) (_ []string, err error) {
	if layers == nil {
		return matched, nil
	}
	if m.Transformer == nil {
		return nil, fmt.Errorf("the option Layers does not apply to %s, which has no numbered layers", m.Source)
	}
	matched, err = names.InLayers(matched, layers, m.Transformer.Layers)
	if err == nil && len(matched) == 0 {
		err = fmt.Errorf("no tensor in the layers %v matches %q", layers, pattern)
	}
	return matched, err
}
