package picture

import (
	"errors"
	"fmt"
	"image"
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/host"
)

// Crop returns the part with that top left corner and size. It panics unless that lies inside the picture.
func (p *Picture) Crop(x, y, width, height int) *Picture {
	if width < 1 || height < 1 || !image.Rect(x, y, x+width, y+height).In(p.Bounds()) {
		panic(fmt.Errorf("cannot crop %d × %d pixels at (%d, %d) from %v", width, height, x, y, p))
	}
	return paint(width, height, func(i, j int) [channels]float32 { return p.pixel(x+i, y+j) })
}

// Resize returns the picture at another size, by Pillow's bilinear filter, which averages as it shrinks.
// It panics for a size that is empty, or larger than a picture can be.
func (p *Picture) Resize(width, height int) *Picture {
	if err := host.CheckPicture(width, height); err != nil {
		panic(err)
	}
	if width*p.height > height*p.width { // the smaller picture comes first
		return p.stretch(height, true).stretch(width, false)
	}
	return p.stretch(width, false).stretch(height, true)
}

// stretch resizes along one axis.
func (p *Picture) stretch(size int, upright bool) *Picture {
	width, height, old := size, p.height, p.width
	if upright {
		width, height, old = p.width, size, p.height
	}
	step := float64(old) / float64(size)
	reach := max(step, 1)
	return paint(width, height, func(x, y int) (mixed [channels]float32) {
		along := &x
		if upright {
			along = &y
		}
		centre, total := (float64(*along)+0.5)*step, float32(0)
		for *along = max(0, int(centre-reach)); *along < min(old, int(centre+reach)+1); *along++ {
			weight := float32(max(0, 1-math.Abs(float64(*along)+0.5-centre)/reach))
			total += weight
			for c, value := range p.pixel(x, y) {
				mixed[c] += weight * value
			}
		}
		return [channels]float32{mixed[0] / total, mixed[1] / total, mixed[2] / total}
	})
}

// PSNR is the peak signal-to-noise ratio against a reference, in decibels, after clamping; +Inf if they are the same.
// It panics if their sizes differ.
func (p *Picture) PSNR(reference *Picture) float64 {
	if reference == nil {
		panic(errors.New("PSNR: the reference is nil"))
	}
	if p.Bounds() != reference.Bounds() {
		panic(fmt.Errorf("PSNR: %v cannot be compared with %v: Crop the larger one", p, reference))
	}
	var squares float64
	for i, value := range p.values {
		gap := brightness(value) - brightness(reference.values[i])
		squares += gap * gap
	}
	return 10 * math.Log10(float64(len(p.values))/squares)
}
