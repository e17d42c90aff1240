package figure

import (
	"fmt"
	"image"
	"math"

	"golang.org/x/image/draw"
)

// Photos is pictures side by side, in as many rows as they need, each under its name.
type Photos struct {
	Images []image.Image // none is empty
	Names  []string      // nil, or one for each image
}

func (p Photos) draw() *drawing {
	const gap, mostAcross, least, most = 8, 6, 128, 512
	rows := (len(p.Images) + mostAcross - 1) / mostAcross
	across := (len(p.Images) + rows - 1) / rows
	room := min(most, math.Floor(panelsWidth/float64(across))-gap)
	whole, row := new(drawing), new(drawing)
	for i, source := range p.Images {
		bounds := source.Bounds()
		longest := float64(max(bounds.Dx(), bounds.Dy()))
		// Whole pixels of the figure for each of the picture's, where that costs little room.
		zoom := min(math.Ceil(least/longest), room/longest)
		var scaler draw.Scaler = draw.CatmullRom
		if snapped := math.Floor(zoom*density) / density; snapped >= 0.75*zoom {
			zoom, scaler = snapped, draw.NearestNeighbor
		}
		area := box{0, 0, max(1, zoom*float64(bounds.Dx())), max(1, zoom*float64(bounds.Dy()))}
		panel := new(drawing)
		panel.add(mark{area, func(picture *image.RGBA, to image.Rectangle) {
			scaler.Scale(picture, to, source, bounds, draw.Over, nil)
		}})
		if p.Names != nil {
			panel.place(label(p.Names[i], strong, ink), bottomCentre, area.width()/2, -4)
		}
		if row.beside(panel, gap); (i+1)%across == 0 || i == len(p.Images)-1 {
			whole.below(row, gap)
			row = new(drawing)
		}
	}
	return whole
}

func (p Photos) text() string {
	lines := make([]string, len(p.Images))
	for i, source := range p.Images {
		if lines[i] = fmt.Sprintf("%d × %d pixels", source.Bounds().Dx(), source.Bounds().Dy()); p.Names != nil {
			lines[i] = printable(p.Names[i]) + ": " + lines[i]
		}
	}
	return joinLines(lines)
}
