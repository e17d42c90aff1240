package model

import (
	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Bare returns the source of the model's family for a config and some weights, with none of the model's other options.
func (m *Model) Bare(config []byte, set *weights.Set) arch.Source {
	return arch.Source{
		Config: config, Weights: set, Pooling: m.family.files.pooling, Family: m.Family, Preset: m.Preset,
	}
}

// Rearranged reports whether a layer pipeline of the user's, or of the kernel path, orders the model's layers.
func (m *Model) Rearranged() bool { return m.layerPipeline() != nil }
