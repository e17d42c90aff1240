package engine

import (
	"context"
	"errors"
	"fmt"
	"image"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/picture"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// accept checks a picture or latents, and says which half takes them.
func (v *VAE) accept(input any) (half, runner.Picture, error) {
	switch input := input.(type) {
	case *tensor.Tensor:
		p, err := v.acceptLatents(input)
		return decoder, p, err
	case image.Image:
		p, err := v.acceptImage(input)
		return encoder, p, err
	}
	return half{}, runner.Picture{}, fmt.Errorf("a VAE takes a picture or a tensor of latents, but got %T", input)
}

func (v *VAE) acceptLatents(latents *tensor.Tensor) (p runner.Picture, err error) {
	if latents == nil {
		return p, errNilTensor
	}
	shape, channels, scale := latents.Shape(), v.model.vae.Channels, v.model.vae.Scale
	if len(shape) == 4 && shape[0] == 1 {
		shape = shape[1:]
	}
	switch {
	case len(shape) == 4:
		return p, fmt.Errorf("the latents have shape %v, which is a batch of %d: take one with Select(0, i)", shape, shape[0])
	case len(shape) != 3:
		return p, fmt.Errorf("the latents have shape %v, but %s takes [%d, height, width]", latents.Shape(), v.model.family.name, channels)
	case shape[0] != channels:
		return p, fmt.Errorf("the latents have shape %v, and so %d channels, but %s takes %d: they belong to another VAE, or have their channels last",
			latents.Shape(), shape[0], v.model.family.name, channels)
	}
	if err := host.CheckPicture(shape[2]*scale, shape[1]*scale); err != nil {
		return p, fmt.Errorf("the latents have shape %v: %w", latents.Shape(), err)
	}
	p = runner.FromPlanes(latents.Floats(), shape[0], shape[1], shape[2])
	if at := firstNotFinite(p); at != "" {
		return p, fmt.Errorf("the latents have %s: whatever made them has overflowed", at)
	}
	return p, nil
}

func (v *VAE) acceptImage(source image.Image) (p runner.Picture, err error) {
	if v.model.nodes[encoder.input] == nil {
		return p, fmt.Errorf("%s has only the weights of a decoder, so it cannot encode", v.model.family.name)
	}
	whole, err := picture.FromImage(source)
	if err != nil {
		return p, err
	}
	planes, scale := whole.Tensor(), v.model.vae.Scale
	p = runner.FromPlanes(planes.Floats(), planes.Dim(0), planes.Dim(1), planes.Dim(2))
	if at := firstNotFinite(p); at != "" {
		return p, fmt.Errorf("the picture has %s", at)
	}
	if p.Height%scale != 0 || p.Width%scale != 0 {
		p = p.Part(0, 0, (p.Height+scale-1)/scale*scale, (p.Width+scale-1)/scale*scale)
	}
	return p, nil
}

// firstNotFinite describes the first value that is NaN or infinite, or returns "".
func firstNotFinite(p runner.Picture) string {
	i := slices.IndexFunc(p.Data, func(value float32) bool { return value-value != 0 })
	if i < 0 {
		return ""
	}
	return fmt.Sprintf("%v at [%d, %d, %d]", p.Data[i], i%p.Channels, i/p.Channels/p.Width, i/p.Channels%p.Width)
}

// paint runs one half, and needs work.Progress. Where the device is the host, it first makes sure that there is room: running out would end the process.
func (v *VAE) paint(ctx context.Context, h half, work runner.PictureWork) error {
	const tensorsAtOnce, valueBytes = 3, 4
	m, zoom := v.model, v.model.nodes[h.input].Zoom
	height, width := work.Picture.Height/zoom, work.Picture.Width/zoom
	task := fmt.Sprintf("%s %d × %d pixels", h.task, width*m.vae.Scale, height*m.vae.Scale)
	if !m.device.Info().Hardware {
		size := func(n *graph.Node) int { return n.Zoom * n.Zoom * n.Width(0) }
		widest := slices.MaxFunc(m.graph.Nodes, func(a, b *graph.Node) int { return size(a) - size(b) })
		if err := host.CheckMemory(task, int64(tensorsAtOnce*valueBytes*height*width*size(widest))); err != nil {
			return fmt.Errorf("%w: add the option Tiles(512), or use a smaller picture", err)
		}
	}
	work.Input = h.input
	err := m.runner.Paint(ctx, work)
	if err == nil {
		work.Progress(1)
	} else if !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%s: %w", task, err)
	}
	return err
}
