package engine

import (
	"context"
	"fmt"
	"image"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/preprocess"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

func (m *Model) errBlind() error {
	return fmt.Errorf("%s reads no pictures: that takes a Qwen3-VL or an Idefics3, such as SmolVLM or Granite-Docling", m.family.name)
}

// Vision gives options to a model's vision tower alone, such as a Patch of one of the tower's tensors or a kernel for it.
// The tower otherwise follows the model's backend, path and weights, but not its Patch, Add and Use. For Load and With.
func Vision(options ...Option) Option {
	return option("Vision", inVariant, func(s *settings) error {
		s.towerOptions = slices.Concat(s.towerOptions, options)
		return nil
	})
}

// Vision returns the model's vision tower, as a variant whose prompt is an image.Image: for Trace, Compare and Profile.
// Its tensors have a layer's usual names, and a row for each patch, tile after tile.
func (m *Model) Vision(ctx context.Context) (*Model, error) {
	return m.With(ctx, option("Vision", inWith, func(s *settings) (err error) {
		if m.vision == nil || m.isTower {
			return m.errBlind()
		}
		if s.path, err = s.path.General(); err != nil {
			return err
		}
		options := s.towerOptions
		s.isTower, s.towerOptions, s.changes, s.contextLength = true, nil, nil, 0
		return s.take(inWith, options)
	}))
}

// keptTower returns the tower that the model's own calls use. Keeping it keeps its weights on the device.
func (m *Model) keptTower(ctx context.Context) (*Model, error) {
	if m.tower.Load() == nil {
		tower, err := m.Vision(ctx)
		if err != nil {
			return nil, err
		}
		m.tower.CompareAndSwap(nil, tower)
	}
	return m.tower.Load(), nil
}

// promptedTower is prompted for a tower. A patch's id is its row.
func (m *Model) promptedTower(prompt any, s *settings) (*Model, []int, error) {
	picture, ok := prompt.(image.Image)
	if !ok || len(s.pictures) > 0 {
		return nil, nil, fmt.Errorf("a vision tower's prompt is one image.Image, with no Image option, and this one is a %T", prompt)
	}
	if err := host.CheckImage(picture); err != nil {
		return nil, nil, err
	}
	cuts, err := m.cutPictures([]image.Image{picture})
	if err != nil {
		return nil, nil, err
	}
	laidOut, ids := m.holding(cuts[0].tiles())
	return laidOut, ids, nil
}

// holding lays tiles of one size end to end in a tower. A batch is always whole tiles, since a tile's patches see each other.
func (m *Model) holding(tiles []preprocess.Tile) (*Model, []int) {
	places := m.vision.Places(tiles[0].Size)
	ids := make([]int, len(tiles)*len(places))
	for i := range ids {
		ids[i] = i
	}
	return m.laidOut(&runner.Layout{
		Positions: slices.Repeat(places, len(tiles)), Span: len(places),
		Inputs: func(_ context.Context, from, to int) (map[string][]float32, error) {
			inputs := map[string][]float32{}
			for _, tile := range tiles[from/len(places) : to/len(places)] {
				for name, rows := range m.vision.TowerInputs(tile.Size, tile.Values) {
					inputs[name] = append(inputs[name], rows...)
				}
			}
			return inputs, nil
		},
	}), ids
}

// readTile runs the model's tower on one tile, so that memory does not grow with the picture.
// It returns the rows that the language model takes, by feature and token.
func (m *Model) readTile(ctx context.Context, tile preprocess.Tile, grid image.Point, warn func(string)) ([][][]float32, error) {
	tower, err := m.keptTower(ctx)
	if err == nil {
		err = tower.enter()
	}
	if err != nil {
		return nil, err
	}
	defer tower.leave()
	laidOut, ids := tower.holding([]preprocess.Tile{tile})
	recorder, sequence := runner.NewRecorder(nil, len(ids)), laidOut.runner.Begin(warn)
	defer sequence.End()
	if err := sequence.Feed(ctx, ids, runner.Work{Keep: tower.vision.Features, Stateless: true, Observe: recorder.Observe}); err != nil {
		return nil, err
	}
	var features [][][]float32
	for _, name := range tower.vision.Features {
		features = append(features, tower.vision.Merge(grid, recorder.Record(tower.nodes[name], len(ids)).Data))
	}
	return features, nil
}
