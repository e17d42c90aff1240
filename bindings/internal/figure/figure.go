// Package figure lays out heat maps, charts and tables, and renders them as PNG, HTML and plain text. It knows nothing of models.
//
// Pictures carry their own background, and tables take the page's colours, so both read well in light and dark themes.
// Every string is treated as untrusted, and escaped for the form it is shown in.
package figure

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"html"
	"image/png"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/bindings/internal/csvfile"
	"github.com/dopplernb/dopplernb/internal/atomicfile"
	"github.com/dopplernb/dopplernb/kernel/display"
)

// Part is a HeatMap, Chart, Table, Prose or Row.
type Part interface {
	draw() *drawing
	text() string
}

// writtenPart is shown as HTML, so that its text can be selected.
type writtenPart interface{ html(page *strings.Builder) }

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

// Figure is a picture or table that shows inline, prints as text and saves as PNG.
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

// Save writes the figure to a .png file, at twice its size on screen. A Table also saves as .csv, with every digit
// of its numbers, and an apostrophe before text that a spreadsheet would take for a formula.
func (f *Figure) Save(file string) error {
	switch strings.ToLower(filepath.Ext(file)) {
	case ".png":
		return atomicfile.Write(file, func(w io.Writer) error { return png.Encode(w, f.draw().render()) })
	case ".csv":
		if f.content.Records == nil {
			return fmt.Errorf("cannot save this figure as %s: only a Table saves as CSV, so use .png", file)
		}
		return csvfile.Write(file, f.content.Records)
	}
	return fmt.Errorf("cannot save a figure as %s: the name must end in .png, or for a Table in .csv", file)
}

// Bundle returns a figure as Jupyter shows it: a PNG if it is all pictures, and otherwise HTML.
func Bundle(f *Figure) display.Bundle {
	isWritten := func(p Part) bool { _, ok := p.(writtenPart); return ok }
	if len(f.content.Parts) == 0 || slices.ContainsFunc(f.content.Parts, isWritten) {
		return display.HTML(f.html(), f.String())
	}
	encoded, width := encode(f.draw())
	bundle := display.PNG(encoded, f.String())
	bundle.Metadata[display.MIMEPNG] = map[string]any{"width": width}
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
	fmt.Fprintf(&page, `<div style="font-size:14px;font-weight:600;%s">%s</div>`, f.content.Tone.style(), escape(f.content.Title))
	for _, note := range f.content.Notes {
		fmt.Fprintf(&page, `<div style="opacity:0.75">%s</div>`, escape(note))
	}
	for _, part := range f.content.Parts {
		if written, ok := part.(writtenPart); ok {
			written.html(&page)
			continue
		}
		encoded, width := encode(part.draw())
		fmt.Fprintf(&page, `<img alt="%s" width="%d" style="max-width:100%%;margin:6px 0" src="data:image/png;base64,%s">`,
			html.EscapeString(part.text()), width, base64.StdEncoding.EncodeToString(encoded))
	}
	return page.String() + "</div>"
}

// encode returns a PNG and its width on screen.
func encode(d *drawing) (encoded []byte, width int) {
	picture := d.render()
	var buffer bytes.Buffer
	_ = png.Encode(&buffer, picture) // it fails only for an empty picture, and ours have a margin
	return buffer.Bytes(), picture.Rect.Dx() / density
}

// Row is parts side by side.
type Row []Part

func (r Row) draw() *drawing {
	whole := new(drawing)
	for _, part := range r {
		whole.beside(part.draw(), 22)
	}
	return whole
}

func (r Row) text() string {
	var texts []string
	for _, part := range r {
		texts = append(texts, part.text())
	}
	return joinLines(texts)
}
