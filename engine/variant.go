package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// variant is the choices that last as long as a model. A variant starts as a copy of its parent's,
// so an option never changes a map or a slice in place.
type variant struct {
	backend       string // if the user named one
	requireGPU    bool
	contextLength int
	path          *kernelpath.Path // nil for the default
	changes       []change
	towerOptions  []Option
	recipe

	onProgress func(Progress)
	onWarning  func(string)
}

func (v *variant) warn(message string) {
	if v.onWarning != nil {
		v.onWarning(message)
	}
}

func (v *variant) report(progress Progress) {
	if v.onProgress != nil {
		v.onProgress(progress)
	}
}

// reportTokens gives runner.Work its Progress.
func (v *variant) reportTokens(total int) func(length int) {
	return func(length int) {
		v.report(Progress{Task: "prefill", Unit: "tokens", Done: int64(length), Total: int64(total)})
	}
}

// claim is a hold on the plans of some weights and a path, shared by the variants that differ in nothing but changes.
type claim struct{ release func(atOnce bool) }

// With returns a variant of the model, which is itself unchanged. It allocates nothing on the device: the variant's plans
// are compiled when it first runs, and share every weight that the options leave alone.
func (m *Model) With(ctx context.Context, options ...Option) (*Model, error) {
	s, err := m.begin(inWith, options)
	if err != nil {
		return nil, err
	}
	defer m.leave()
	if s.backend != m.backend && s.backend != webgpuBackend && s.path != nil && s.path == m.path {
		// The parent's kernels stay behind, but not what it computes.
		s.pipeline, s.path = s.layerPipeline(), nil
	}
	v, err := m.family.derive(ctx, m, s)
	if err != nil {
		return nil, err
	}
	if v.runner.Pool == m.runner.Pool && v.runner.Group == m.runner.Group {
		v.claim = m.claim
		return v, nil
	}
	release := v.runner.Pool.Claim(v.runner.Group)
	v.claim = &claim{release}
	runner.Watch(v.claim, func() { release(false) })
	v.free = func() { release(true) }
	return v, nil
}

// derive makes the model that settings describe. Its parent is nil if it is the one being loaded.
func (f *family) derive(ctx context.Context, parent *Model, s *settings) (*Model, error) {
	m := &Model{variant: s.variant, family: f}
	var err error
	if parent != nil && m.backend == parent.backend && m.path == parent.path && m.requireGPU == parent.requireGPU {
		m.device = parent.device
	} else if m.device, err = m.open(); err != nil {
		return nil, err
	}
	if m.path == nil && m.device.Info().Backend == webgpuBackend {
		if m.path, err = f.files.path(); err != nil {
			return nil, err
		}
	}
	if m.form, err = m.buildForm(ctx, parent); err != nil {
		return nil, err
	}
	if m.Config, err = m.configure(parent); err != nil {
		return nil, err
	}
	if m.path != nil && (parent == nil || m.path != parent.path || m.form != parent.form) {
		if err := m.checkRules(); err != nil {
			return nil, err
		}
		for _, conflict := range m.path.Conflicts(m.graph) {
			m.warn(conflict)
		}
	}
	m.runner = runner.Model{Group: m.key + "\n" + m.path.Key(), Graph: m.graph, Causal: m.described.Config.Causal}
	if gpu, ok := m.device.(*webgpu.Device); ok {
		m.runner.Device = gpu.On(m.path)
	}
	if m.runner.Changes, err = m.placeChanges(); err != nil {
		return nil, err
	}
	if m.runner.Pool, err = f.pool(m.device); err != nil {
		return nil, err
	}
	if m.towerOptions != nil { // so that a fault in them shows now, and not at the first picture
		if _, err := m.keptTower(ctx); err != nil {
			return nil, err
		}
	}
	if parent == nil {
		m.claim = &claim{m.runner.Pool.Claim(m.runner.Group)}
	}
	return m, nil
}

// configure describes the model, within its context length.
func (m *Model) configure(parent *Model) (ModelConfig, error) {
	config := m.config
	config.Source = m.family.name
	if m.contextLength > config.ContextLength && (parent == nil || m.contextLength != parent.contextLength) {
		if slices.ContainsFunc(m.graph.Nodes, func(n *graph.Node) bool { op, ok := n.Op.(graph.Lookup); return ok && op.ByPosition }) {
			return config, fmt.Errorf("ContextLength: got %d, but the model has embeddings for only %d positions", m.contextLength, config.ContextLength)
		}
		m.warn(fmt.Sprintf("ContextLength(%d) is more than the %d tokens that the model's config states", m.contextLength, config.ContextLength))
	}
	config.ContextLength = m.context()
	return config, nil
}

// context is the most tokens that a text may have.
func (m *Model) context() int {
	if m.contextLength > 0 {
		return m.contextLength
	}
	return m.config.ContextLength
}
