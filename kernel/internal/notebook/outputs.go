package notebook

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/kernel/display"
	"github.com/dopplernb/dopplernb/kernel/internal/link"
)

// output is the content of a message, of whichever type.
type output struct {
	Type   string `json:"-"`
	Stream string `json:"name"`
	Text   string
	// Data and Metadata stay encoded, so that numbers keep their digits.
	Data, Metadata map[string]json.RawMessage
	Transient      struct {
		DisplayID string `json:"display_id"`
	}
	Count int    `json:"execution_count"`
	State string `json:"execution_state"`
	// Payload is a reply's: the pages that %help shows.
	Payload []*output
	link.Failure

	// later is the text of the messages that continued a stream, kept apart so that a long log is joined only once.
	later []string
}

// form returns the output's text under a MIME type, or "".
func (o *output) form(mime string) string {
	var text string
	_ = json.Unmarshal(o.Data[mime], &text) // absent, or not text
	return text
}

// outputArea collects a cell's outputs as a front end would.
type outputArea struct {
	outputs []*output
	// clearing means that the next output replaces all the others.
	clearing bool
}

func (a *outputArea) add(next *output) {
	switch next.Type {
	case "clear_output":
		a.clearing = true
	case "update_display_data":
		if index := slices.IndexFunc(a.outputs, func(o *output) bool { return o.Transient == next.Transient }); index >= 0 {
			a.outputs[index].Data, a.outputs[index].Metadata = next.Data, next.Metadata
		}
	default:
		if a.clearing {
			a.outputs, a.clearing = nil, false
		}
		if last := len(a.outputs) - 1; last >= 0 && next.Type == "stream" && a.outputs[last].Stream == next.Stream {
			a.outputs[last].later = append(a.outputs[last].later, next.Text)
		} else {
			a.outputs = append(a.outputs, next)
		}
	}
}

// saved returns the outputs in nbformat's form.
func (a *outputArea) saved() []any {
	saved := []any{}
	for _, o := range a.outputs {
		fields := object{"output_type": o.Type}
		switch o.Type {
		case "stream":
			fields["name"], fields["text"] = o.Stream, splitLines(o.Text+strings.Join(o.later, ""))
		case "error":
			fields["ename"], fields["evalue"], fields["traceback"] = o.Name, o.Message, o.Traceback
		case "execute_result":
			fields["execution_count"] = o.Count
			fallthrough
		default:
			data := object{}
			for mime, form := range o.Data {
				if data[mime] = form; strings.HasPrefix(mime, "text/") || mime == display.MIMESVG {
					data[mime] = splitLines(o.form(mime))
				}
			}
			fields["data"], fields["metadata"] = data, o.Metadata
		}
		saved = append(saved, fields)
	}
	return saved
}
