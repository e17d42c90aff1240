package notebook

import (
	"encoding/base64"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/image/draw"
	"golang.org/x/sys/unix"

	"github.com/dopplernb/dopplernb/kernel/display"
)

// ANSI styles.
const (
	bold   = "1"
	dim    = "2"
	red    = "31"
	yellow = "33"
	cyan   = "36"
)

// logInterval is how often a log gets a line for a display that keeps changing.
const logInterval = 10 * time.Second

// Console shows a notebook as it runs: on a terminal with colours, pictures and
// progress bars redrawn in place, and anywhere else as a plain log.
type Console struct {
	writer io.Writer
	// columns and rows are zero for a log.
	columns, rows int
	coloured      bool
	// hurry is closed when nothing more is to be written.
	hurry <-chan struct{}

	midLine bool
	// live are the displays that can still be replaced, with nothing written after them.
	live []liveDisplay
	// drawn counts the terminal lines that they take, and logged is when a log last showed them.
	drawn  int
	logged time.Time
}

type liveDisplay struct {
	id, text string
	changed  bool
}

// NewConsole writes to a terminal or, if writer is anything else, a log.
func NewConsole(writer io.Writer) *Console {
	c := &Console{writer: writer}
	if file, isFile := writer.(*os.File); isFile && os.Getenv("TERM") != "dumb" {
		if size, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ); err == nil {
			c.columns, c.rows, c.coloured = int(size.Col), int(size.Row), os.Getenv("NO_COLOR") == ""
		}
	}
	return c
}

func (c *Console) code(count int, source string) {
	margin := fmt.Sprintf("[%d] ", count)
	for line := range strings.SplitSeq(strings.TrimRight(source, " \n"), "\n") {
		c.block(c.styled(dim, margin) + c.styled(cyan, strings.ReplaceAll(line, "\t", "    ")))
		margin = strings.Repeat(" ", len(margin))
	}
}

func (c *Console) endCell() {
	c.settle()
	c.endLine()
	c.write("\n")
}

func (c *Console) output(o *output) {
	if o.Transient.DisplayID != "" && o.Data[display.MIMEPNG] == nil {
		c.update(o.Transient.DisplayID, strings.TrimRight(o.form(display.MIMEText), "\n"))
		return
	}
	c.settle()
	switch o.Type {
	case "stream":
		if o.Stream == "stderr" {
			c.write(c.styled(yellow, o.Text))
		} else {
			c.write(o.Text)
		}
		c.midLine = !strings.HasSuffix(o.Text, "\n")
	case "error":
		c.block(c.styled(red, strings.Join(o.Traceback, "\n")))
	case "display_data", "execute_result":
		c.block(o.form(display.MIMEText))
		c.picture(o.form(display.MIMEPNG))
	}
}

// update shows the new text of a display that may change again.
func (c *Console) update(id, text string) {
	index := slices.IndexFunc(c.live, func(shown liveDisplay) bool { return shown.id == id })
	if index < 0 {
		index = len(c.live)
		if c.live = append(c.live, liveDisplay{id: id}); index == 0 {
			c.endLine()
			c.logged = time.Now()
		}
	}
	c.live[index].text, c.live[index].changed = text, true
	if c.columns > 0 {
		c.redraw()
	} else if time.Since(c.logged) > logInterval {
		c.logChanges()
	}
}

func (c *Console) redraw() {
	var lines []string
	for _, shown := range c.live {
		for line := range strings.SplitSeq(shown.text, "\n") {
			// A line that wrapped, or one scrolled off the screen, could not be gone back to.
			characters := []rune(line)
			lines = append(lines, string(characters[:min(len(characters), c.columns-1)]))
		}
	}
	lines = lines[max(0, len(lines)-max(1, c.rows-1)):]
	c.write(c.erasure() + strings.Join(lines, "\n") + "\n")
	c.drawn = len(lines)
}

// erasure moves the cursor back over the live displays and clears them.
func (c *Console) erasure() string {
	if c.drawn == 0 {
		return ""
	}
	return fmt.Sprintf("\x1b[%dF\x1b[J", c.drawn)
}

func (c *Console) logChanges() {
	for index, shown := range c.live {
		if shown.changed {
			c.block(shown.text)
		}
		c.live[index].changed = false
	}
	c.logged = time.Now()
}

// settle writes the live displays for good, uncut, because something else is about to follow them.
func (c *Console) settle() {
	c.write(c.erasure())
	c.logChanges()
	c.live, c.drawn = nil, 0
}

// picture draws a PNG with half blocks, each of which is two square pixels.
func (c *Console) picture(encoded string) {
	if !c.coloured || c.columns == 0 || encoded == "" {
		return
	}
	source, err := png.Decode(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
	if err != nil {
		return
	}
	const maxWidth, maxHeight = 72, 48
	size := source.Bounds().Size()
	scale := min(1, float64(min(maxWidth, c.columns))/float64(size.X), maxHeight/float64(size.Y))
	small := image.NewRGBA(image.Rect(0, 0, max(1, int(scale*float64(size.X))), max(2, int(scale*float64(size.Y))&^1)))
	draw.Draw(small, small.Rect, image.NewUniform(color.White), image.Point{}, draw.Src)
	draw.BiLinear.Scale(small, small.Rect, source, source.Bounds(), draw.Over, nil)

	var text strings.Builder
	for y := 0; y < small.Rect.Dy(); y += 2 {
		for x := range small.Rect.Dx() {
			upper, lower := small.RGBAAt(x, y), small.RGBAAt(x, y+1)
			fmt.Fprintf(&text, "\x1b[38;2;%d;%d;%d;48;2;%d;%d;%dm▀", upper.R, upper.G, upper.B, lower.R, lower.G, lower.B)
		}
		text.WriteString("\x1b[0m\n")
	}
	c.write(text.String())
}

func (c *Console) styled(style, text string) string {
	if !c.coloured {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

// block writes text on lines of its own.
func (c *Console) block(text string) {
	c.endLine()
	c.write(strings.TrimSuffix(text, "\n") + "\n")
}

func (c *Console) endLine() {
	if c.midLine {
		c.write("\n")
	}
	c.midLine = false
}

// write ignores errors: a closed console must not cost the notebook its run.
// Nor may one that nobody reads, such as a pager's pipe, keep a hurried run from being saved.
func (c *Console) write(text string) {
	select {
	case <-c.hurry:
		return
	default:
	}
	written := make(chan struct{})
	go func() {
		defer close(written)
		fmt.Fprint(c.writer, text)
	}()
	select {
	case <-written:
	case <-c.hurry:
	}
}
