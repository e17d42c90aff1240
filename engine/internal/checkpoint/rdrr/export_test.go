package rdrr

import (
	"encoding/json"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

var Blake3 = dopplerBlake3

// Describe translates a manifest that has no shards. It returns the shapes of the tensors too.
func Describe(folder string) (config []byte, shapes map[string][]int, warnings []string, err error) {
	m, err := readManifest(folder)
	if err != nil {
		return nil, nil, nil, err
	}
	model := &foreign.Model{Weights: weights.NewSet(folder)}
	if err := m.describe(model); err != nil {
		return nil, nil, nil, err
	}
	shapes = map[string][]int{}
	for name, t := range m.Tensors {
		shapes[name] = t.Shape
	}
	config, err = json.Marshal(model.Config)
	return config, shapes, model.Warnings, err
}
