package model

import (
	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Rebuild describes what the model's family makes of another config and weights, with none of the model's options.
func (m *Model) Rebuild(config []byte, set *weights.Set) (*arch.Model, error) {
	return m.Kind.build(arch.Source{Config: config, Weights: set, Pooling: m.family.files.pooling})
}

// Rearranged reports whether a layer pipeline of the user's, or of the kernel path, orders the model's layers.
func (m *Model) Rearranged() bool { return m.layerPipeline() != nil }
