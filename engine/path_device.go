package engine

import (
	"errors"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
)

func openWebGPU(allowSoftware bool) (backend.Device, error) {
	return nil, errors.New("the webgpu backend is not built yet")
}

func (v *variant) pathKey() string { return "" }

func (v *variant) pathPipeline() []byte { return nil }

// halves says what the model's device stores as f16.
func (m *Model) halves() (activations, caches bool) {
	if m.device.Info().Backend != webgpuBackend {
		return false, false
	}
	return false, m.path == nil || m.path.ID != exactPath
}
