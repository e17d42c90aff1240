package kernelcheck

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Launch runs a kernel alone on some tensors, and returns those that it writes.
// A tensor may go by its own name, or by that of the variable to which a header line binds it.
func Launch(
	ctx context.Context, k kernelpath.Kernel, rows int, tensors map[string]*tensor.Tensor,
) (map[string]*tensor.Tensor, error) {
	const mostRows = 1 << 20
	if rows < 1 || rows > mostRows {
		return nil, fmt.Errorf("a kernel runs on 1 to %d rows, not %d", mostRows, rows)
	}
	given := map[string]*weights.Tensor{}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		x, known := tensors[name], k.TensorOf(name)
		if x == nil || x.Len() == 0 {
			return nil, fmt.Errorf("the tensor %s is nil or empty", name)
		}
		if given[known] != nil {
			return nil, fmt.Errorf("%s and %s are one tensor to kernel %s: give only one", given[known].Name, name, k.Name)
		}
		given[known] = weights.FromFloats(name, x.Floats(), x.Shape()...)
	}
	constants, err := withSizes(k, rows, given)
	if err != nil {
		return nil, err
	}
	gpu, err := device.AnyWebGPU()
	if err != nil {
		return nil, err
	}
	written, err := gpu.Launch(ctx, k.Kernel, constants, rows, given)
	if err != nil {
		return nil, err
	}
	results := map[string]*tensor.Tensor{}
	for known, values := range written {
		name := given[known].Name
		results[name] = runner.Adopt(values, tensors[name].Shape()...)
	}
	return results, nil
}

// withSizes adds to the constants of a product that has no overrides for them the N and K of its matrix.
func withSizes(k kernelpath.Kernel, rows int, given map[string]*weights.Tensor) (map[string]float64, error) {
	w := given["w"]
	if k.Op != "linear" || w == nil || !k.HeaderNeeds("N") || !k.HeaderNeeds("K") {
		return k.Constants, nil
	}
	constants := map[string]float64{"N": float64(w.Rows()), "K": float64(w.Columns())}
	maps.Copy(constants, k.Constants)
	outputs, inputs := int(constants["N"]), int(constants["K"])
	shapes := map[string][2]int{"w": {outputs, inputs}, "x": {rows, inputs}, "y": {rows, outputs}}
	for _, name := range []string{"w", "x", "y"} {
		if t, want := given[name], shapes[name]; t != nil && t.Rows()*t.Columns() != want[0]*want[1] {
			const format = "kernel %s computes y[T, N] = x[T, K] w[N, K]ᵀ with T = %d, N = %d and K = %d, but %s has the shape %v"
			return nil, fmt.Errorf(format, k.Name, rows, outputs, inputs, t.Name, t.Shape)
		}
	}
	return constants, nil
}
