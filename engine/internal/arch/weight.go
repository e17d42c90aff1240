package arch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/suggest"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Weight is a tensor that a model uses, under the checkpoint's name for it. A matrix is [out, in].
type Weight struct {
	Name    string
	Aliases []string // its names with each of the family's prefixes, and with none
	Tensor  *weights.Tensor
	Kind    Kind
	// Transposed says that the checkpoint holds the matrix as [in, out].
	Transposed bool

	base   *weights.Tensor // if Tensor is an adapter's, the model's own
	deltas []delta
}

// Named reports whether a name is one of the weight's.
func (w Weight) Named(name string) bool { return name == w.Name || slices.Contains(w.Aliases, name) }

// Base is the weight as it would be without adapters.
func (w Weight) Base() *weights.Tensor { return cmp.Or(w.base, w.Tensor) }

// Adapted reports whether an adapter changes the weight.
func (w Weight) Adapted() bool { return w.Base() != w.Tensor || len(w.deltas) > 0 }

// Merged returns the values of a weight that would do the work of this one and its adapters.
func (w Weight) Merged() []float32 { return w.MergedTensor().Floats() }

// MergedTensor is Merged as a tensor, whose rows are computed as they are read. With no deltas it is Tensor itself.
func (w Weight) MergedTensor() *weights.Tensor {
	if len(w.deltas) == 0 {
		return w.Tensor
	}
	downs, ups := make([][]float32, len(w.deltas)), make([][]float32, len(w.deltas))
	for i, d := range w.deltas {
		downs[i], ups[i] = d.down.Floats(), d.up.Floats()
	}
	return w.Tensor.Changed(func(row int, values []float32) {
		for i, d := range w.deltas {
			rank := d.down.Rows()
			for r, up := range ups[i][row*rank:][:rank] {
				factor := up * float32(d.scale)
				for j, x := range downs[i][r*len(values):][:len(values)] {
					values[j] += factor * x
				}
			}
		}
	})
}

// WeightNames lists the model's weights under the checkpoint's names.
func (m *Model) WeightNames() []string {
	names := make([]string, len(m.Weights))
	for i, w := range m.Weights {
		names[i] = w.Name
	}
	return names
}

// Weight returns the weight that has a name, with or without its family's prefix.
func (m *Model) Weight(name string) (Weight, error) {
	if i := slices.IndexFunc(m.Weights, func(w Weight) bool { return w.Named(name) }); i >= 0 {
		return m.Weights[i], nil
	}
	return Weight{}, fmt.Errorf("the model has no weight named %q; the nearest are %s",
		name, strings.Join(suggest.Near(name, m.WeightNames()), ", "))
}
