package figure

import (
	"image"
	"image/color"
	"image/draw"
	"math"
	"slices"

	"golang.org/x/image/vector"
)

// Lengths are in CSS pixels. A picture has density times as many, to stay sharp on dense screens.
const (
	density = 2
	margin  = 12
)

var (
	paper    = rgb(0xffffff)
	ink      = rgb(0x1f2328)
	faint    = rgb(0x59636e)
	frame    = rgb(0xb8c0c8)
	gridLine = rgb(0xe9ecef)
	blue     = rgb(0x2f74c0)
)

func rgb(hex uint32) color.RGBA {
	return color.RGBA{uint8(hex >> 16), uint8(hex >> 8), uint8(hex), 0xff}
}

// mix returns the colour that lies a share of the way from a to b.
func mix(a, b color.RGBA, share float64) color.RGBA {
	channel := func(a, b uint8) uint8 { return uint8(math.Round(float64(a) + share*(float64(b)-float64(a)))) }
	return color.RGBA{channel(a.R, b.R), channel(a.G, b.G), channel(a.B, b.B), 0xff}
}

type point struct{ x, y float64 }

type box struct{ left, top, right, bottom float64 }

func (b box) width() float64  { return b.right - b.left }
func (b box) height() float64 { return b.bottom - b.top }

func (b box) grown(by float64) box { return box{b.left - by, b.top - by, b.right + by, b.bottom + by} }

func (b box) moved(by point) box {
	return box{b.left + by.x, b.top + by.y, b.right + by.x, b.bottom + by.y}
}

func (b box) pixels() image.Rectangle {
	pixel := func(length float64) int { return int(math.Round(length * density)) }
	return image.Rect(pixel(b.left), pixel(b.top), pixel(b.right), pixel(b.bottom))
}

// drawing collects marks and the box around them. A part draws around any origin it likes, and labels fall where they
// may: nothing is painted until the whole size is known, so no margin has to be worked out beforehand.
type drawing struct {
	marks []mark
	box   box
}

// mark paints into the pixels of its box. In SVG it is its words or its outline, or else those pixels.
type mark struct {
	box     box
	paint   func(picture *image.RGBA, area image.Rectangle)
	words   *words
	outline func(at box) string
}

func (d *drawing) add(m mark) {
	if len(d.marks) == 0 {
		d.box = m.box
	}
	d.box = box{min(d.box.left, m.box.left), min(d.box.top, m.box.top), max(d.box.right, m.box.right), max(d.box.bottom, m.box.bottom)}
	d.marks = append(d.marks, m)
}

// Anchors say which point of a drawing is placed, as shares of its width and height.
var (
	topLeft, topCentre, bottomCentre = point{0, 0}, point{0.5, 0}, point{0.5, 1}
	middleLeft, centre, middleRight  = point{0, 0.5}, point{0.5, 0.5}, point{1, 0.5}
)

// place adds another drawing, with its anchor at (x, y).
func (d *drawing) place(other *drawing, anchor point, x, y float64) {
	by := point{x - other.box.left - anchor.x*other.box.width(), y - other.box.top - anchor.y*other.box.height()}
	for _, m := range other.marks {
		if m.words != nil && m.words.anchor == nil {
			m.words.anchor = &anchor
		}
		m.box = m.box.moved(by)
		d.add(m)
	}
}

func (d *drawing) below(other *drawing, gap float64) {
	d.place(other, topLeft, d.box.left, d.box.bottom+gap)
}

func (d *drawing) beside(other *drawing, gap float64) {
	d.place(other, topLeft, d.box.right+gap, d.box.top)
}

func (d *drawing) fill(b box, colour color.RGBA) {
	paint := func(picture *image.RGBA, area image.Rectangle) {
		draw.Draw(picture, area, image.NewUniform(colour), image.Point{}, draw.Src)
	}
	d.add(mark{box: b, paint: paint, outline: func(at box) string { return rectangle(at, colour) }})
}

// framed fills a box pixel by pixel, from each pixel's place as shares of the box, and puts a line around it.
func (d *drawing) framed(b box, colourAt func(x, y float64) color.RGBA) {
	d.fill(b.grown(0.5), frame)
	d.add(mark{box: b, paint: func(picture *image.RGBA, area image.Rectangle) {
		for y := range area.Dy() {
			for x := range area.Dx() {
				colour := colourAt((float64(x)+0.5)/float64(area.Dx()), (float64(y)+0.5)/float64(area.Dy()))
				picture.SetRGBA(area.Min.X+x, area.Min.Y+y, colour)
			}
		}
	}})
}

// stroke draws runs of points that lie within b as lines with round ends. A run of one is a dot.
func (d *drawing) stroke(b box, runs [][]point, radius float64, colour color.RGBA) {
	const mostOutlined = 1 << 14 // points, past which pixels are smaller
	m := mark{box: b, paint: func(picture *image.RGBA, area image.Rectangle) {
		raster := vector.NewRasterizer(area.Dx(), area.Dy())
		for _, run := range runs {
			for _, shape := range shapesOf(run, radius) {
				to := raster.MoveTo
				for _, p := range shape {
					to(float32((p.x-b.left)*density), float32((p.y-b.top)*density))
					to = raster.LineTo
				}
				raster.ClosePath()
			}
		}
		raster.Draw(picture, area, image.NewUniform(colour), image.Point{})
	}}
	if len(slices.Concat(runs...)) <= mostOutlined {
		m.outline = func(at box) string {
			return strokes(runs, point{at.left - b.left, at.top - b.top}, 2*radius, colour)
		}
	}
	if len(runs) > 0 {
		d.add(m)
	}
}

// shapesOf returns polygons that all wind the same way.
func shapesOf(run []point, radius float64) [][]point {
	shapes := [][]point{disc(run[0], radius)}
	for i := 1; i < len(run); i++ {
		shapes = append(shapes, segment(run[i-1], run[i], radius))
	}
	return shapes
}

func disc(at point, radius float64) []point {
	corners := make([]point, 12)
	for i := range corners {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / float64(len(corners)))
		corners[i] = point{at.x + radius*cos, at.y + radius*sin}
	}
	return corners
}

// segment returns the outline of a thick line, wound as a disc is.
func segment(a, b point, radius float64) []point {
	sin, cos := math.Sincos(math.Atan2(b.y-a.y, b.x-a.x))
	x, y := radius*sin, -radius*cos
	return []point{{a.x + x, a.y + y}, {b.x + x, b.y + y}, {b.x - x, b.y - y}, {a.x - x, a.y - y}}
}

// wrapped lays drawings side by side, in as many rows as a width needs.
func wrapped(drawings []*drawing, width, across, down float64) *drawing {
	whole, row := new(drawing), new(drawing)
	for i, d := range drawings {
		if i > 0 && row.box.width()+d.box.width() > width {
			whole.below(row, down)
			row = new(drawing)
		}
		row.beside(d, across)
	}
	whole.below(row, down)
	return whole
}

func (d *drawing) render() *image.RGBA {
	sheet := d.box.grown(margin)
	toOrigin := point{-sheet.left, -sheet.top}
	picture := image.NewRGBA(sheet.moved(toOrigin).pixels())
	draw.Draw(picture, picture.Rect, image.NewUniform(paper), image.Point{}, draw.Src)
	for _, m := range d.marks {
		m.paint(picture, m.box.moved(toOrigin).pixels())
	}
	return picture
}
