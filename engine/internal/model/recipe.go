package model

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Recipe is the choices that decide a model's graph and weights.
type Recipe struct {
	Kind      *Kind
	Quantize  *weights.Type
	Overrides map[string]any
	Pipeline  []byte
	replaced  map[string]replacement
	adapters  []adapter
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

// SetWeight replaces a weight.
func (r *Recipe) SetWeight(name string, t *weights.Tensor) {
	r.replaced = maps.Collect(maps.All(r.replaced))
	r.replaced[name] = replacement{serial.Add(1), t}
}

// Attach adds a LoRA adapter, which is read when a model is made with it.
func (r *Recipe) Attach(source string) {
	r.adapters = append(slices.Clip(r.adapters), adapter{id: serial.Add(1), source: source, scale: 1})
}

// ScaleAdapter sets the strength of the last adapter; zero removes it.
func (r *Recipe) ScaleAdapter(scale float64) error {
	last := len(r.adapters) - 1
	switch {
	case last < 0:
		return errors.New("the model has no adapter: attach one with LoRA first")
	case math.IsNaN(scale) || math.IsInf(scale, 0):
		return fmt.Errorf("got %v, but it must be finite", scale)
	case scale == 0:
		r.adapters = r.adapters[:last]
	default:
		r.adapters = slices.Clone(r.adapters)
		r.adapters[last].scale = scale
	}
	return nil
}

// layerPipeline is the user's layer pipeline, or else the kernel path's.
func (v *Variant) layerPipeline() []byte {
	if v.Pipeline == nil && v.Path != nil {
		return v.Path.Pipeline
	}
	return v.Pipeline
}

// formKey is equal for variants whose graphs are.
func (v *Variant) formKey() string {
	key := fmt.Appendf(nil, "%#v %s %s", v.Overrides, v.layerPipeline(), v.Kind.name)
	if v.Quantize != nil {
		key = fmt.Append(key, " ", *v.Quantize)
	}
	for _, name := range slices.Sorted(maps.Keys(v.replaced)) {
		key = fmt.Appendf(key, " %s=%d", name, v.replaced[name].id)
	}
	for _, a := range v.adapters {
		key = fmt.Appendf(key, " %d*%v", a.id, a.scale)
	}
	return string(key)
}

// replace applies SetWeight and then Quantize to a weight.
func (r *Recipe) replace(w arch.Weight) *weights.Tensor {
	t := w.Tensor
	if given, ok := r.replaced[w.Name]; ok {
		t = given.tensor
	}
	if r.Quantize == nil || w.Kind == arch.Small {
		return t
	}
	format := *r.Quantize
	if w.Kind == arch.Table || w.Name == "lm_head.weight" {
		format = weights.Q8_0 // four bits cost most here, which is why llama.cpp spares the head too
	}
	if t.Type.BlockValues() > 1 && t.Type.RowBytes(t.Columns()) <= format.RowBytes(t.Columns()) {
		return t // quantising again would lose precision and save nothing
	}
	return t.As(format)
}
