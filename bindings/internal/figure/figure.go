// Package figure lays out heat maps, charts and tables, and renders them as plain text, as PNG, SVG or HTML, and as
// a script that answers to the pointer. It knows nothing of models.
//
// Pictures carry their own background, and the rest takes the page's colours, so all read well in any theme.
// Every string is treated as untrusted, and escaped for the form it is shown in.
package figure

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/image/draw"

	"github.com/dopplernb/dopplernb/bindings/internal/csvfile"
	"github.com/dopplernb/dopplernb/internal/atomicfile"
	"github.com/dopplernb/dopplernb/kernel/display"
)

// Part is an Array, Chart, FaultMap, Highlight, Lens, Photos, Prose, Row or Table.
type Part interface {
	draw() *drawing
	text() string
}

// writtenPart is shown as HTML, so that its text can be selected.
type writtenPart interface{ html(page *strings.Builder) }

// limitedPart may hold more than it shows, and then says so.
type limitedPart interface{ omitted() string }

// Content is what a figure holds, from top to bottom.
type Content struct {
	Title string
	Tone  Tone // the title's
	Notes []string
	Parts []Part
	// Text replaces the plain twin that is otherwise made from the rest.
	Text string
	// Records are what a .csv file gets, if the figure can be saved as one. Its parts have only rounded numbers.
	Records [][]string
}

// Figure is a picture or table that shows inline, prints as text and saves as PNG, SVG or HTML.
type Figure struct{ content Content }

// New returns the figure of some content.
func New(content Content) *Figure { return &Figure{content} }

// String returns the figure as plain text.
func (f *Figure) String() string {
	if f.content.Text != "" {
		return mapLines(strings.TrimRight(f.content.Text, "\n"), printable)
	}
	var lines []string
	for _, line := range append([]string{f.content.Title}, f.content.Notes...) {
		lines = append(lines, printable(line))
	}
	return joinLines(append(lines, Row(f.content.Parts).text()))
}

// Save writes the figure to a .png file, at twice its size on screen; to an .svg file; or to an .html file, a page that
// answers to the pointer as the notebook does. A Table also saves as .csv, with every digit of its numbers, and an
// apostrophe before text that a spreadsheet would take for a formula.
func (f *Figure) Save(file string) error {
	switch strings.ToLower(filepath.Ext(file)) {
	case ".png":
		return atomicfile.Write(file, func(w io.Writer) error { return png.Encode(w, f.draw().render()) })
	case ".svg":
		return atomicfile.WriteBytes(file, []byte(f.svg()))
	case ".html":
		return atomicfile.WriteBytes(file, []byte(f.page()))
	case ".csv":
		if f.content.Records == nil {
			return fmt.Errorf("cannot save this figure as %s: only a Table saves as CSV, so use .png", file)
		}
		return csvfile.Write(file, f.content.Records)
	}
	return fmt.Errorf("cannot save a figure as %s: the name must end in .png, .svg or .html (or a Table's .csv)", file)
}

// svg draws the figure for a browser, which has the characters that a PNG spells out.
func (f *Figure) svg() string {
	content := f.content
	content.Parts = each(content.Parts, setForSVG)
	return New(content).draw().svg(f.alt())
}

// setForSVG tells the parts whose layout follows their tokens' widths that a browser will draw them.
func setForSVG(part Part) Part {
	switch p := part.(type) {
	case Highlight:
		p.medium = forSVG
		return p
	case Array:
		p.medium = forSVG
		return p
	case Row:
		return Row(each(p, setForSVG))
	}
	return part
}

// mimeScript is the one type that JupyterLab runs in a trusted notebook and that nbconvert passes over. A script in
// text/html would cost every export its picture, since the sanitiser turns both the script and an img into text.
const mimeScript = "text/javascript"

const (
	longestAlt = 600
	mostBytes  = 4_950_000 // of a script and a picture together
)

func (f *Figure) alt() string { return cmp.Or(shorten(f.String(), longestAlt), "figure") }

// notes returns the figure's own, and what its parts say of their limits.
func (f *Figure) notes() []string {
	notes := slices.Clone(f.content.Notes)
	if note := Row(f.content.Parts).omitted(); note != "" {
		notes = append(notes, note)
	}
	return notes
}

