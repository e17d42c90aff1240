package session

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/dopplernb/dopplernb/kernel/internal/link"
	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

// piece is an output that waits to be published: text on a stream, or any other message.
type piece struct {
	stream string
	text   []byte

	messageType, displayID string
	content                protocol.Content
}

// output merges, caps and publishes what cells print and show. It belongs to the
// running cell, and between cells to the one that ran last.
type output struct {
	publish func(messageType string, parent protocol.Message, content any)

	mutex   sync.Mutex
	parent  protocol.Message
	silent  bool
	cell    cellOutput
	pending []piece
	kept    transcripts
	// partial holds, for each stream, the bytes of a character that the next write completes.
	partial map[string][]byte
}

func newOutput(publish func(string, protocol.Message, any)) *output {
	o := &output{publish: publish, cell: newCellOutput(0, mostLines), partial: map[string][]byte{}}
	o.kept.begin(0, "")
	return o
}

// begin gives later output to a request, or drops it until end if the request is silent.
func (o *output) begin(request protocol.Message, run link.Request, silent bool) {
	o.end()
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.silent = silent
	if silent {
		return
	}
	// A client that cannot prompt has no page to freeze, and its log may be all that is left of the run.
	lines := math.Inf(1)
	if run.AllowInput {
		lines = mostLines
	}
	o.parent, o.cell = request, newCellOutput(run.Count, lines)
	o.kept.begin(run.Count, run.Text)
}

// end publishes all that is due to the cell, with an account of what was dropped.
func (o *output) end() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for stream, unfinished := range o.partial { // or half a character would begin the next cell's output
		o.printLocked(stream, unfinished)
	}
	clear(o.partial)
	o.silent = false
	if skipped := o.cell.skipped; skipped.total > 0 {
		last := skipped.String()
		if left := skipped.total - len(last); left > 0 {
			o.notice("%d bytes of output were left out; %%output %d > FILE saves it all. It ended with:",
				left, o.cell.count)
		}
		o.appendText(o.cell.lastStream, []byte(last))
	}
	if o.cell.skippedDisplays > 0 {
		o.notice("%d displays were left out.", o.cell.skippedDisplays)
	}
	o.cell.skipped, o.cell.skippedDisplays = tail{}, 0
	o.flushLocked()
}

// print adds text to a stream, which is "stdout" or "stderr".
func (o *output) print(stream string, data []byte) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	data, o.partial[stream] = splitPartialRune(append(o.partial[stream], data...))
	o.printLocked(stream, data)
}

func (o *output) printLocked(stream string, data []byte) {
	if !o.silent && len(data) > 0 {
		o.kept.print(stream, data)
		o.offerText(stream, data)
	}
}

// offerText publishes as much of a text as the allowances leave room for.
func (o *output) offerText(stream string, data []byte) {
	cell := &o.cell
	if !cell.flooded {
		shown := cell.fitting(stream, data)
		o.appendText(stream, shown)
		if data = data[len(shown):]; len(data) > 0 {
			cell.flooded = true
			o.notice("Too much output. The cell goes on, and its last lines follow when it ends.")
		}
	}
	cell.lastStream = stream
	cell.skipped.add(data)
}

// failed keeps the cell's error with its output.
func (o *output) failed(failure *link.Failure) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.kept.print("stderr", []byte("\n"+strings.Join(failure.Traceback, "\n")+"\n"))
}

// replay shows an earlier cell's output in the running one, or saves it if a file is named.
func (o *output) replay(count int, file string) error {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	earlier, err := o.kept.find(count)
	if err != nil {
		return err
	}
	if file != "" {
		err = earlier.save(file)
	}
	if err != nil || o.silent {
		return err
	}
	o.offerText("stdout", []byte("["+earlier.heading()+"]\n"))
	if file != "" {
		o.offerText("stdout", []byte("Saved in "+file+"\n"))
		return nil
	}
	o.cell.count = earlier.count
	for _, r := range earlier.records {
		if r.stream != "" {
			o.offerText(r.stream, r.text)
		} else {
			still := link.Event{Data: r.shown.Data, Metadata: r.shown.Metadata}
			o.offerDisplay("display_data", still, protocol.Content{"transient": protocol.Content{}})
		}
	}
	return nil
}

