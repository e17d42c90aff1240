package view

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine"
)

// Sources has the WGSL of the kernels that a run used, by their names. It is nil for a backend that has none.
type Sources map[string]string

// SourcesOf finds the kernels of some steps, of which only Name, Phase and Kernel count. It does what it can: a
// result is worth showing without them. A path never gives a user's kernel the name of a built-in one.
func SourcesOf(ctx context.Context, m *engine.Model, steps []engine.StepTime) Sources {
	path, err := m.Path()
	if err != nil {
		return nil
	}
	sources := Sources{}
	for _, step := range steps {
		if _, known := sources[step.Kernel]; known || step.Kernel == "" {
			continue
		}
		sources[step.Kernel] = ""
		chooses := func(r engine.PathRule) bool { return strings.HasPrefix(r.Kernel, step.Kernel) }
		var k *engine.Shader
		if slices.Contains(engine.BuiltinKernels(), step.Kernel) {
			k, _ = engine.BuiltinKernel(step.Kernel)
		} else if slices.ContainsFunc(path.Rules, chooses) {
			k, _ = m.KernelAt(ctx, step.Name, step.Phase)
		}
		if k != nil && k.Name == step.Kernel {
			sources[step.Kernel] = k.Source
		}
	}
	return sources
}

// cell names a kernel, and opens to its source under the call that gives it.
func (s Sources) cell(kernel, tensor string, phase engine.Phase) figure.Cell {
	cell := figure.Cell{Text: kernel}
	if _, known := s[kernel]; known && tensor != "" {
		constant := "PrefillPhase"
		if phase == engine.DecodePhase {
			constant = "DecodePhase"
		}
		cell.Opens = fmt.Sprintf("// To edit it, with its tuning: m.KernelAt(%q, doppler.%s)", tensor, constant)
	}
	return cell
}
