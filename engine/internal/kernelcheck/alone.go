package kernelcheck

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/suggest"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Compile parses a user's kernel, and has the driver look for faults in it.
func Compile(name, source string) (*shader.Kernel, error) {
	parsed, err := shader.Parse(name, source)
	if err != nil {
		return nil, err
	}
	if ops := kernelpath.KernelOps(); parsed.Op != "" && !slices.Contains(ops, parsed.Op) {
		near := strings.Join(suggest.Near(parsed.Op, ops), ", ")
		return nil, &shader.Error{Kernel: name, Message: fmt.Sprintf("there is no op %q; the nearest are %s", parsed.Op, near)}
	}
	gpu, err := device.AnyWebGPU()
	if err != nil {
		return nil, err
	}
	return parsed, gpu.Vet(parsed)
}

// Launch runs a kernel alone on some tensors, and returns those that it writes.
func Launch(
	ctx context.Context, k kernelpath.Kernel, rows int, tensors map[string]*tensor.Tensor,
) (map[string]*tensor.Tensor, error) {
	const mostRows = 1 << 20
	if rows < 1 || rows > mostRows {
		return nil, fmt.Errorf("a kernel runs on 1 to %d rows, not %d", mostRows, rows)
	}
	given := map[string]*weights.Tensor{}
	for name, x := range tensors {
		if x == nil || x.Len() == 0 {
			return nil, fmt.Errorf("the tensor %s is nil or empty", name)
		}
		given[name] = weights.FromFloats(name, x.Floats(), x.Shape()...)
	}
	gpu, err := device.AnyWebGPU()
	if err != nil {
		return nil, err
	}
	written, err := gpu.Launch(ctx, k.Kernel, k.Constants, rows, given)
	if err != nil {
		return nil, err
	}
	results := map[string]*tensor.Tensor{}
	for name, values := range written {
		results[name] = runner.Adopt(values, tensors[name].Shape()...)
	}
	return results, nil
}
