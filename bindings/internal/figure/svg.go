package figure

import (
	"encoding/base64"
	"fmt"
	"image"
	"image/color"
	"strings"
)

func hex(c color.RGBA) string { return fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B) }

// svg writes the drawing in its own coordinates. With a title it stands alone, on paper.
func (d *drawing) svg(title string) string {
	var out strings.Builder
	sheet := d.box.grown(4)
	if title != "" {
		sheet = d.box.grown(margin)
	}
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" width="%.1f" height="%.1f" `+
		`viewBox="%.1f %.1f %.1[1]f %.1[2]f" font-family="Liberation Sans, Arial, Helvetica, sans-serif">`,
		sheet.width(), sheet.height(), sheet.left, sheet.top)
	if title != "" {
		fmt.Fprintf(&out, "<title>%s</title>%s", mapLines(title, escape), rectangle(sheet, paper))
	}
	for _, m := range d.marks {
		switch {
		case m.words != nil:
			out.WriteString(m.words.svg(m.box))
		case m.outline != nil:
			out.WriteString(m.outline(m.box))
		default:
			out.WriteString(m.embedded())
		}
	}
	return out.String() + "</svg>"
}

// spellsOut reports whether a PNG of the drawing has escapes for characters that a browser can draw.
func (d *drawing) spellsOut() bool {
	for _, m := range d.marks {
		if m.words != nil && m.words.spelledOut() {
			return true
		}
	}
	return false
}

func rectangle(b box, colour color.RGBA) string {
	return fmt.Sprintf(`<rect x="%.2f" y="%.2f" width="%.2f" height="%.2f" fill="%s"/>`,
		b.left, b.top, b.width(), b.height(), hex(colour))
}

// embedded returns a mark that is made of pixels.
func (m mark) embedded() string {
	picture := image.NewRGBA(image.Rectangle{Max: m.box.pixels().Size()})
	if picture.Rect.Empty() {
		return ""
	}
	m.paint(picture, picture.Rect)
	return fmt.Sprintf(`<image x="%.2f" y="%.2f" width="%.2f" height="%.2f" preserveAspectRatio="none" `+
		`href="data:image/png;base64,%s"/>`,
		m.box.left, m.box.top, m.box.width(), m.box.height(), base64.StdEncoding.EncodeToString(encode(picture)))
}

// words is a label as text, for a browser to draw.
type words struct {
	text    string
	face    *typeface
	colour  color.RGBA
	upright bool
	// anchor is the point of its box that it keeps to, where the browser's characters are narrower than their escapes.
	anchor *point
}

func (w words) spelledOut() bool { return w.face.spelled(w.text) != printable(w.text) }

func (w words) svg(b box) string {
	at := topLeft
	if w.anchor != nil {
		at = *w.anchor
	}
	along, x, y := at.x, b.left+at.x*b.width(), (b.top+b.bottom)/2
	length, turn, fit := b.width(), "", ""
	if w.upright {
		along, x, y = 1-at.y, (b.left+b.right)/2, b.top+at.y*b.height()
		length, turn = b.height(), " rotate(-90)"
	}
	if !w.spelledOut() { // a browser that lacks the font would overrun the box
		fit = fmt.Sprintf(` textLength="%.1f" lengthAdjust="spacingAndGlyphs"`, length)
	}
	return fmt.Sprintf(`<text transform="translate(%.1f %.1f)%s" dy="0.35em" text-anchor="%s" font-size="%g" `+
		`font-weight="%d" fill="%s" xml:space="preserve"%s>%s</text>`,
		x, y, turn, [...]string{"start", "middle", "end"}[int(2*along)], w.face.size, w.face.weight, hex(w.colour),
		fit, escape(w.text))
}

// strokes returns runs of points as one path with round ends, in which a run of one is a dot.
func strokes(runs [][]point, by point, width float64, colour color.RGBA) string {
	var path strings.Builder
	for _, run := range runs {
		path.WriteString("M")
		for _, p := range run {
			fmt.Fprintf(&path, "%.1f,%.1f ", p.x+by.x, p.y+by.y)
		}
		path.WriteString("h0")
	}
	return fmt.Sprintf(`<path d="%s" fill="none" stroke="%s" stroke-width="%g" stroke-linecap="round" `+
		`stroke-linejoin="round"/>`, &path, hex(colour), width)
}
