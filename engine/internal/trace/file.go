package trace

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

const (
	traceKey     = "dopplernb.trace"
	traceVersion = 1
)

// header is the JSON under traceKey in a safetensors file's metadata. tools/trace_transformers.py writes it too.
type header struct {
	Version int      `json:"version"`
	Tokens  []int    `json:"tokens"` // none if the tensors are pictures, each [channels, height, width]
	Pieces  []string `json:"pieces"`
	Prompt  int      `json:"prompt"` // how many of the tokens ran in prefill
	Tensors []entry  `json:"tensors"`
	Rounded bool     `json:"rounded,omitempty"`
}

type entry struct {
	Name      string `json:"name"`
	Positions []int  `json:"positions,omitempty"` // all of them, in order, if absent
	ByKey     bool   `json:"by_key,omitempty"`    // stored as [heads, tokens, keys]
}

// Save writes the trace as a safetensors file, which holds each tensor as users see it.
func (t *Trace) Save(file string) error {
	h, tensors := t.stored("")
	text, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return weights.WriteSafetensors(file, tensors, map[string]string{traceKey: string(text)})
}

// stored returns the trace as a file has it, with a prefix to its tensors' names.
func (t *Trace) stored(prefix string) (header, []*weights.Tensor) {
	h := header{Version: traceVersion, Tokens: t.Tokens, Pieces: t.Pieces, Prompt: min(t.Prompt, len(t.Tokens)), Rounded: t.Rounded}
	var tensors []*weights.Tensor
	for _, record := range t.Records {
		e := entry{Name: record.Name, ByKey: record.Layout == runner.ByKey}
		if !slices.Equal(record.Positions, runner.Span(0, t.Length())) {
			e.Positions = record.Positions
		}
		h.Tensors = append(h.Tensors, e)
		tensors = append(tensors, stored(record, prefix+record.Name))
	}
	return h, tensors
}

// stored returns a record as a file has it. A trace may fill much of the host's memory, so it is written from where
// it lies, and a picture is turned round only as it is written.
func stored(record *runner.Record, name string) *weights.Tensor {
	over := func(values []float32, shape ...int) *weights.Tensor {
		data := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values))
		return weights.FromBytes(name, weights.F32, data, shape...)
	}
	if record.Layout == runner.ByPixel {
		p := record.Grid()
		return over(p.Data, p.Height*p.Width, p.Channels).Transposed().Reshaped(p.Channels, p.Height, p.Width)
	}
	x := record.Tensor()
	if record.Layout == runner.ByKey {
		return over(x.Floats(), x.Shape()...)
	}
	return over(record.Data, x.Shape()...)
}

// Read reads what Save or tools/trace_transformers.py wrote.
func Read(file string) (*Trace, error) {
	set, err := weights.Open(file)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	t, err := read(set)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return t, nil
}

func read(set *weights.Set) (*Trace, error) {
	text, ok := set.Metadata[traceKey]
	if _, several := set.Metadata[listKey]; several {
		return nil, errors.New("it holds a list of traces: read it with ReadTraces")
	}
	if !ok {
		return nil, fmt.Errorf("it is no trace, since its metadata lacks %s: "+
			"write one with Trace.Save or tools/trace_transformers.py", traceKey)
	}
	return readOne(set, []byte(text), "")
}

// readOne reads the trace of a header, whose tensors' names have a prefix.
func readOne(set *weights.Set, text []byte, prefix string) (*Trace, error) {
	var h header
	err := jsonfile.Decode(text, &h)
	switch length := len(h.Tokens); {
	case h.Version > traceVersion || err == nil && h.Version < 1:
		return nil, fmt.Errorf("the trace has format version %d, but this program reads version %d", h.Version, traceVersion)
	case err != nil:
		return nil, err
	case len(h.Pieces) != length || h.Prompt < min(length, 1) || h.Prompt > length:
		return nil, fmt.Errorf("the trace is corrupt: it has %d tokens, but %d pieces and a prompt of %d",
			length, len(h.Pieces), h.Prompt)
	}
	t := &Trace{Tokens: h.Tokens, Pieces: h.Pieces, Prompt: h.Prompt, Rounded: h.Rounded}
	if len(h.Tokens) == 0 {
		t.Rows, t.Prompt = graph.Pixels, 1
	}
	seen := map[string]bool{}
	for _, e := range h.Tensors {
		if seen[e.Name] {
			return nil, fmt.Errorf("tensor %s is listed twice", e.Name)
		}
		seen[e.Name] = true
		record, err := t.readRecord(set, e, prefix)
		if err != nil {
			return nil, err
		}
		t.Records = append(t.Records, record)
	}
	return t, nil
}

func (t *Trace) readRecord(set *weights.Set, e entry, prefix string) (*runner.Record, error) {
	values, err := set.Get(prefix + e.Name)
	if err != nil {
		return nil, err
	}
	positions := runner.Span(0, t.Length())
	if e.Positions != nil {
		if positions, err = names.Resolve("position", e.Positions, len(t.Tokens)); err != nil {
			return nil, fmt.Errorf("tensor %s: %w", e.Name, err)
		}
	}
	shape, layout := values.Shape, runner.ByRow
	fits := len(shape) >= 2 && shape[0] == len(positions)
	switch {
	case e.ByKey:
		layout, fits = runner.ByKey, len(shape) == 3 && shape[1] == len(positions) && shape[2] == len(t.Tokens)
	case t.Rows == graph.Pixels:
		layout, fits = runner.ByPixel, len(shape) == 3 && len(positions) == 1
	}
	if !fits || values.Size() == 0 {
		return nil, fmt.Errorf("tensor %s has shape %v, which does not fit %d positions of %d tokens",
			e.Name, shape, len(positions), len(t.Tokens))
	}
	record := runner.RecordOf(e.Name, runner.Adopt(values.Floats(), shape...), layout)
	record.Positions = positions
	return record, nil
}
