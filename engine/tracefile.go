package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

const (
	traceKey     = "dopplernb.trace"
	traceVersion = 1
)

// traceHeader is the JSON under traceKey in a safetensors file's metadata. tools/trace_transformers.py writes it too.
type traceHeader struct {
	Version int          `json:"version"`
	Tokens  []int        `json:"tokens"`
	Pieces  []string     `json:"pieces"`
	Prompt  int          `json:"prompt"` // how many of the tokens ran in prefill
	Tensors []traceEntry `json:"tensors"`
}

type traceEntry struct {
	Name      string `json:"name"`
	Positions []int  `json:"positions,omitempty"` // all of them, in order, if absent
	ByKey     bool   `json:"by_key,omitempty"`    // stored as [heads, tokens, keys]
}

// Save writes the trace as a safetensors file, which holds each tensor as Get returns it.
func (t *Trace) Save(file string) error {
	if t == nil {
		return errNilTrace
	}
	header := traceHeader{Version: traceVersion, Tokens: t.Tokens, Pieces: t.Pieces, Prompt: t.prompt}
	var tensors []*weights.Tensor
	for _, record := range t.records {
		entry, x, values := traceEntry{Name: record.Name, ByKey: record.ByKey}, toTensor(record), record.Data
		if record.ByKey {
			values = x.Floats()
		}
		if len(t.Tokens) > 0 && !slices.Equal(record.Positions, upTo(len(t.Tokens))) {
			entry.Positions = record.Positions
		}
		// A trace may fill much of the host's memory, so it is written from where it lies.
		data := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values))
		header.Tensors, tensors = append(header.Tensors, entry), append(tensors, weights.FromBytes(record.Name, weights.F32, data, x.Shape()...))
	}
	text, err := json.Marshal(header)
	if err != nil {
		return err
	}
	return weights.WriteSafetensors(file, tensors, map[string]string{traceKey: string(text)})
}

// ReadTrace reads what Trace.Save or tools/trace_transformers.py wrote.
func ReadTrace(file string) (*Trace, error) {
	set, err := weights.Open(file)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	t, err := readTrace(set)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return t, nil
}

func readTrace(set *weights.Set) (*Trace, error) {
	text, ok := set.Metadata[traceKey]
	if !ok {
		return nil, errors.New("it is no trace, since its metadata lacks " + traceKey + ": write one with Trace.Save or tools/trace_transformers.py")
	}
	var header traceHeader
	err := jsonfile.Decode([]byte(text), &header)
	switch length := len(header.Tokens); {
	case header.Version > traceVersion || err == nil && header.Version < 1:
		return nil, fmt.Errorf("the trace has format version %d, but this program reads version %d", header.Version, traceVersion)
	case err != nil:
		return nil, err
	case len(header.Pieces) != length || header.Prompt < min(length, 1) || header.Prompt > length:
		return nil, fmt.Errorf("the trace is corrupt: it has %d tokens, but %d pieces and a prompt of %d", length, len(header.Pieces), header.Prompt)
	}
	t, all := &Trace{Tokens: header.Tokens, Pieces: header.Pieces, prompt: header.Prompt}, upTo(len(header.Tokens))
	seen := map[string]bool{}
	for _, entry := range header.Tensors {
		stored, err := set.Get(entry.Name)
		if err != nil {
			return nil, err
		}
		positions, axis := all, 0
		if entry.Positions != nil {
			if positions, err = resolve("position", entry.Positions, len(all)); err != nil {
				return nil, fmt.Errorf("tensor %s: %w", entry.Name, err)
			}
		}
		if entry.ByKey {
			axis = 1
		}
		shape := stored.Shape
		if len(all) == 0 && len(shape) == 3 && stored.Size() > 0 { // a VAE's tensor, whose rows are its channels
			positions = upTo(shape[0])
		}
		if seen[entry.Name] || len(shape) < 2 || stored.Size() == 0 || shape[axis] != len(positions) || entry.ByKey && (len(shape) != 3 || shape[2] != len(all)) {
			return nil, fmt.Errorf("tensor %s is listed twice, or its shape %v does not fit %d positions of %d tokens", entry.Name, shape, len(positions), len(all))
		}
		record := fromTensor(entry.Name, adopted(stored.Floats(), shape...), entry.ByKey)
		record.Positions, seen[entry.Name] = positions, true
		t.records = append(t.records, record)
	}
	return t, nil
}

// upTo returns 0 to n-1.
func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}
