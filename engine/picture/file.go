package picture

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/internal/atomicfile"
)

// Read reads a PNG or JPEG file: grey, palette or colour, of 8 or 16 bits. It is turned upright as its EXIF data says,
// and what is transparent is laid over white. Colour profiles are not applied.
func Read(file string) (*Picture, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	p, err := decode(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return p, nil
}

func decode(r io.Reader) (*Picture, error) {
	var data bytes.Buffer
	// The header comes first, so that a false size cannot exhaust memory.
	config, format, err := image.DecodeConfig(io.TeeReader(r, &data))
	if errors.Is(err, image.ErrFormat) {
		return nil, errors.New("it is neither a PNG nor a JPEG file: convert it to one of them")
	}
	var source image.Image
	if err == nil {
		if err := host.CheckPicture(config.Width, config.Height); err != nil {
			return nil, err
		}
		if _, err = data.ReadFrom(r); err == nil {
			source, _, err = image.Decode(bytes.NewReader(data.Bytes()))
		}
	}
	if errors.As(err, new(jpeg.UnsupportedError)) || errors.As(err, new(png.UnsupportedError)) {
		return nil, fmt.Errorf("%w: save it as a plain PNG or JPEG file", err)
	} else if err != nil {
		return nil, fmt.Errorf("the %s file is broken or cut short: %w", strings.ToUpper(format), err)
	}
	p, err := FromImage(source)
	if err != nil {
		return nil, err
	}
	return p.upright(orientation(data.Bytes(), format)), nil
}

// colours returns a function that gives an image's premultiplied colours in 16 bits.
func colours(source image.Image) func(x, y int) (r, g, b, a uint32) {
	switch source := source.(type) {
	case *image.YCbCr:
		return func(x, y int) (r, g, b, a uint32) {
			cb, cr := chroma(source, x, y)
			red, green, blue := color.YCbCrToRGB(source.Y[source.YOffset(x, y)], cb, cr)
			return color.RGBA{R: red, G: green, B: blue, A: 0xff}.RGBA()
		}
	case image.RGBA64Image:
		return func(x, y int) (r, g, b, a uint32) { return source.RGBA64At(x, y).RGBA() }
	}
	return func(x, y int) (r, g, b, a uint32) { return source.At(x, y).RGBA() }
}

// chroma interpolates colour that is stored at half size, as libjpeg does. Package image repeats it, which frays coloured edges.
func chroma(m *image.YCbCr, x, y int) (cb, cr uint8) {
	// The other sample is the one that the pixel's other neighbour has.
	otherX, otherY := x, y
	if m.SubsampleRatio == image.YCbCrSubsampleRatio420 || m.SubsampleRatio == image.YCbCrSubsampleRatio422 {
		otherX = min(max(x-1+2*(x&1), m.Rect.Min.X), m.Rect.Max.X-1)
	}
	if m.SubsampleRatio == image.YCbCrSubsampleRatio420 || m.SubsampleRatio == image.YCbCrSubsampleRatio440 {
		otherY = min(max(y-1+2*(y&1), m.Rect.Min.Y), m.Rect.Max.Y-1)
	}
	own, beside, above, corner := m.COffset(x, y), m.COffset(otherX, y), m.COffset(x, otherY), m.COffset(otherX, otherY)
	mix := func(plane []uint8) uint8 {
		return uint8((9*int(plane[own]) + 3*int(plane[beside]) + 3*int(plane[above]) + int(plane[corner]) + 8) / 16)
	}
	return mix(m.Cb), mix(m.Cr)
}

// Save writes the picture as a PNG or JPEG file, by the name's extension.
func (p *Picture) Save(file string) error {
	switch strings.ToLower(filepath.Ext(file)) {
	case ".png":
		return atomicfile.Write(file, func(w io.Writer) error { return png.Encode(w, p) })
	case ".jpg", ".jpeg":
		return atomicfile.Write(file, func(w io.Writer) error { return jpeg.Encode(w, p, &jpeg.Options{Quality: 95}) })
	}
	return fmt.Errorf("%s: a picture is saved as .png or .jpg", file)
}
