package arch

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// whole returns the tensor that the last adapter to hold one has in place of a weight with those names, or nil.
// tiedNames are those of the weight that shares its data, if one does.
func (a *attached) whole(names, tiedNames []string) (whole *weights.Tensor) {
	for i, scaled := range a.adapters {
		var found *weights.Tensor
		take := func(tensors map[string]*weights.Tensor, names []string) {
			for _, name := range names {
				if t := tensors[name]; t != nil {
					found, a.used[i][name] = t, true
				}
			}
		}
		// Each of these beats the ones before it.
		take(scaled.Adapter.overwrites, tiedNames)
		take(scaled.Adapter.overwrites, names)
		if scaled.Adapter.keepsTie {
			take(scaled.Adapter.copies, tiedNames)
		}
		take(scaled.Adapter.copies, names)
		if found != nil && scaled.Scale != 0 {
			whole = found
		}
	}
	return whole
}

// fitted gives an adapter's tensor the shape of the weight that it replaces, or returns nil if it changes nothing.
// A table may have another number of rows, since a fine-tune may add tokens.
func (a *attached) fitted(whole *weights.Tensor, w Weight) *weights.Tensor {
	if whole == nil {
		return nil
	}
	if a.inOut && w.Kind == Matrix {
		whole = whole.Transposed()
	}
	if w.Kind == Table && len(whole.Shape) == 2 && whole.Size() > 0 &&
		whole.Columns() == w.Tensor.Columns() && whole.Rows() != w.Tensor.Rows() {
		return whole
	}
	if !slices.Equal(squeezed(whole.Shape), squeezed(w.Tensor.Shape)) {
		Fail("an adapter holds %s with shape %v, but this model's is %v; it was trained on another model",
			w.Name, whole.Shape, w.Tensor.Shape)
	}
	if whole = whole.Reshaped(w.Tensor.Shape...); sameData(w.Tensor, whole) {
		return nil // PEFT saves unchanged tables too, and the device need not hold them twice
	}
	return whole
}
