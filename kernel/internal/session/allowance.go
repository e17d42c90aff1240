package session

import (
	"bytes"
	"math"
	"strings"
	"time"

	"github.com/dopplernb/dopplernb/kernel/internal/link"
)

// mergeWindow is the least that output waits for more, which keeps a loop that prints to 40 messages a second.
const mergeWindow = 25 * time.Millisecond

// allowance is a budget that a flood exhausts but a steady log, however long, does not.
type allowance struct {
	most, perSecond float64
	spent           float64
	updated         time.Time
}

// left is how much can be spent now.
func (a *allowance) left() float64 {
	now := time.Now()
	a.spent = max(0, a.spent-now.Sub(a.updated).Seconds()*a.perSecond)
	a.updated = now
	return a.most - a.spent
}

func (a *allowance) spend(amount int) bool {
	if float64(amount) > a.left() {
		return false
	}
	a.spent += float64(amount)
	return true
}

// cellOutput is the state of one cell's output area.
type cellOutput struct {
	// count is the number under which %output has what is left out.
	count int
	// lines keeps a browser's tab alive, and linesShown counts those that it has.
	lines      allowance
	linesShown int
	// The first two stay under the rates at which Jupyter's server itself starts to drop messages.
	textBytes, pieces, displayBytes allowance
	// displayIDs maps the worker's ids to ones that no other run of a cell has.
	displayIDs map[string]string
	lastStream string
	// flooded is set once text is being dropped, and skipped is the end of that text.
	flooded         bool
	skipped         tail
	skippedDisplays int
}

// mostLines is how many lines a cell may print at once while someone watches.
const mostLines = 20_000

func newCellOutput(count int, lines float64) cellOutput {
	return cellOutput{
		count:        count,
		lines:        allowance{most: lines, perSecond: 20},
		textBytes:    allowance{most: 1 << 20, perSecond: 4 << 10},
		pieces:       allowance{most: 2000, perSecond: 10},
		displayBytes: allowance{most: 64 << 20, perSecond: 256 << 10},
		displayIDs:   map[string]string{},
	}
}

// fitting spends the allowances on text for a stream, and returns as many whole lines of it as they allow.
func (c *cellOutput) fitting(stream string, text []byte) []byte {
	if c.lastStream != stream && !c.pieces.spend(1) {
		return nil
	}
	size := 0
	for line := range bytes.Lines(text) {
		if !c.textBytes.spend(len(line)) || line[len(line)-1] == '\n' && !c.lines.spend(1) {
			break
		}
		size += len(line)
	}
	c.linesShown += bytes.Count(text[:size], []byte("\n"))
	return text[:size]
}

// window is how long output waits for more. A browser lays out all of a cell's text again whenever some is added,
// so a long log is sent less often.
func (c *cellOutput) window() time.Duration {
	const perLine, longest = 100 * time.Microsecond, 2 * time.Second
	if math.IsInf(c.lines.most, 1) {
		return mergeWindow
	}
	return min(mergeWindow+time.Duration(c.linesShown)*perLine, longest)
}

// admits spends the allowances on a display. One that is only text is as heavy as that text printed.
func (c *cellOutput) admits(event link.Event) bool {
	if len(event.Data) == 1 && !c.lines.spend(strings.Count(plainForm(event), "\n")) {
		return false
	}
	return c.pieces.spend(1) && c.displayBytes.spend(bundleSize(event))
}
