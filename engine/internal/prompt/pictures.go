package prompt

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"image"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/preprocess"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// viewing is the pictures of one text. The tower reads a tile only when its tokens run, so not if the cache has them.
type viewing struct {
	model    *model.Model
	listener runner.Listener
	tiles    []viewedTile
	places   map[int]place // by the slot of each placeholder
}

type viewedTile struct {
	preprocess.Tile
	grid     image.Point
	features [][][]float32 // by feature and token; nil until the tower has run
}

// place is a token of a tile.
type place struct{ tile, token int }

// withPictures returns the prompt of a text whose placeholders stand for the tokens of some pictures, or of none.
func withPictures(
	ctx context.Context, m *model.Model, ids []int, cuts []cutPicture, listener runner.Listener,
) (runner.Prompt, error) {
	p, v := runner.Text(ids), &viewing{model: m, listener: listener}
	grids, err := v.placeTiles(ids, cuts)
	if err != nil || len(cuts) == 0 {
		return p, err
	}
	key := sha256.New()
	for _, c := range cuts {
		for _, tile := range c.tiles() {
			if err := ctx.Err(); err != nil {
				return p, err
			}
			_, _ = fmt.Fprint(key, tile.Size) // a hash takes any write
			key.Write(weights.Encode(weights.F32, tile.Values))
			v.tiles = append(v.tiles, viewedTile{Tile: tile, grid: c.grid})
		}
	}
	p.Key = string(key.Sum(nil))
	if m.TowerOptions != nil { // a patch in the tower may not do the same twice
		p.Key = rand.Text()
	}
	p.Positions = m.Vision.Positions(ids, grids)
	p.Optional, p.Supply = m.Vision.InputNames(), v.inputs
	p.Covers = func(slot int) bool {
		_, ok := v.places[slot]
		return ok
	}
	return p, nil
}

var errPlaceholders = errors.New("take the ids from ChatPrompt, and give this call the same Image options")

// placeTiles finds each tile's run of placeholders, and returns the tiles' grids.
func (v *viewing) placeTiles(ids []int, cuts []cutPicture) (grids []image.Point, err error) {
	wanted, found := 0, 0
	for _, c := range cuts {
		grids = append(grids, slices.Repeat([]image.Point{c.grid}, len(c.Tiles))...)
		wanted += len(c.Tiles) * c.grid.X * c.grid.Y
	}
	v.places = map[int]place{}
	var next place
	for slot, id := range ids {
		if id != v.model.Vision.Token {
			if next.token > 0 {
				return nil, fmt.Errorf("a picture's placeholders end early, at position %d: %w", slot, errPlaceholders)
			}
			continue
		}
		found++
		if next.tile < len(grids) {
			v.places[slot] = next
			next.token++
			if grid := grids[next.tile]; next.token == grid.X*grid.Y {
				next = place{tile: next.tile + 1}
			}
		}
	}
	if found != wanted {
		return nil, fmt.Errorf("the prompt has %d placeholders for pictures, but the %d pictures given need %d: %w",
			found, len(cuts), wanted, errPlaceholders)
	}
	return grids, nil
}

func (v *viewing) inputs(ctx context.Context, from, to int) (map[string][]float32, error) {
	tokens := make([][][]float32, to-from)
	for i := range tokens {
		at, ok := v.places[from+i]
		if !ok {
			continue
		}
		tile := &v.tiles[at.tile]
		if tile.features == nil {
			if err := v.read(ctx, tile); err != nil {
				return nil, fmt.Errorf("the vision tower, on a tile of %d×%d: %w", tile.Size.X, tile.Size.Y, err)
			}
			if total := int64(len(v.tiles)); total > 1 {
				v.listener.Report(runner.Progress{Task: "pictures", Unit: "tiles", Done: int64(at.tile + 1), Total: total})
			}
		}
		for _, feature := range tile.features {
			tokens[i] = append(tokens[i], feature[at.token])
		}
	}
	return v.model.Vision.Inputs(tokens), nil
}

// read gives a tile its features. The tower runs on one tile at a time, so that memory does not grow with the picture.
func (v *viewing) read(ctx context.Context, tile *viewedTile) error {
	tower, err := v.model.KeptTower(ctx)
	if err != nil {
		return err
	}
	if err := tower.Enter(); err != nil {
		return err
	}
	defer tower.Leave()
	vision := v.model.Vision
	features := make([][][]float32, len(vision.Features))
	work := runner.Work{Keep: vision.Features, Observe: func(rows runner.Rows) error {
		features[slices.Index(vision.Features, rows.Name)] = vision.Merge(tile.grid, rows.Data)
		return nil
	}}
	if err := tower.Runner.Run(ctx, patches(tower.Tiling, tile.Tile), work, v.listener.Quiet()); err != nil {
		return err
	}
	tile.features = features
	return nil
}
