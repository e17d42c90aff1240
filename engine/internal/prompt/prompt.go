// Package prompt turns what a user gives a model, be it text, ids, a chat or pictures, into the rows of its graph.
package prompt

import (
	"context"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Read returns the prompt that a value stands for, by what the model's rows are.
func Read(ctx context.Context, m *model.Model, value any, s *call.Settings) (runner.Prompt, error) {
	if m.Graph.Rows == graph.Patches {
		return readTiles(m, value, s)
	}
	cuts, err := cutPictures(m, s.Pictures)
	if err != nil {
		return runner.Prompt{}, err
	}
	if m.Graph.Rows == graph.Pixels {
		input, pixels, err := Pixels(m, value)
		if err != nil {
			return runner.Prompt{}, err
		}
		return Picture(m, input, pixels)
	}
	ids, err := Tokens(m, value)
	if err != nil || m.Vision == nil {
		return runner.Text(ids), err
	}
	return withPictures(ctx, m, ids, cuts, s.Listener)
}
