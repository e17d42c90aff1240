// Package autoencoder takes a picture to latents, or latents to a picture, through one half of a VAE.
package autoencoder

import (
	"context"
	"errors"
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/pixels"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// conversion is a picture on its way through one half.
type conversion struct {
	model         *model.Model
	input, output *graph.Node
	runner.Listener
}

// Convert encodes a picture or decodes latents: whole, or in tiles if the settings say so and it is larger than one.
func Convert(ctx context.Context, m *model.Model, value any, s *call.Settings) (*tensor.Tensor, error) {
	input, from, err := prompt.Pixels(m, value)
	if err != nil {
		return nil, err
	}
	c := conversion{m, m.Graph.Node(input), m.Graph.Node(m.Given(input).Outputs[0]), s.Listener}
	var to pixels.Grid
	overlap := (s.TileSide-1)/(4*m.Latents.Scale) + 1
	if longest := max(from.Height, from.Width) / c.input.Zoom; s.TileSide == 0 || (longest+3)/4 <= overlap {
		to, err = c.whole(ctx, from)
	} else {
		to, err = c.tiled(ctx, from, overlap)
	}
	if err != nil {
		return nil, err
	}
	if at := to.FirstNotFinite(); at != "" {
		return nil, fmt.Errorf("%s has %s: trace the VAE to find the first tensor that does", c.output, at)
	}
	return runner.Adopt(to.Planes(), to.Channels, to.Height, to.Width), nil
}

func (c conversion) whole(ctx context.Context, from pixels.Grid) (to pixels.Grid, err error) {
	p, err := prompt.Picture(c.model, c.input.Name, from)
	if err != nil {
		return to, err
	}
	work := runner.Work{Keep: []string{c.output.Name}, Observe: func(rows runner.Rows) error {
		to = rows.Grid()
		return nil
	}}
	err = c.model.Runner.Run(ctx, p, work, c.Listener)
	if scale := c.model.Latents.Scale; err != nil && !errors.Is(err, ctx.Err()) {
		return to, fmt.Errorf("%s %d × %d pixels: %w", p.Job.Task, p.Width*scale, p.Height*scale, err)
	}
	return to, err
}
