package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/suggest"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// unchanged is the format of matrices that keep the type which they have.
const unchanged = "none"

var packedTypes = map[string]weights.Type{
	"q4_k": weights.Q4K, "q8_0": weights.Q8_0, "f16": weights.F16, "bf16": weights.BF16, "f32": weights.F32,
}

// packing is a format for the matrices that match a pattern of one alternative.
type packing struct{ pattern, format string }

// Pack gives some matrices a format of their own.
func (r *Recipe) Pack(pattern, format string) error {
	lower := strings.ToLower(format)
	if _, known := packedTypes[lower]; !known && lower != unchanged {
		return fmt.Errorf("weights cannot be stored as %q: use q4_k, q8_0, f16, bf16, f32 or none", format)
	}
	if strings.TrimSpace(pattern) == "" {
		return errors.New(`the pattern is empty: name some weights, such as "*.v_proj.weight"`)
	}
	for one := range strings.FieldsSeq(pattern) {
		r.packings = append(slices.Clip(r.packings), packing{one, lower})
	}
	return nil
}

// packer chooses the types of the weights of one build.
type packer struct {
	*Recipe
	matched  map[string]bool // by pattern
	matrices []string
	tables   map[*weights.Tensor]*weights.Tensor // as they were packed → as they came
}

func (r *Recipe) packer() *packer {
	return &packer{Recipe: r, matched: map[string]bool{}, tables: map[*weights.Tensor]*weights.Tensor{}}
}

// pack returns t, which stands for w, in the type that the recipe asks for.
func (p *packer) pack(w arch.Weight, t *weights.Tensor) *weights.Tensor {
	if w.Kind == arch.Small {
		return t
	}
	format := p.formatOf(w)
	if original, tied := p.tables[t]; tied && w.Kind == arch.Table {
		if format == "" {
			return t
		}
		t = original
	}
	packed := t
	switch {
	case format == unchanged:
	case format != "":
		packed = stored(t, packedTypes[format])
	case p.Quantize == nil:
	case w.Kind == arch.Table || w.Name == "lm_head.weight":
		packed = stored(t, weights.Q8_0) // four bits cost most here, which is why llama.cpp spares the head too
	default:
		packed = stored(t, *p.Quantize)
	}
	if w.Kind == arch.Table {
		p.tables[packed] = t
	}
	return packed
}

// formatOf returns that of the last pattern to match a weight, or "".
func (p *packer) formatOf(w arch.Weight) (format string) {
	p.matrices = append(p.matrices, w.Name)
	for _, own := range p.packings {
		matches := func(name string) bool { return graph.Matches(own.pattern, name) }
		if matches(w.Name) || slices.ContainsFunc(w.Aliases, matches) {
			format, p.matched[own.pattern] = own.format, true
		}
	}
	return format
}

func stored(t *weights.Tensor, format weights.Type) *weights.Tensor {
	own := t.Stored().Type
	if own.BlockValues() > 1 && format.BlockValues() > 1 && own.RowBytes(t.Columns()) <= format.RowBytes(t.Columns()) {
		return t // quantising again would lose precision and save nothing
	}
	return t.As(format)
}

// check refuses a pattern that has matched nothing.
func (p *packer) check() error {
	for _, own := range p.packings {
		if !p.matched[own.pattern] {
			return fmt.Errorf("no matrix matches %q (norms, biases and routers are never packed); the nearest are %s",
				own.pattern, strings.Join(suggest.Near(own.pattern, p.matrices), ", "))
		}
	}
	return nil
}
