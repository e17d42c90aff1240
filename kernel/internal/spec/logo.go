package spec

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math"
)

// The logo is the Doppler effect: discs from a source that moves to the right,
// red behind it and Go's blue ahead. Lengths are in a square of side 64.
const logoSide = 64

var wavefronts = []struct {
	centre, radius float64
	colour         color.NRGBA
}{
	{32, 30, color.NRGBA{0xce, 0x32, 0x62, 0xff}},
	{37.5, 22.5, color.NRGBA{0x7a, 0x5c, 0xc0, 0xff}},
	{42.5, 15.5, color.NRGBA{0x00, 0xad, 0xd8, 0xff}},
	{47, 8, color.NRGBA{0xff, 0xff, 0xff, 0xff}},
}

// Logos returns the logo files under the names that Jupyter looks for.
func Logos() map[string][]byte {
	return map[string][]byte{"logo-32x32.png": logoPNG(32), "logo-64x64.png": logoPNG(64), "logo-svg.svg": logoSVG()}
}

func logoSVG() []byte {
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%[1]d" viewBox="0 0 %[1]d %[1]d">`, logoSide)
	for _, front := range wavefronts {
		svg = fmt.Appendf(svg, `<circle cx="%g" cy="%d" r="%g" fill="#%02x%02x%02x"/>`,
			front.centre, logoSide/2, front.radius, front.colour.R, front.colour.G, front.colour.B)
	}
	return append(svg, "</svg>\n"...)
}

func logoPNG(side int) []byte {
	picture := image.NewNRGBA(image.Rect(0, 0, side, side))
	pixel := logoSide / float64(side)
	for y := range side {
		for x := range side {
			picture.SetNRGBA(x, y, logoColour((float64(x)+0.5)*pixel, (float64(y)+0.5)*pixel, pixel))
		}
	}
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, picture) // a picture that is not empty always encodes into memory
	return encoded.Bytes()
}

// logoColour is the colour of the pixel centred on x, y, with edges smoothed over its width.
func logoColour(x, y, pixel float64) color.NRGBA {
	mixed := wavefronts[0].colour
	mixed.A = 0
	for _, front := range wavefronts {
		cover := max(0, min(1, 0.5+(front.radius-math.Hypot(x-front.centre, y-logoSide/2))/pixel))
		mix := func(under, over uint8) uint8 {
			return uint8(math.Round(float64(under) + cover*(float64(over)-float64(under))))
		}
		over := front.colour
		mixed = color.NRGBA{mix(mixed.R, over.R), mix(mixed.G, over.G), mix(mixed.B, over.B), mix(mixed.A, over.A)}
	}
	return mixed
}
