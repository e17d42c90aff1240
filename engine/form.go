package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/vae"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// recipe is the choices that decide a model's graph and weights.
type recipe struct {
	quantize  *weights.Type
	overrides map[string]any
	replaced  map[string]replacement
	adapters  []adapter
	pipeline  []byte
	isTower   bool // the model is the checkpoint's vision tower
}

type replacement struct {
	id     int64
	tensor *weights.Tensor
}

type adapter struct {
	id     int64
	source string
	scale  float64
	read   *arch.Adapter // nil until a model is made with it
}

// serial numbers what is too large to compare.
var serial atomic.Int64

// form is the graph that a recipe gives, and what follows from it. Variants with equal recipes share one.
type form struct {
	key       string
	described *arch.Model
	vision    *arch.Vision // of the checkpoint, so a tower has it too; nil if it reads no pictures
	vae       *vae.Model   // nil unless the model is a VAE's
	graph     *graph.Graph
	names     []string
	nodes     map[string]*graph.Node
	config    ModelConfig
}

// layerPipeline is the user's layer pipeline, or else the kernel path's.
func (v *variant) layerPipeline() []byte {
	if v.pipeline == nil && v.path != nil {
		return v.path.Pipeline
	}
	return v.pipeline
}

// formKey is equal for variants whose graphs are.
func (v *variant) formKey() string {
	key := fmt.Appendf(nil, "%#v %s %t", v.overrides, v.layerPipeline(), v.isTower)
	if v.quantize != nil {
		key = fmt.Append(key, " ", *v.quantize)
	}
	for _, name := range slices.Sorted(maps.Keys(v.replaced)) {
		key = fmt.Appendf(key, " %s=%d", name, v.replaced[name].id)
	}
	for _, a := range v.adapters {
		key = fmt.Appendf(key, " %d*%v", a.id, a.scale)
	}
	return string(key)
}

// buildForm returns the model's form, which is its parent's if that will do.
func (m *Model) buildForm(ctx context.Context, parent *Model) (*form, error) {
	key := m.formKey()
	if parent != nil && key == parent.key {
		return parent.form, nil
	}
	files := m.family.files
	if files.isVAE {
		return m.buildVAEForm(key, parent)
	}
	source := arch.Source{
		Config: files.Config, Weights: files.Weights, Pooling: files.pooling,
		Overrides: m.overrides, Replace: m.replace, Pipeline: m.layerPipeline(),
	}
	m.adapters = slices.Clone(m.adapters)
	for i := range m.adapters {
		a := &m.adapters[i]
		if a.read == nil {
			path, err := m.fetch(ctx, a.source, checkpoint.Options{})
			if err == nil {
				a.read, err = arch.ReadAdapter(path)
			}
			if err != nil {
				return nil, fmt.Errorf("LoRA: %w", err)
			}
		}
		source.Adapters = append(source.Adapters, arch.ScaledAdapter{Adapter: a.read, Scale: a.scale})
	}
	described, err := arch.Build(source)
	if err != nil {
		return nil, err
	}
	if err := m.review(described, parent); err != nil {
		return nil, err
	}
	vision := described.Vision
	if m.isTower {
		described = vision.Tower
	}
	f := newForm(key, described)
	f.vision = vision
	return f, nil
}

// review checks that a description has the weights that were set, and passes on its new warnings.
func (m *Model) review(described *arch.Model, parent *Model) error {
	for name := range m.replaced {
		if _, err := findWeight(described.Weights, name); err != nil {
			return fmt.Errorf("SetWeight: %w", err)
		}
	}
	for _, warning := range described.Warnings {
		if parent == nil || !slices.Contains(parent.described.Warnings, warning) {
			m.warn(warning)
		}
	}
	return nil
}

func newForm(key string, described *arch.Model) *form {
	f := &form{key: key, described: described, graph: described.Graph, names: described.Graph.Names(), config: summarise(described)}
	f.nodes = make(map[string]*graph.Node, len(f.names))
	for _, n := range f.graph.Nodes {
		f.nodes[n.Name] = n
	}
	delete(f.nodes, "")
	return f
}

// replace applies SetWeight and then Quantize to a weight.
func (r *recipe) replace(w arch.Weight) *weights.Tensor {
	t := w.Tensor
	if given, ok := r.replaced[w.Name]; ok {
		t = given.tensor
	}
	if r.quantize == nil || w.Kind == arch.Small {
		return t
	}
	format := *r.quantize
	if w.Kind == arch.Table || w.Name == "lm_head.weight" {
		format = weights.Q8_0 // four bits cost most here, which is why llama.cpp spares the head too
	}
	if t.Type.BlockValues() > 1 && t.Type.RowBytes(t.Columns()) <= format.RowBytes(t.Columns()) {
		return t // quantising again would lose precision and save nothing
	}
	return t.As(format)
}

func summarise(described *arch.Model) ModelConfig {
	c := described.Config
	config := ModelConfig{
		Architecture: c.Name, Layers: c.Layers, Width: c.Width, Inner: c.Inner,
		Heads: c.Heads, CacheHeads: c.KVHeads, HeadSize: c.HeadSize, Experts: c.Experts, ExpertsPerToken: c.ExpertsPerToken,
		Vocabulary: c.Vocabulary, ContextLength: c.ContextLength,
	}
	counted, formats := map[*weights.Tensor]bool{}, map[string]int64{}
	for _, w := range described.Weights {
		if counted[w.Tensor] { // a tied head
			continue
		}
		counted[w.Tensor] = true
		values := int64(w.Tensor.Rows() * w.Tensor.Columns())
		config.Parameters += values
		config.WeightBytes += int64(w.Tensor.Size())
		if w.Kind != arch.Small {
			formats[strings.ToUpper(w.Tensor.Type.String())] += values
		}
	}
	config.Format = strings.Join(slices.SortedFunc(maps.Keys(formats), func(a, b string) int {
		return cmp.Or(cmp.Compare(formats[b], formats[a]), cmp.Compare(a, b))
	}), ", ")
	return config
}