// Bundle returns a figure as Jupyter shows it: a script, and for where that may not run, HTML if the figure is all
// written and otherwise a picture.
func Bundle(f *Figure) display.Bundle {
	script := meanwhile(func() string {
		if !slices.ContainsFunc(f.content.Parts, func(p Part) bool { _, isProse := p.(Prose); return !isProse }) {
			return ""
		}
		return f.script(each(f.content.Parts, live))
	})
	var bundle display.Bundle
	if slices.ContainsFunc(f.content.Parts, func(p Part) bool { _, isWritten := p.(writtenPart); return !isWritten }) {
		bundle = f.picture(script)
	} else {
		bundle = display.HTML(f.html(), f.String())
	}
	if script() != "" {
		bundle.Data[mimeScript] = script()
	}
	return bundle
}

// meanwhile starts some work, and returns the call that waits for it. A panic comes out of that call.
func meanwhile(work func() string) func() string {
	result := sync.OnceValue(work)
	go func() {
		defer func() { _ = recover() }()
		result()
	}()
	return result
}

// picture returns the figure as a PNG, with fewer pixels if the script leaves too little room for them.
func (f *Figure) picture(script func() string) display.Bundle {
	const leastRoom = 300_000
	d, text := f.draw(), f.String()
	picture := d.render()
	width, encoded := picture.Rect.Dx()/density, encode(picture)
	room := max(mostBytes-len(script())-len(text), leastRoom)
	for base64.StdEncoding.EncodedLen(len(encoded)) > room && min(picture.Rect.Dx(), picture.Rect.Dy()) > 1 {
		half := image.NewRGBA(image.Rectangle{Max: picture.Rect.Max.Div(2)})
		draw.ApproxBiLinear.Scale(half, half.Rect, picture, picture.Rect, draw.Src, nil)
		picture, encoded = half, encode(half)
	}
	bundle := display.PNG(encoded, text)
	bundle.Metadata[display.MIMEPNG] = map[string]any{"width": width, "alt": shorten(text, longestAlt)}
	if d.spellsOut() {
		if vector := f.svg(); base64.StdEncoding.EncodedLen(len(encoded))+len(vector) <= room {
			bundle.Data[display.MIMESVG] = vector
		}
	}
	return bundle
}

func (f *Figure) draw() *drawing {
	parts := new(drawing)
	for _, part := range f.content.Parts {
		parts.below(part.draw(), 14)
	}
	whole := new(drawing)
	width := max(parts.box.width(), 560)
	for _, line := range wrap(f.content.Title, heading, width) {
		whole.below(label(line, heading, f.content.Tone.colour()), 2)
	}
	for _, note := range f.content.Notes {
		for _, line := range wrap(note, body, width) {
			whole.below(label(line, body, faint), 3)
		}
	}
	whole.below(parts, 12)
	return whole
}

func (f *Figure) html() string {
	var page strings.Builder
	// The classes keep MathJax from taking tokens between dollar signs for formulas.
	page.WriteString(`<div class="tex2jax_ignore mathjax_ignore" style="font-size:13px;line-height:1.5">`)
	fmt.Fprintf(&page, `<div style="font-size:14px;%s"><b>%s</b></div>`,
		f.content.Tone.style(), escape(f.content.Title))
	for _, note := range f.content.Notes {
		fmt.Fprintf(&page, `<div style="opacity:0.75">%s</div>`, escape(note))
	}
	for _, part := range f.content.Parts {
		part.(writtenPart).html(&page)
	}
	return page.String() + "</div>"
}

// encode returns a picture that is not empty as a PNG.
func encode(picture image.Image) []byte {
	var buffer bytes.Buffer
	encoder := png.Encoder{}
	if size := picture.Bounds().Size(); size.X*size.Y > 2<<20 { // someone is waiting
		encoder.CompressionLevel = png.BestSpeed
	}
	_ = encoder.Encode(&buffer, picture) // it fails only for an empty picture
	return buffer.Bytes()
}

// Row is parts side by side, in as many rows as they need.
type Row []Part

func (r Row) draw() *drawing {
	const width = 1200
	return wrapped(each(r, Part.draw), width, 22, 14)
}

func (r Row) live() widget { return widget{"row", each(r, live)} }

func (r Row) omitted() string {
	var notes []string
	for _, part := range r {
		if limited, ok := part.(limitedPart); ok && limited.omitted() != "" {
			notes = append(notes, limited.omitted())
		}
	}
	return strings.Join(slices.Compact(notes), " ")
}

func (r Row) text() string {
	var texts []string
	for _, part := range r {
		texts = append(texts, part.text())
	}
	return joinLines(texts)
}
