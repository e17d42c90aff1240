package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/internal/atomicfile"
	"github.com/dopplernb/dopplernb/kernel/display"
	"github.com/dopplernb/dopplernb/kernel/internal/link"
)

// How much output is kept for %output. The oldest goes first.
const (
	keptCells = 100
	keptBytes = 64 << 20
)

const (
	// recordBytes is about what a record takes besides its content.
	recordBytes = 256
	// longText is the size at which a record takes no more text, so that the start of a log can be dropped.
	longText = 64 << 10
)

// transcript is all that a cell printed and showed, before any limit cut it.
type transcript struct {
	count int
	// title is the first line of the cell.
	title   string
	records []*record
	// updatable finds the displays that have an id.
	updatable map[string]*record
	// cut says that the first records were dropped.
	cut bool
}

// record is text on a stream, or else a display.
type record struct {
	stream string
	text   []byte
	shown  link.Event
}

func (r *record) size() int { return recordBytes + len(r.text) + bundleSize(r.shown) }

// transcripts holds those of recent cells. Output is added to the last.
type transcripts struct {
	cells []*transcript
	bytes int
}

func (t *transcripts) begin(count int, code string) {
	const longestTitle = 60
	title, _, _ := strings.Cut(strings.TrimSpace(code), "\n")
	if title = strings.TrimSpace(title); len(title) > longestTitle {
		title = strings.ToValidUTF8(title[:longestTitle], "") + "…"
	}
	t.cells = append(t.cells, &transcript{count: count, title: title, updatable: map[string]*record{}})
	t.trim()
}

func (t *transcripts) last() *transcript { return t.cells[len(t.cells)-1] }

func (t *transcripts) print(stream string, text []byte) {
	if len(text) == 0 {
		return
	}
	cell := t.last()
	if n := len(cell.records); n == 0 || cell.records[n-1].stream != stream || len(cell.records[n-1].text) >= longText {
		cell.records = append(cell.records, &record{stream: stream})
		t.bytes += recordBytes
	}
	open := cell.records[len(cell.records)-1]
	open.text = append(open.text, text...)
	t.bytes += len(text)
	t.trim()
}

func (t *transcripts) show(event link.Event) {
	cell := t.last()
	place := cell.updatable[event.ID]
	if place == nil {
		place = &record{}
		cell.records = append(cell.records, place)
		t.bytes += recordBytes
	}
	if event.ID != "" {
		cell.updatable[event.ID] = place
	}
	t.bytes += bundleSize(event) - bundleSize(place.shown)
	place.shown = event
	t.trim()
}

// clear forgets what the last cell has taken off the page.
func (t *transcripts) clear() {
	cell := t.last()
	for len(cell.records) > 0 {
		t.dropFirstRecord(cell)
	}
	cell.cut = false
}

func (t *transcripts) trim() {
	for t.bytes > keptBytes || len(t.cells) > keptCells {
		if oldest := t.cells[0]; len(oldest.records) > 0 {
			t.dropFirstRecord(oldest)
		} else {
			t.cells = slices.Delete(t.cells, 0, 1)
		}
	}
}

func (t *transcripts) dropFirstRecord(cell *transcript) {
	t.bytes -= cell.records[0].size()
	delete(cell.updatable, cell.records[0].shown.ID)
	cell.records[0] = nil
	cell.records, cell.cut = cell.records[1:], true
}

// find returns an earlier cell by its count or, for zero, the latest that has output of its own.
func (t *transcripts) find(count int) (*transcript, error) {
	earlier := t.cells[:len(t.cells)-1]
	if count == 0 {
		for _, cell := range slices.Backward(earlier) {
			if len(cell.records) > 0 && !strings.HasPrefix(cell.title, "%output") {
				return cell, nil
			}
		}
		return nil, errors.New("no recent cell has any output")
	}
	if index := slices.IndexFunc(earlier, func(cell *transcript) bool { return cell.count == count }); index >= 0 {
		return earlier[index], nil
	}
	if count >= t.last().count {
		return nil, fmt.Errorf("this is cell %d, so cell %d is not an earlier one", t.last().count, count)
	}
	return nil, fmt.Errorf("the output of cell %d is gone: it is kept from cell %d on", count, t.cells[0].count)
}

// heading names the cell, whose number a reloaded page may never have learnt.
func (t *transcript) heading() string {
	switch {
	case t.cut:
		return fmt.Sprintf("Output of cell %d, without its start, which is no longer kept: %s", t.count, t.title)
	case len(t.records) == 0:
		return fmt.Sprintf("No output from cell %d: %s", t.count, t.title)
	}
	return fmt.Sprintf("Output of cell %d: %s", t.count, t.title)
}

// save writes the text, and each display's plain form on lines of its own.
func (t *transcript) save(file string) error {
	return atomicfile.Write(file, func(to io.Writer) error {
		lineOpen := false
		for _, r := range t.records {
			text := string(r.text)
			if r.stream == "" {
				text = plainForm(r.shown) + "\n"
				if lineOpen {
					text = "\n" + text
				}
			}
			fmt.Fprint(to, text)
			lineOpen = !strings.HasSuffix(text, "\n")
		}
		return nil
	})
}

func bundleSize(event link.Event) (size int) {
	for _, form := range event.Data {
		size += len(form)
	}
	return size
}

// plainForm is empty for a display that has none.
func plainForm(event link.Event) (text string) {
	_ = json.Unmarshal(event.Data[display.MIMEText], &text)
	return text
}
