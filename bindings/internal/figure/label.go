package figure

import (
	"image"
	"image/color"
	"image/draw"
	"strings"
	"sync"
	"unicode"

	"codeberg.org/go-fonts/liberation/liberationsansbold"
	"codeberg.org/go-fonts/liberation/liberationsansregular"
	"golang.org/x/image/font"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"
)

// typeface loads its font at first use, so that a kernel that draws nothing starts no later.
type typeface struct {
	lock   sync.Mutex // a font.Face is not safe for concurrent use
	face   func() font.Face
	size   float64
	weight int
}

var (
	heading = newTypeface(liberationsansbold.TTF, 14, 700)
	strong  = newTypeface(liberationsansbold.TTF, 12, 700)
	body    = newTypeface(liberationsansregular.TTF, 12, 400)
	small   = newTypeface(liberationsansregular.TTF, 10.5, 400)
)

func newTypeface(file []byte, size float64, weight int) *typeface {
	return &typeface{size: size, weight: weight, face: sync.OnceValue(func() font.Face {
		parsed, err := opentype.Parse(file)
		if err != nil {
			panic(err)
		}
		face, err := opentype.NewFace(parsed, &opentype.FaceOptions{Size: size * density, DPI: 72})
		if err != nil {
			panic(err)
		}
		return face
	})}
}

// spelled spells out the characters that the font lacks, since empty boxes would all look alike.
func (t *typeface) spelled(text string) string {
	t.lock.Lock()
	defer t.lock.Unlock()
	return spellOut(text, func(r rune) bool {
		_, found := t.face().GlyphAdvance(r)
		return found && unicode.IsGraphic(r)
	})
}

// mask paints a line of text.
func (t *typeface) mask(text string) *image.Alpha {
	text = t.spelled(text)
	t.lock.Lock()
	defer t.lock.Unlock()
	face := t.face()
	ascent, descent := face.Metrics().Ascent.Ceil(), face.Metrics().Descent.Ceil()
	mask := image.NewAlpha(image.Rect(0, 0, font.MeasureString(face, text).Ceil(), ascent+descent))
	(&font.Drawer{Dst: mask, Src: image.Opaque, Face: face, Dot: fixed.P(0, ascent)}).DrawString(text)
	return mask
}

func label(text string, t *typeface, colour color.RGBA) *drawing {
	return forPixels.label(text, t, colour)
}

// medium is what a label is set for. A browser draws the characters that our font lacks, so there each gets the room
// of a character, and not of its escape.
type medium int

const (
	forPixels medium = iota
	forSVG
)

func (m medium) label(text string, t *typeface, colour color.RGBA) *drawing {
	return stencil(m.mask(text, t), words{text: text, face: t, colour: colour})
}

// mask is blank for an SVG, which uses only its size.
func (m medium) mask(text string, t *typeface) *image.Alpha {
	if m == forPixels {
		return t.mask(text)
	}
	const emojiWidth, widestSubstitute = 1.3, 1.2
	var known strings.Builder
	ems := 0.0
	for _, r := range printable(text) {
		switch {
		case t.spelled(string(r)) == string(r):
			known.WriteRune(r)
		case unicode.Is(unicode.So, r):
			ems += emojiWidth
		case !unicode.Is(unicode.Mn, r):
			ems++
		}
	}
	size := t.mask(known.String()).Rect
	if ems > 0 { // such a label is not squeezed into its box, and the browser may lack our font too
		size.Max.X = int(float64(size.Max.X)*widestSubstitute + ems*t.size*density)
	}
	return image.NewAlpha(size)
}

// upright is a label that reads from the bottom up.
func (m medium) upright(text string, t *typeface, colour color.RGBA) *drawing {
	level := m.mask(text, t)
	width, height := level.Rect.Dx(), level.Rect.Dy()
	turned := image.NewAlpha(image.Rect(0, 0, height, width))
	for y := range height {
		for x := range width {
			turned.SetAlpha(y, width-1-x, level.AlphaAt(x, y))
		}
	}
	return stencil(turned, words{text: text, face: t, colour: colour, upright: true})
}

func stencil(mask *image.Alpha, w words) *drawing {
	d := new(drawing)
	if mask.Rect.Empty() {
		return d
	}
	size := box{0, 0, float64(mask.Rect.Dx()) / density, float64(mask.Rect.Dy()) / density}
	d.add(mark{box: size, words: &w, paint: func(picture *image.RGBA, area image.Rectangle) {
		draw.DrawMask(picture, area, image.NewUniform(w.colour), image.Point{}, mask, image.Point{}, draw.Over)
	}})
	return d
}

// wrap breaks text between words, into lines of at most this width.
func wrap(text string, t *typeface, width float64) []string {
	var lines []string
	for word := range strings.SplitSeq(text, " ") {
		last := len(lines) - 1
		if last >= 0 && label(lines[last]+" "+word, t, ink).box.width() <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, shorten(word, 120))
		}
	}
	return lines
}
