package engine

import (
	"context"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/kernelcheck"
)

// SaveKernel writes the kernel that KernelAt gives to a folder, for a browser or another WebGPU program to run:
// kernel.wgsl is standard WGSL that needs nothing else, and kernel.json lists its bindings and its grid. Beside them
// lie the model's weights for that step, random inputs, and the outputs that the cpu backend computes from those.
//
// It replaces only files that an earlier SaveKernel wrote and that are unchanged. PromptTokens sets the rows of
// prefill, and Depth the tokens before them.
func (m *Model) SaveKernel(ctx context.Context, folder, name string, phase Phase, options ...Option) error {
	_, err := within(m, "SaveKernel", options, func(s *call.Settings) (none struct{}, err error) {
		return none, kernelcheck.Save(ctx, m.model, folder, name, phase, s)
	})
	return err
}
