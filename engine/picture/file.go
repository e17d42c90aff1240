package picture

import (
	"bufio"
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

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"

	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/internal/atomicfile"
)

// maxFileBytes is twice what the largest picture takes with four channels of 16 bits.
const maxFileBytes = 1 << 30

// Read reads a PNG, JPEG, WebP, BMP or TIFF file: grey, palette or colour, of 8 or 16 bits. It is turned upright as its
// EXIF or XMP data says, and what is transparent is laid over white. Colour profiles are not applied.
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
	const magicBytes = 32
	stream := bufio.NewReader(r)
	start, err := stream.Peek(magicBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	_, format, err := image.DecodeConfig(bytes.NewReader(start))
	if errors.Is(err, image.ErrFormat) {
		return nil, errors.New("it is not a PNG, JPEG, WebP, BMP or TIFF file: convert it to one of them")
	}
	file, err := io.ReadAll(io.LimitReader(stream, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(file) > maxFileBytes {
		return nil, fmt.Errorf("it is past the limit of %d MB for a picture's file", maxFileBytes>>20)
	}
	if format == "bmp" {
		file = plainBMP(file)
	}
	// The header comes first, so that a false size cannot exhaust memory.
	config, _, err := image.DecodeConfig(bytes.NewReader(file))
	if err != nil {
		return nil, explain(format, err)
	}
	if err := host.CheckPicture(config.Width, config.Height); err != nil {
		return nil, err
	}
	source, err := decodePixels(file, format, config)
	if err != nil {
		return nil, explain(format, err)
	}
	p, err := FromImage(source)
	if err != nil {
		return nil, err
	}
	return p.upright(orientation(file, format)), nil
}

func decodePixels(file []byte, format string, config image.Config) (image.Image, error) {
	switch format {
	case "webp":
		return decodeWebP(file, image.Rect(0, 0, config.Width, config.Height))
	case "tiff":
		return decodeTIFF(file)
	}
	source, _, err := image.Decode(bytes.NewReader(file))
	return source, err
}

// explain tells a file that is not supported from one that is broken.
func explain(format string, err error) error {
	if errors.Is(err, bmp.ErrUnsupported) {
		err = fmt.Errorf("%w, such as one with run lengths or 16 bits a pixel", err)
	}
	if errors.Is(err, bmp.ErrUnsupported) || errors.As(err, new(tiff.UnsupportedError)) ||
		errors.As(err, new(jpeg.UnsupportedError)) || errors.As(err, new(png.UnsupportedError)) {
		return fmt.Errorf("%w: save it as a plain PNG or JPEG file", err)
	}
	return fmt.Errorf("the %s file is broken or cut short: %w", strings.ToUpper(format), err)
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
