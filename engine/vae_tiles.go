package engine

import (
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Tiles has a VAE work on squares of at most that many pixels a side, which overlap by a quarter and are blended as
// AutoencoderKL's tiled decoding blends them. That bounds the memory, but changes the result a little: norms and attention
// see only a tile. The side is rounded up to a multiple of four latents. For Decode and Encode.
func Tiles(side int) Option {
	return count("Tiles", inDecode, side, 1, func(s *settings) *int { return &s.tileSide })
}

// tiled converts a picture through one half: whole, or tile by tile if the settings say so and it is larger than one.
func (v *VAE) tiled(from runner.Picture, h half, s *settings, convert func(runner.Picture, func(float64)) (runner.Picture, error)) (runner.Picture, error) {
	scale, in, out := v.model.vae.Scale, v.model.nodes[h.input].Zoom, v.model.nodes[h.output]
	height, width := from.Height/in, from.Width/in // like all lengths here, in latents
	total := float64(height * width * scale * scale)
	report := func(done float64) {
		s.report(Progress{Task: h.task, Unit: "pixels", Done: int64(done * total), Total: int64(total)})
	}
	overlap := (s.tileSide-1)/(4*scale) + 1
	if s.tileSide == 0 || (max(height, width)+3)/4 <= overlap {
		return convert(from, report)
	}

	side, stride := 4*overlap, 3*overlap
	across, down := (width+stride-1)/stride, (height+stride-1)/stride
	to := runner.Picture{Height: height * out.Zoom, Width: width * out.Zoom, Channels: out.Width(0)}
	to.Data = make([]float32, to.Height*to.Width*to.Channels)
	latest := make([]runner.Picture, across) // each column's
	for i := range across * down {
		column := i % across
		top, left := i/across*stride, column*stride
		part := from.Part(top*in, left*in, min(side, height-top)*in, min(side, width-left)*in)
		tile, err := convert(part, func(done float64) { report((float64(i) + done) / float64(across*down)) })
		if err != nil {
			return to, err
		}
		if top > 0 {
			blendBelow(latest[column], tile, overlap*out.Zoom)
		}
		if left > 0 {
			blendBeside(latest[column-1], tile, overlap*out.Zoom)
		}
		latest[column] = tile
		for line := range min(stride*out.Zoom, tile.Height) {
			copy(to.Line(top*out.Zoom+line, left*out.Zoom), tile.Line(line, 0)[:min(stride*out.Zoom, tile.Width)*tile.Channels])
		}
	}
	return to, nil
}

// blendBelow fades a tile in over the last lines of the one above it.
func blendBelow(above, tile runner.Picture, lines int) {
	lines = min(lines, above.Height, tile.Height)
	for i := range lines {
		fade(above.Line(above.Height-lines+i, 0), tile.Line(i, 0), float32(i)/float32(lines))
	}
}

// blendBeside fades a tile in over the last columns of the one to its left.
func blendBeside(left, tile runner.Picture, columns int) {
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
