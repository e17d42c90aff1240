package prompt

import (
	"context"
	"fmt"
	"image"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/preprocess"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// cutPicture is a picture and the plan of its tiles, which are all of one size.
type cutPicture struct {
	preprocess.Cut
	picture   image.Image
	processor *preprocess.Processor
	grid      image.Point // the columns and rows of a tile's tokens
}

func (c cutPicture) tiles() []preprocess.Tile { return c.processor.Tiles(c.picture, c.Cut) }

// cutPictures plans the tiles of the pictures that a model is shown.
func cutPictures(m *model.Model, pictures []image.Image) ([]cutPicture, error) {
	if len(pictures) == 0 {
		return nil, nil
	}
	if err := m.RequireVision(); err != nil {
		return nil, err
	}
	cuts := make([]cutPicture, len(pictures))
	for i, picture := range pictures {
		var err error
		if cuts[i], err = cut(m, m.Vision.Tiling, picture); err != nil {
			return nil, err
		}
	}
	return cuts, nil
}

func cut(m *model.Model, tiling *arch.Tiling, picture image.Image) (c cutPicture, err error) {
	c.picture = picture
	if c.processor, err = preprocess.Read(m.Files().File); err != nil {
		return c, err
	}
	if c.Cut, err = c.processor.Cut(picture.Bounds().Size()); err != nil {
		return c, err
	}
	c.grid, err = tiling.Grid(c.Tiles[0])
	return c, err
}

// readTiles is Read for a vision tower.
func readTiles(tower *model.Model, value any, s *call.Settings) (runner.Prompt, error) {
	picture, ok := value.(image.Image)
	if !ok || len(s.Pictures) > 0 {
		return runner.Prompt{}, fmt.Errorf(
			"a vision tower's prompt is one image.Image, with no Image option, and this one is a %T", value)
	}
	if err := host.CheckImage(picture); err != nil {
		return runner.Prompt{}, err
	}
	c, err := cut(tower, tower.Tiling, picture)
	if err != nil {
		return runner.Prompt{}, err
	}
	return patches(tower.Tiling, c.tiles()...), nil
}

// patches lays tiles of one size end to end. Each is a sequence, so a batch is always whole tiles.
func patches(tiling *arch.Tiling, tiles ...preprocess.Tile) runner.Prompt {
	places := tiling.Places(tiles[0].Size)
	p := runner.Prompt{
		Length:    len(tiles) * len(places),
		Positions: slices.Repeat(places, len(tiles)),
		Job:       runner.Progress{Task: "prefill", Unit: "patches"},
		Supply: func(_ context.Context, from, to int) (map[string][]float32, error) {
			inputs := map[string][]float32{}
			for _, tile := range tiles[from/len(places) : to/len(places)] {
				for name, rows := range tiling.Inputs(tile.Size, tile.Values) {
					inputs[name] = append(inputs[name], rows...)
				}
			}
			return inputs, nil
		},
	}
	for start := len(places); start < p.Length; start += len(places) {
		p.Starts = append(p.Starts, start)
	}
	return p
}