// retract takes back the text last printed, if it is not yet published.
func (o *output) retract(stream string, data []byte) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if last := len(o.pending) - 1; last >= 0 && o.pending[last].stream == stream {
		o.pending[last].text = bytes.TrimSuffix(o.pending[last].text, data)
	}
}

// display shows a bundle, or replaces the one that this cell showed under the same id.
func (o *output) display(event link.Event) {
	o.show("display_data", event, protocol.Content{"transient": protocol.Content{}})
}

// result shows the value of a cell's last expression.
func (o *output) result(event link.Event, count int) {
	o.show("execute_result", event, protocol.Content{"execution_count": count})
}

func (o *output) show(messageType string, event link.Event, content protocol.Content) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if !o.silent {
		o.kept.show(event)
		o.offerDisplay(messageType, event, content)
	}
}

// offerDisplay publishes a display if the allowances leave room for it.
func (o *output) offerDisplay(messageType string, event link.Event, content protocol.Content) {
	id, replaces := o.cell.displayIDs[event.ID]
	// An update adds nothing to the notebook, and a cell has one result: only their size can refuse them.
	exempt := (replaces || messageType == "execute_result") && float64(bundleSize(event)) <= o.cell.displayBytes.most
	if !exempt && !o.cell.admits(event) {
		if o.cell.skippedDisplays++; o.cell.skippedDisplays == 1 {
			o.notice("Displays are too many or too large. The cell goes on without showing them all.")
		}
		return
	}

	content["data"], content["metadata"] = event.Data, event.Metadata
	if event.Metadata == nil {
		content["metadata"] = protocol.Content{}
	}
	if replaces {
		messageType = "update_display_data"
	} else if event.ID != "" {
		id = protocol.NewID()
		o.cell.displayIDs[event.ID] = id
	}
	if id != "" {
		content["transient"] = protocol.Content{"display_id": id}
		if waiting := slices.IndexFunc(o.pending, func(p piece) bool { return p.displayID == id }); waiting >= 0 {
			o.pending[waiting].content = content
			return
		}
	}
	o.enqueue(piece{messageType: messageType, displayID: id, content: content})
}

// clear empties the cell's output area, which also renews its allowances.
func (o *output) clear() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.silent {
		return
	}
	o.cell = newCellOutput(o.kept.last().count, o.cell.lines.most)
	o.kept.clear()
	o.enqueue(piece{messageType: "clear_output", content: protocol.Content{"wait": true}})
	o.pending = o.pending[len(o.pending)-1:] // nobody would see the rest
}

func (o *output) flush() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.flushLocked()
}

func (o *output) flushLocked() {
	for _, next := range o.pending {
		if next.stream == "" {
			o.publish(next.messageType, o.parent, next.content)
		} else if len(next.text) > 0 {
			o.publish("stream", o.parent, protocol.Content{"name": next.stream, "text": string(next.text)})
		}
	}
	o.pending = nil
}

func (o *output) notice(format string, arguments ...any) {
	o.appendText("stderr", fmt.Appendf(nil, "\n[%s]\n", fmt.Sprintf(format, arguments...)))
}

func (o *output) appendText(stream string, text []byte) {
	if last := len(o.pending) - 1; last >= 0 && o.pending[last].stream == stream {
		o.pending[last].text = append(o.pending[last].text, text...)
	} else {
		o.enqueue(piece{stream: stream, text: bytes.Clone(text)})
	}
}

func (o *output) enqueue(next piece) {
	if len(o.pending) == 0 {
		time.AfterFunc(o.cell.window(), o.flush)
	}
	o.pending = append(o.pending, next)
}

// splitPartialRune cuts off the last character of data if its final bytes are yet to come.
func splitPartialRune(data []byte) (whole, partial []byte) {
	for start := len(data) - 1; start >= max(0, len(data)-utf8.UTFMax); start-- {
		if utf8.RuneStart(data[start]) {
			if !utf8.FullRune(data[start:]) {
				return data[:start], bytes.Clone(data[start:])
			}
			break
		}
	}
	return data, nil
}
