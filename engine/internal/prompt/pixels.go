package prompt

import (
	"context"
	"fmt"
	"image"

	"github.com/dopplernb/dopplernb/engine/internal/arch/vae"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/pixels"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/picture"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Pixels checks a VAE's picture or latents, and returns their values with the name of the input that takes them.
func Pixels(m *model.Model, value any) (input string, p pixels.Grid, err error) {
	switch value := value.(type) {
	case *tensor.Tensor:
		p, err = readLatents(m, value)
		return vae.DecoderInput, p, err
	case image.Image:
		p, err = readImage(m, value)
		return vae.EncoderInput, p, err
	}
	return "", p, fmt.Errorf("a VAE takes a picture or a tensor of latents, but got %T", value)
}

func readLatents(m *model.Model, latents *tensor.Tensor) (p pixels.Grid, err error) {
	if latents == nil {
		return p, call.ErrNilTensor
	}
	given, channels, scale := latents.Shape(), m.Latents.Channels, m.Latents.Scale
	shape := given
	if len(shape) == 4 && shape[0] == 1 {
		shape = shape[1:]
	}
	switch {
	case len(shape) == 4:
		return p, fmt.Errorf("the latents have shape %v, which is a batch of %d: take one with Select(0, i)", given, shape[0])
	case len(shape) != 3:
		return p, fmt.Errorf("the latents have shape %v, but %s takes [%d, height, width]", given, m.Source, channels)
	case shape[0] != channels:
		return p, fmt.Errorf("the latents have shape %v, and so %d channels, but %s takes %d: "+
			"they belong to another VAE, or have their channels last", given, shape[0], m.Source, channels)
	}
	if err := host.CheckPicture(shape[2]*scale, shape[1]*scale); err != nil {
		return p, fmt.Errorf("the latents have shape %v: %w", given, err)
	}
	p = pixels.FromPlanes(latents.Floats(), shape[0], shape[1], shape[2])
	if at := p.FirstNotFinite(); at != "" {
		return p, fmt.Errorf("the latents have %s: whatever made them has overflowed", at)
	}
	return p, nil
}

func readImage(m *model.Model, source image.Image) (p pixels.Grid, err error) {
	if m.Graph.Node(vae.EncoderInput) == nil {
		return p, fmt.Errorf("%s has only the weights of a decoder, so it cannot encode", m.Source)
	}
	whole, err := picture.FromImage(source)
	if err != nil {
		return p, err
	}
	planes, scale := whole.Tensor(), m.Latents.Scale
	p = pixels.FromPlanes(planes.Floats(), planes.Dim(0), planes.Dim(1), planes.Dim(2))
	if at := p.FirstNotFinite(); at != "" {
		return p, fmt.Errorf("the picture has %s", at)
	}
	if p.Height%scale != 0 || p.Width%scale != 0 {
		p = p.Part(0, 0, (p.Height+scale-1)/scale*scale, (p.Width+scale-1)/scale*scale)
	}
	return p, nil
}

// Picture returns the prompt that gives one of a VAE's inputs those values.
// Where the device is the host, it first makes sure that there is room: running out would end the process.
func Picture(m *model.Model, input string, values pixels.Grid) (runner.Prompt, error) {
	const tensorsAtOnce, valueBytes = 3, 4
	zoom, scale := m.Graph.Node(input).Zoom, m.Latents.Scale
	p := runner.Prompt{Length: 1, Height: values.Height / zoom, Width: values.Width / zoom}
	p.Job = runner.Progress{Task: "decoding", Unit: "pixels", Total: int64(p.Height * p.Width * scale * scale)}
	if input == vae.EncoderInput {
		p.Job.Task, p.Optional = "encoding", []string{input}
	}
	p.Supply = func(context.Context, int, int) (map[string][]float32, error) {
		return map[string][]float32{input: values.Data}, nil
	}
	if m.Device.Info().Hardware {
		return p, nil
	}
	largest := 0
	for _, n := range m.Graph.Nodes {
		largest = max(largest, p.Shape(n).Width(0))
	}
	job := fmt.Sprintf("%s %d × %d pixels", p.Job.Task, p.Width*scale, p.Height*scale)
	if err := host.CheckMemory(job, int64(tensorsAtOnce*valueBytes*largest)); err != nil {
		return p, fmt.Errorf("%w: add the option Tiles(512), or use a smaller picture", err)
	}
	return p, nil
}
