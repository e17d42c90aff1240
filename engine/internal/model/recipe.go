package model

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Recipe is the choices that decide a model's graph and weights.
type Recipe struct {
	Kind      *Kind
	Quantize  *weights.Type
	packings  []packing
	Overrides map[string]any
	Pipeline  []byte
	Preset    []byte
	Family    *arch.Family
	familyID  int64
	replaced  map[string]replacement
	adapters  []adapter

	headInputs bool // see arch.Source

	loaded   bool     // the model's files are known, and so is any adapter among them
	ownScale *float64 // what was asked of that adapter before then
}

type replacement struct {
	id     int64
	tensor *weights.Tensor
}

// serial numbers what is too large to compare.
var serial atomic.Int64

// SetWeight replaces a weight.
func (r *Recipe) SetWeight(name string, t *weights.Tensor) {
	r.replaced = maps.Collect(maps.All(r.replaced))
	r.replaced[name] = replacement{serial.Add(1), t}
}

// SetFamily has an nn.Family describe the model.
func (r *Recipe) SetFamily(function any) {
	r.Family, r.familyID = arch.NewFamily(function), serial.Add(1)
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
	key := fmt.Appendf(nil, "%#v %s %s %t", v.Overrides, v.layerPipeline(), v.Kind.name, v.headInputs)
	key = fmt.Appendf(key, " %s %d", v.Preset, v.familyID)
	if v.Quantize != nil {
		key = fmt.Append(key, " ", *v.Quantize)
	}
	for _, p := range v.packings {
		key = fmt.Appendf(key, " %q:%v", p.pattern, p.format)
	}
	for _, name := range slices.Sorted(maps.Keys(v.replaced)) {
		key = fmt.Appendf(key, " %s=%d", name, v.replaced[name].id)
	}
	for _, a := range v.adapters {
		key = fmt.Appendf(key, " %d*%v", a.id, a.scale)
	}
	return string(key)
}

// replace applies SetWeight to a weight.
func (r *Recipe) replace(w arch.Weight) *weights.Tensor {
	last := replacement{tensor: w.Tensor}
	for _, name := range append([]string{w.Name}, w.Aliases...) {
		if given := r.replaced[name]; given.id > last.id {
			last = given
		}
	}
	return last.tensor
}
