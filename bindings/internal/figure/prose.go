package figure

import (
	"fmt"
	"strings"
)

// Prose is lines of text, kept as they are.
type Prose string

func (p Prose) text() string { return mapLines(strings.ReplaceAll(string(p), "\t", "    "), printable) }

func (p Prose) html(page *strings.Builder) {
	fmt.Fprintf(page, `<pre style="white-space:pre-wrap;word-break:normal;overflow-wrap:anywhere;font-family:monospace;margin:4px 0;background:none;color:inherit">%s</pre>`, mapLines(p.text(), escape))
}

func (p Prose) live() widget { return widget{"prose", p.text()} }

func (p Prose) draw() *drawing {
	const width, lineHeight = 720, 16
	d, y := new(drawing), 0.0
	for paragraph := range strings.SplitSeq(p.text(), "\n") {
		for _, line := range wrap(paragraph, body, width) {
			if y < mostDrawn*lineHeight {
				d.place(label(line, body, ink), topLeft, 0, y)
			}
			y += lineHeight
		}
	}
	return d
}
