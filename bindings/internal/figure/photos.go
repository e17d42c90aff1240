package figure

import (
	"encoding/base64"
	"fmt"
	"image"
	"math"

	"golang.org/x/image/draw"

	"github.com/dopplernb/dopplernb/kernel/display"
)

// Photos is pictures side by side, in as many rows as they need, each under its name.
type Photos struct {
	Images []image.Image // none is empty
	Names  []string      // nil, or one for each image
}

const photoGap = 8

// across returns how many pictures a row has.
func (p Photos) across() int {
	const mostAcross = 6
	rows := (len(p.Images) + mostAcross - 1) / mostAcross
	return (len(p.Images) + rows - 1) / rows
}

// zoom returns how large a picture is shown, and whether each of its pixels then has whole pixels of the figure,
// as it does where that costs little room.
func (p Photos) zoom(bounds image.Rectangle) (zoom float64, whole bool) {
	const least, most = 128, 512
	room := min(most, math.Floor(panelsWidth/float64(p.across()))-photoGap)
	longest := float64(max(bounds.Dx(), bounds.Dy()))
	zoom = min(math.Ceil(least/longest), room/longest)
	if snapped := math.Floor(zoom*density) / density; snapped >= 0.75*zoom {
		return snapped, true
	}
	return zoom, false
}

func zoomed(bounds image.Rectangle, zoom float64) box {
	return box{0, 0, max(1, zoom*float64(bounds.Dx())), max(1, zoom*float64(bounds.Dy()))}
}

func (p Photos) draw() *drawing {
	whole, row := new(drawing), new(drawing)
	for i, source := range p.Images {
		bounds := source.Bounds()
		zoom, sharp := p.zoom(bounds)
		var scaler draw.Scaler = draw.CatmullRom
		if sharp {
			scaler = draw.NearestNeighbor
		}
		area := zoomed(bounds, zoom)
		panel := new(drawing)
		panel.add(mark{box: area, paint: func(picture *image.RGBA, to image.Rectangle) {
			scaler.Scale(picture, to, source, bounds, draw.Over, nil)
		}})
		if p.Names != nil {
			panel.place(label(Name(p.Names[i]), strong, ink), bottomCentre, area.width()/2, -4)
		}
		row.beside(panel, photoGap)
		if (i+1)%p.across() == 0 || i == len(p.Images)-1 {
			whole.below(row, photoGap)
			row = new(drawing)
		}
	}
	return whole
}

func (p Photos) live() widget {
	photos := make([]object, len(p.Images))
	for i, source := range p.Images {
		bounds := source.Bounds()
		zoom, _ := p.zoom(bounds)
		if zoom*density < 1 { // no more pixels than a dense screen shows
			small := image.NewRGBA(zoomed(bounds, zoom).pixels())
			draw.CatmullRom.Scale(small, small.Rect, source, bounds, draw.Src, nil)
			source = small
		}
		photos[i] = photo(encode(source), describe(bounds), zoomed(bounds, zoom).width())
		photos[i]["enlarged"] = zoom > 1
		if p.Names != nil {
			photos[i]["name"], photos[i]["alt"] = Name(p.Names[i]), printable(p.Names[i])+": "+describe(bounds)
		}
	}
	return widget{"photos", photos}
}

func photo(encoded []byte, alt string, width float64) object {
	return object{"png": base64.StdEncoding.EncodeToString(encoded), "name": "", "alt": alt, "width": width}
}

func describe(bounds image.Rectangle) string {
	return fmt.Sprintf("%d × %d pixels", bounds.Dx(), bounds.Dy())
}

// Exact shows a picture that is not empty, pixel for pixel. JupyterLab gives a PNG no alt text, so a script shows
// it there, unless a second copy would cost too much.
func Exact(picture image.Image) display.Bundle {
	const largestCopied = 2 << 20
	encoded, alt := encode(picture), "a picture of "+describe(picture.Bounds())
	bundle := display.PNG(encoded, alt)
	if len(encoded) <= largestCopied {
		shown := widget{"photos", []object{photo(encoded, alt, float64(picture.Bounds().Dx()))}}
		bundle.Data[mimeScript] = new(Figure).script([]widget{shown})
	}
	return bundle
}

func (p Photos) text() string {
	lines := make([]string, len(p.Images))
	for i, source := range p.Images {
		lines[i] = describe(source.Bounds())
		if p.Names != nil {
			lines[i] = printable(p.Names[i]) + ": " + lines[i]
		}
	}
	return joinLines(lines)
}
