package engine

import (
	"encoding/json"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

func openWebGPU(allowSoftware bool) (backend.Device, error) {
	device, err := webgpu.Open(webgpu.Options{AllowSoftware: allowSoftware})
	if err != nil {
		return nil, err
	}
	return device, nil
}

func (v *variant) pathKey() string { return v.path.Key() }

func (v *variant) pathPipeline() json.RawMessage {
	if v.path == nil {
		return nil
	}
	return v.path.Pipeline
}

// halves reports whether the model stores activations, and caches, as f16.
func (m *Model) halves() (activations, caches bool) {
	device, ok := m.device.(*webgpu.Device)
	if !ok {
		return false, false
	}
	path := m.path
	if path == nil {
		path, _ = device.DefaultPath() // a model on this device has compiled with it
	}
	return path.Activations == weights.F16, path.Cache == weights.F16
}
