package model

import (
	"context"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Variant is the choices that last as long as a model. It starts as a copy of its parent's,
// so an option never changes a map or a slice in place.
type Variant struct {
	Recipe
	device.Choice
	runner.Listener
	ContextLength int
	Changes       []Change
	TowerOptions  []func(*Variant) error
}

// With returns the variant that v describes. It allocates nothing on the device.
func (m *Model) With(ctx context.Context, v Variant) (*Model, error) {
	if v.Backend != m.Backend && v.Backend != device.WebGPU && v.Path != nil && v.Path == m.Path {
		// The parent's kernels stay behind, but not what it computes.
		v.Pipeline, v.Path = v.layerPipeline(), nil
	}
	derived, err := m.family.derive(ctx, m, v)
	if err != nil {
		return nil, err
	}
	derived.hold(m)
	return derived, nil
}

// Having returns the model, or a variant of it that has the tensors which are made only when a pattern asks for them.
func (m *Model) Having(ctx context.Context, pattern string) (*Model, error) {
	if m.headInputs || m.Transformer == nil || !arch.NamesHeadInputs(pattern) {
		return m, nil
	}
	if m.twin.Load() == nil {
		v := m.Variant
		v.headInputs = true
		made, err := m.With(ctx, v)
		if err != nil {
			return nil, err
		}
		m.twin.CompareAndSwap(nil, made)
	}
	return m.twin.Load(), nil
}

// derive makes the model that a variant describes. Its parent is nil if it is the one being loaded.
func (f *family) derive(ctx context.Context, parent *Model, v Variant) (m *Model, err error) {
	m = &Model{Variant: v, Source: f.name, family: f}
	for _, c := range v.Changes {
		m.headInputs = m.headInputs || arch.NamesHeadInputs(c.pattern)
	}
	if parent != nil && v.Choice == parent.Choice {
		m.Device = parent.Device
	} else if m.Device, err = v.Open(); err != nil {
		return nil, err
	}
	if notice := v.Notice(m.Device); notice != "" && (parent == nil || m.Device != parent.Device) {
		m.Warn(notice)
	}
	if m.Path == nil && m.Device.Info().Backend == device.WebGPU {
		if m.Path, err = f.files.path(); err != nil {
			return nil, err
		}
	}
	if m.base, err = m.buildForm(ctx, parent); err != nil {
		return nil, err
	}
	m.Form = m.base
	if name := m.OwnPath; name != "" && m.Path == nil && m.Device.Info().Backend == device.WebGPU {
		if m.Path, err = kernelpath.Named(name); err != nil {
			return nil, fmt.Errorf("the preset's path: %w", err)
		}
	}
	if parent == nil || m.ContextLength != parent.ContextLength {
		if err := m.checkContext(); err != nil {
			return nil, err
		}
	}
	if m.Path != nil && (parent == nil || m.Path != parent.Path || m.base != parent.base) {
		if err := m.Path.CheckTensors(slices.Concat(m.Given().Nodes, m.Given(m.Optional()...).Nodes)); err != nil {
			return nil, err
		}
		for _, conflict := range m.Path.Conflicts(m.Graph) {
			m.Warn(conflict)
		}
	}
	changes, err := m.placeChanges()
	if err != nil {
		return nil, err
	}
	m.Runner = runner.Model{
		Device: device.OnPath(m.Device, m.Path), Group: m.key + "\n" + m.Path.Key(), Graph: m.Graph, Changes: changes,
	}
	m.Runner.Custom = m.Path.HasCustom()
	for _, phase := range m.Phases() {
		m.Runner.OneSequence[phase] = m.Path.OneSequence(m.Graph, phase)
	}
	if m.Runner.Pool, err = f.pool(m.Device); err != nil {
		return nil, err
	}
	if m.TowerOptions != nil { // so that a fault in them shows now, and not at the first picture
		if _, err := m.KeptTower(ctx); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// learnedPositions reports whether the model has an embedding for each position, and so none past the last.
func (m *Model) learnedPositions() bool {
	return m.Graph.Has(func(n *graph.Node) bool {
		op, ok := n.Op.(graph.Lookup)
		return ok && op.ByPosition
	})
}

// OrMoreContext ends the advice for a text that needs a longer context, with how to get one if that can be done.
func (m *Model) OrMoreContext(needed int) string {
	if m.Graph.Rows != graph.Tokens {
		return ""
	}
	switch stated := m.Transformer.ContextLength; {
	case needed <= stated:
		return ", or raise ContextLength"
	case m.learnedPositions():
		return fmt.Sprintf(", since the model has embeddings for only %d positions", stated)
	default:
		return fmt.Sprintf(", or raise ContextLength with Load or With, past the %d that the config states", stated)
	}
}

// checkContext looks at a ContextLength that is more than the config states.
func (m *Model) checkContext() error {
	if m.Graph.Rows != graph.Tokens || m.ContextLength <= m.Transformer.ContextLength {
		return nil
	}
	if m.learnedPositions() {
		return fmt.Errorf("ContextLength: got %d, but the model has embeddings for only %d positions",
			m.ContextLength, m.Transformer.ContextLength)
	}
	m.Warn(fmt.Sprintf("ContextLength(%d) is more than the %d tokens that the model's config states",
		m.ContextLength, m.Transformer.ContextLength))
	return nil
}
