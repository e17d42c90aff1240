// Package picture holds colour pictures on the host, as a VAE takes and gives them, and reads and writes their files.
package picture

import (
	"errors"
	"fmt"
	"image"
	"image/color"
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/adopt"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

const channels = 3

// Picture is an immutable RGB picture in floating point. As an image.Image it is clamped and rounded to eight bits.
// It has at most 8192 × 8192 pixels, or as many in another shape.
type Picture struct {
	width, height int
	values        []float32 // [3, height, width], with black at −1 and white at 1
}

// FromTensor makes a picture of x [3, H, W] or [1, 3, H, W], in which black is −1 and white is 1.
func FromTensor(x *tensor.Tensor) (*Picture, error) {
	if x == nil {
		return nil, errors.New("the tensor is nil")
	}
	shape := x.Shape()
	if len(shape) == 4 && shape[0] == 1 {
		shape = shape[1:]
	}
	if len(shape) != 3 || shape[0] != channels {
		return nil, fmt.Errorf("a picture is a tensor [3, height, width], but this one is %v", x.Shape())
	}
	p := &Picture{width: shape[2], height: shape[1], values: adopt.Values(x)} // neither ever changes
	for i, value := range p.values {
		if value != value {
			return nil, fmt.Errorf("the picture has NaN in channel %d at line %d, column %d", i/(p.width*p.height), i/p.width%p.height, i%p.width)
		}
	}
	if err := host.CheckPicture(p.width, p.height); err != nil {
		return nil, err
	}
	return p, nil
}

// FromImage makes a picture of any image, at its full depth. What is transparent is laid over white.
func FromImage(source image.Image) (*Picture, error) {
	if err := host.CheckImage(source); err != nil {
		return nil, err
	}
	if p, ok := source.(*Picture); ok {
		return p, nil
	}
	bounds := source.Bounds()
	at := colours(source)
	return paint(bounds.Dx(), bounds.Dy(), func(x, y int) [channels]float32 {
		r, g, b, a := at(bounds.Min.X+x, bounds.Min.Y+y)
		level := func(c uint32) float32 { return float32(float64(c+math.MaxUint16-a)/math.MaxUint16*2 - 1) }
		return [channels]float32{level(r), level(g), level(b)}
	}), nil
}

func paint(width, height int, at func(x, y int) [channels]float32) *Picture {
	p := &Picture{width: width, height: height, values: make([]float32, channels*width*height)}
	for y := range height {
		for x := range width {
			for c, value := range at(x, y) {
				p.values[(c*height+y)*width+x] = value
			}
		}
	}
	return p
}

func (p *Picture) pixel(x, y int) [channels]float32 {
	i, plane := y*p.width+x, p.width*p.height
	return [channels]float32{p.values[i], p.values[plane+i], p.values[2*plane+i]}
}

// Tensor returns the picture as [3, H, W], before clamping, with black at −1 and white at 1 as diffusers has them.
func (p *Picture) Tensor() *tensor.Tensor { return tensor.New(p.values, channels, p.height, p.width) }

func (p *Picture) String() string {
	return fmt.Sprintf("a picture of %d × %d pixels", p.width, p.height)
}

// Bounds has its corner at the origin.
func (p *Picture) Bounds() image.Rectangle { return image.Rect(0, 0, p.width, p.height) }

// ColorModel is color.RGBAModel.
func (p *Picture) ColorModel() color.Model { return color.RGBAModel }

// Opaque is true: a picture has no alpha channel.
func (p *Picture) Opaque() bool { return true }

// At returns a pixel as a color.RGBA.
func (p *Picture) At(x, y int) color.Color {
	if !image.Pt(x, y).In(p.Bounds()) {
		return color.RGBA{}
	}
	pixel := p.pixel(x, y)
	level := func(c int) uint8 { return uint8(math.RoundToEven(brightness(pixel[c]) * math.MaxUint8)) }
	return color.RGBA{R: level(0), G: level(1), B: level(2), A: math.MaxUint8}
}

// brightness is a value clamped and taken to the range from 0 to 1.
func brightness(value float32) float64 { return float64(min(max(value, -1), 1))/2 + 0.5 }
