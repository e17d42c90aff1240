package model

import (
	"context"
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
)

// tower is the kind of a variant that is its checkpoint's vision tower.
var tower = &Kind{name: "tower", build: func(source arch.Source) (*arch.Model, error) {
	whole, err := arch.Build(source)
	if err != nil {
		return nil, err
	}
	whole.Vision.Tower.Warnings = whole.Warnings
	return whole.Vision.Tower, nil
}}

// RequireVision refuses a model that has no vision tower.
func (m *Model) RequireVision() error {
	if m.Vision == nil {
		return fmt.Errorf("%s reads no pictures: that takes a Qwen3-VL or an Idefics3, such as SmolVLM or Granite-Docling",
			m.Source)
	}
	return nil
}

// Tower returns the model's vision tower as a variant, without what the model has at its own tensors' names.
func (m *Model) Tower(ctx context.Context) (_ *Model, err error) {
	if err := m.RequireVision(); err != nil {
		return nil, err
	}
	v := m.Variant
	v.Kind, v.TowerOptions, v.Changes, v.ContextLength = tower, nil, nil, 0
	if v.Path, err = v.Path.General(); err != nil {
		return nil, err
	}
	for _, apply := range m.TowerOptions {
		if err := apply(&v); err != nil {
			return nil, fmt.Errorf("the option Vision: %w", err)
		}
	}
	return m.With(ctx, v)
}

// KeptTower returns the tower that the model's own calls use. Keeping it keeps its weights on the device.
func (m *Model) KeptTower(ctx context.Context) (*Model, error) {
	if m.tower.Load() == nil {
		made, err := m.Tower(ctx)
		if err != nil {
			return nil, err
		}
		m.tower.CompareAndSwap(nil, made)
	}
	return m.tower.Load(), nil
}
