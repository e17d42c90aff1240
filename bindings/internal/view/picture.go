package view

import (
	"fmt"
	"image"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/engine/picture"
	"github.com/dopplernb/dopplernb/engine/tensor"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

// mostPanels bounds a gallery, and a grid of channels.
const mostPanels = 144

// VAE is a VAE's card.
func VAE(v *engine.VAE) *figure.Figure {
	c := v.Config
	names := figure.Table{Caption: "Names to trace or patch", Header: make([]string, 1), Folded: true}
	for _, name := range v.Names() {
		names.Rows = append(names.Rows, figure.Cells(name))
	}
	return figure.New(figure.Content{Title: c.Source, Parts: []figure.Part{facts(
		[2]string{"architecture", fmt.Sprintf("%s, %s parameters", c.Architecture, quantity.Scaled(float64(c.Parameters), ""))},
		[2]string{"latents", fmt.Sprintf("%s for every %d × %[2]d pixels", counted(c.LatentChannels, "channel"), c.Scale)},
		[2]string{"scaling", fmt.Sprintf("a factor of %g and a shift of %g", c.ScalingFactor, c.ShiftFactor)},
		[2]string{"weights", quantity.Bytes(c.WeightBytes) + " as " + c.Format},
		[2]string{"backend", v.Device().String()},
	), names}})
}

// Gallery shows pictures in a grid, each under its name if there are names.
func Gallery(pictures []*picture.Picture, names []string) (*figure.Figure, error) {
	switch {
	case len(pictures) == 0 || len(pictures) > mostPanels:
		return nil, fmt.Errorf("a gallery has 1 to %d pictures, not %d", mostPanels, len(pictures))
	case len(names) > 0 && len(names) != len(pictures):
		return nil, fmt.Errorf("got %s for %s", counted(len(names), "name"), counted(len(pictures), "picture"))
	}
	photos := figure.Photos{Names: append([]string(nil), names...)}
	for _, p := range pictures {
		if _, err := picture.FromImage(p); err != nil {
			return nil, err
		}
		photos.Images = append(photos.Images, p)
	}
	return figure.New(figure.Content{Parts: []figure.Part{photos}}), nil
}

// SideBySide shows two pictures, their difference and their PSNR. The second may have the padding that a VAE adds.
func SideBySide(reference, candidate image.Image) (*figure.Figure, error) {
	const mostPadding, levels = 127, 127.5
	want, err := picture.FromImage(reference)
	if err != nil {
		return nil, err
	}
	got, err := picture.FromImage(candidate)
	if err != nil {
		return nil, err
	}
	var notes []string
	size := want.Bounds().Max
	if extra := got.Bounds().Max.Sub(size); min(extra.X, extra.Y) < 0 || max(extra.X, extra.Y) > mostPadding {
		return nil, fmt.Errorf("%v cannot be compared with %v: Crop or Resize one", want, got)
	} else if extra != (image.Point{}) {
		notes = []string{fmt.Sprintf("The candidate's last %s and %s are left out.", counted(extra.X, "column"), counted(extra.Y, "line"))}
		got = got.Crop(0, 0, size.X, size.Y)
	}
	gap := got.Tensor().Clamp(-1, 1).Sub(want.Tensor().Clamp(-1, 1))
	largest := gap.Abs().Max().Item()
	// Grey is no difference, and black or white is four times the root mean square.
	gain := math.Ceil(1 / max(4*gap.Norm().Item()/math.Sqrt(float64(gap.Len())), 1e-6))
	difference, err := picture.FromTensor(gap.Mul(gain))
	if err != nil {
		return nil, err
	}
	title := fmt.Sprintf("PSNR %.1f dB; the largest difference is %s of 255 levels", got.PSNR(want), figure.Number(largest*levels))
	if largest == 0 {
		title, gain = "The pictures are the same", 1
	}
	return figure.New(figure.Content{Title: title, Notes: notes, Parts: []figure.Part{figure.Photos{
		Images: []image.Image{want, got, difference}, Names: []string{"reference", "candidate", fmt.Sprintf("difference × %.0f", gain)},
	}}}), nil
}

// Channels shows some channels of a feature map [C, H, W] on one colour scale: by default the first few.
func Channels(x *tensor.Tensor, channels []int) (*figure.Figure, error) {
	const shown, side = 12, 100
	if x == nil {
		return nil, errNilTensor
	}
	if len(x.Shape()) == 4 && x.Dim(0) == 1 {
		x = x.Select(0, 0)
	}
	if len(x.Shape()) != 3 || x.Len() == 0 || len(channels) > mostPanels {
		return nil, fmt.Errorf("got shape %v, but a feature map is [channels, height, width], of which at most %d channels are drawn", x.Shape(), mostPanels)
	}
	if channels = slices.Clone(channels); len(channels) == 0 {
		for c := range min(x.Dim(0), shown) {
			channels = append(channels, c)
		}
	}
	longest := float64(max(x.Dim(1), x.Dim(2)))
	axes := []figure.Axis{
		{Name: "channel", Length: len(channels)}, {Name: "y", Length: x.Dim(1)}, {Name: "x", Length: x.Dim(2)},
	}
	for _, c := range channels {
		axes[0].Numbers = append(axes[0].Numbers, (c+x.Dim(0))%x.Dim(0))
	}
	heat := figure.Array{
		Values: x.Take(0, channels).Floats(), Axes: axes, Layout: figure.Facets, ClipOutliers: true, Square: true,
		Width: max(1, side*float64(x.Dim(2))/longest), Height: max(1, side*float64(x.Dim(1))/longest),
	}
	return figure.New(figure.Content{Title: fmt.Sprintf("%s of %v", counted(len(channels), "channel"), x.Shape()), Parts: []figure.Part{heat}}), nil
}
