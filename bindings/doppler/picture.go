package doppler

import (
	"image"

	"github.com/dopplernb/dopplernb/bindings/internal/view"
	"github.com/dopplernb/dopplernb/engine/picture"
)

// Picture is an immutable RGB picture, and an image.Image. It shows inline, and has Tensor, Save, Crop, Resize and PSNR.
type Picture = picture.Picture

// ReadImage reads a PNG or JPEG file. It is turned upright as its EXIF data says, and what is transparent is laid over white.
func ReadImage(file string) *Picture { return must(picture.Read(file)) }

// NewPicture makes a picture of a tensor [3, H, W], in which black is −1 and white is 1.
func NewPicture(x *Tensor) *Picture { return must(picture.FromTensor(x)) }

// Gallery draws pictures in a grid, each under its name if names are given.
func Gallery(pictures []*Picture, names ...string) *Figure {
	return must(view.Gallery(pictures, names))
}

// SideBySide draws two pictures with their difference and their PSNR. Padding that Encode gave the second is left out.
func SideBySide(reference, candidate image.Image) *Figure {
	return must(view.SideBySide(reference, candidate))
}

// Channels draws channels of a feature map or of latents, [C, H, W], as a grid: those given, or the first twelve.
func Channels(x *Tensor, channels ...int) *Figure { return must(view.Channels(x, channels)) }
