package model

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Form is the description that a recipe gives. Variants with equal recipes share one.
type Form struct {
	*arch.Model
	key   string
	files *checkpoint.Checkpoint // with the tokenizers and templates of its adapters
	given sync.Map               // optional inputs → *graph.Graph
}

// Given is Graph.Given, remembered.
func (f *Form) Given(inputs ...string) *graph.Graph {
	key := strings.Join(inputs, " ")
	g, ok := f.given.Load(key)
	if !ok {
		g, _ = f.given.LoadOrStore(key, f.Graph.Given(inputs...))
	}
	return g.(*graph.Graph)
}

// Optional names all of the graph's optional inputs.
func (f *Form) Optional() []string {
	var inputs []string
	for _, n := range f.Graph.Inputs() {
		if op := n.Op.(graph.Input); op.Optional {
			inputs = append(inputs, op.Name)
		}
	}
	return inputs
}

// buildForm returns the model's form, which is its parent's if that will do.
func (m *Model) buildForm(ctx context.Context, parent *Model) (*Form, error) {
	if parent != nil && m.formKey() == parent.base.key {
		return parent.base, nil
	}
	if err := m.readAdapters(ctx); err != nil {
		return nil, fmt.Errorf("LoRA: %w", err)
	}
	files, unplaced := m.family.files, maps.Clone(m.replaced)
	packer := m.packer()
	adapters, adapted, warnings := m.adapted(files.Checkpoint)
	described, err := m.Kind.build(arch.Source{
		Config: files.Config, Weights: files.Weights, Pooling: files.pooling,
		Family: m.Family, Preset: m.Preset,
		Overrides: m.Overrides, Pipeline: m.layerPipeline(), Adapters: adapters, HeadInputs: m.headInputs,
		Replace: func(w arch.Weight) *weights.Tensor {
			maps.DeleteFunc(unplaced, func(name string, _ replacement) bool { return w.Named(name) })
			return packer.pack(w, m.replace(w))
		},
	})
	if err != nil {
		return nil, err
	}
	for name := range unplaced {
		_, err := described.Weight(name)
		return nil, fmt.Errorf("SetWeight: %w", err)
	}
	if err := packer.check(); err != nil {
		return nil, fmt.Errorf("QuantizeWeights: %w", err)
	}
	described.Warnings = append(warnings, described.Warnings...)
	for _, warning := range described.Warnings {
		if parent == nil || !slices.Contains(parent.Warnings, warning) {
			m.Warn(warning)
		}
	}
	return &Form{Model: described, key: m.formKey(), files: adapted}, nil
}

// with returns the form of another graph, which a key sets apart.
func (f *Form) with(g *graph.Graph, key string) *Form {
	described := *f.Model
	described.Graph = g
	return &Form{Model: &described, key: f.key + key, files: f.files}
}

// Size counts the weights' values and bytes, and lists the types of the matrices, the commonest first.
func (f *Form) Size() (parameters, bytes int64, format string) {
	counted, formats := map[*weights.Tensor]bool{}, map[string]int64{}
	for _, w := range f.Weights {
		if counted[w.Tensor] { // a tied head
			continue
		}
		counted[w.Tensor] = true
		values := int64(w.Tensor.Rows() * w.Tensor.Columns())
		parameters += values
		bytes += int64(w.Tensor.Stored().Size())
		if w.Kind != arch.Small {
			formats[strings.ToUpper(w.Tensor.Stored().Type.String())] += values
		}
	}
	commonest := slices.SortedFunc(maps.Keys(formats), func(a, b string) int {
		return cmp.Or(cmp.Compare(formats[b], formats[a]), cmp.Compare(a, b))
	})
	return parameters, bytes, strings.Join(commonest, ", ")
}
