package autoencoder

import (
	"context"

	"github.com/dopplernb/dopplernb/engine/internal/pixels"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// tiled converts squares whose side is four times their overlap, and blends them. Lengths are in latents.
func (c conversion) tiled(ctx context.Context, from pixels.Grid, overlap int) (pixels.Grid, error) {
	in, out, scale := c.input.Zoom, c.output.Zoom, c.model.Latents.Scale
	height, width := from.Height/in, from.Width/in
	side, stride := 4*overlap, 3*overlap
	across, down := (width+stride-1)/stride, (height+stride-1)/stride
	to := pixels.Grid{Height: height * out, Width: width * out, Channels: c.output.Width(0)}
	to.Data = make([]float32, to.Height*to.Width*to.Channels)
	latest := make([]pixels.Grid, across) // each column's
	for i := range across * down {
		column := i % across
		top, left := i/across*stride, column*stride
		one := c
		one.OnProgress = func(p runner.Progress) {
			share := (float64(i) + float64(p.Done)/float64(p.Total)) / float64(across*down)
			p.Total = int64(height * width * scale * scale)
			p.Done = int64(share * float64(p.Total))
			c.Report(p)
		}
		tile, err := one.whole(ctx, from.Part(top*in, left*in, min(side, height-top)*in, min(side, width-left)*in))
		if err != nil {
			return to, err
		}
		if top > 0 {
			blendBelow(latest[column], tile, overlap*out)
		}
		if left > 0 {
			blendBeside(latest[column-1], tile, overlap*out)
		}
		latest[column] = tile
		for line := range min(stride*out, tile.Height) {
			copy(to.Line(top*out+line, left*out), tile.Line(line, 0)[:min(stride*out, tile.Width)*tile.Channels])
		}
	}
	return to, nil
}

// blendBelow fades a tile in over the last lines of the one above it.
func blendBelow(above, tile pixels.Grid, lines int) {
	lines = min(lines, above.Height, tile.Height)
	for i := range lines {
		fade(above.Line(above.Height-lines+i, 0), tile.Line(i, 0), float32(i)/float32(lines))
	}
}

// blendBeside fades a tile in over the last columns of the one to its left.
func blendBeside(left, tile pixels.Grid, columns int) {
	columns = min(columns, left.Width, tile.Width)
	for line := range tile.Height {
		for j := range columns {
			fade(left.Line(line, left.Width-columns+j), tile.Line(line, j)[:tile.Channels], float32(j)/float32(columns))
		}
	}
}

func fade(old, fresh []float32, share float32) {
	for i := range fresh {
		fresh[i] = old[i]*(1-share) + fresh[i]*share
	}
}
