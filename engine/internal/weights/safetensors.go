package weights

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/internal/atomicfile"
)

// A safetensors file is its header's length in 8 bytes, the header as a JSON object, and the tensors' bytes.
const (
	lengthBytes    = 8
	maxHeaderBytes = 100_000_000 // the format's own limit
	metadataKey    = "__metadata__"
)

// headerEntry is one tensor in a header. Its offsets count from the header's end.
type headerEntry struct {
	name    string
	DType   string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets []int  `json:"data_offsets"`
}

func isSafetensors(data []byte) bool { return len(data) > lengthBytes && data[lengthBytes] == '{' }

// readSafetensors adds the tensors of a file that wanted accepts.
func (s *Set) readSafetensors(file *File, wanted func(name string) bool) error {
	entries, start, err := parseHeader(file.Bytes(), s.Metadata)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if !wanted(e.name) {
			continue
		}
		number, ok := FindNumber(strings.ToUpper(e.DType))
		if !ok {
			s.refuse(e.name, unreadable(file.Path, e.name, e.DType))
			continue
		}
		if _, err := StoredSize(F32, e.Shape); err != nil {
			return fmt.Errorf("tensor %s: %w", e.name, err)
		}
		span := Span{file, start + e.Offsets[0], e.Offsets[1] - e.Offsets[0]}
		if size := product(e.Shape) * number.Size; size != span.Size {
			return fmt.Errorf("tensor %s is %s %v, which takes %d bytes, but %d are stored: the file is corrupt",
				e.name, e.DType, e.Shape, size, span.Size)
		}
		a := &array{number: number, shape: e.Shape, strides: packedStrides(e.Shape), span: span}
		if err := s.putArray(file.Path, e.name, a); err != nil {
			return err
		}
	}
	return nil
}

func unreadable(path, name, kind string) error {
	return fmt.Errorf("%s: tensor %s has type %s, and only floats of 16 to 64 bits, integers and booleans can be read; "+
		"convert it, or use a GGUF file for quantised weights", path, name, kind)
}

// parseHeader returns a file's tensors and the offset of their data, and adds its metadata to metadata.
func parseHeader(data []byte, metadata map[string]string) ([]headerEntry, int, error) {
	if !isSafetensors(data) {
		return nil, 0, fmt.Errorf("not a safetensors file, nor one of PyTorch's: it starts with %q", data[:min(len(data), 16)])
	}
	length := binary.LittleEndian.Uint64(data)
	if length > maxHeaderBytes || int(length) > len(data)-lengthBytes {
		return nil, 0, fmt.Errorf("its header claims %d bytes in a file of %d (the limit is %d): it is truncated or corrupt; download it again",
			length, len(data), maxHeaderBytes)
	}
	start := lengthBytes + int(length)
	var header map[string]json.RawMessage
	if err := jsonfile.Decode(data[lengthBytes:start], &header); err != nil {
		return nil, 0, fmt.Errorf("its header is corrupt: %w", err)
	}
	var entries []headerEntry
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if name == metadataKey {
			var own map[string]string
			if err := jsonfile.Decode(header[name], &own); err != nil {
				return nil, 0, fmt.Errorf("%s must hold only strings: %w", metadataKey, err)
			}
			maps.Copy(metadata, own)
			continue
		}
		e := headerEntry{name: name}
		if err := jsonfile.Decode(header[name], &e); err != nil {
			return nil, 0, fmt.Errorf("tensor %s: %w", name, err)
		}
		if e.DType == "" || e.Shape == nil || len(e.Offsets) != 2 || e.Offsets[0] > e.Offsets[1] {
			return nil, 0, fmt.Errorf("tensor %s needs a dtype, a shape and two rising data_offsets: the header is corrupt", name)
		}
		entries = append(entries, e)
	}
	return entries, start, checkLayout(entries, len(data)-start)
}

// checkLayout requires, as the format does, that the tensors fill the data with no gap or overlap.
func checkLayout(entries []headerEntry, size int) error {
	slices.SortStableFunc(entries, func(a, b headerEntry) int { return slices.Compare(a.Offsets, b.Offsets) })
	end := 0
	for _, e := range entries {
		if e.Offsets[0] != end {
			return fmt.Errorf("tensor %s starts at byte %d of the data, but the one before it ends at %d: the header is corrupt", e.name, e.Offsets[0], end)
		}
		if end = e.Offsets[1]; end > size {
			return fmt.Errorf("tensor %s ends at byte %d of the data, but there are only %d: the file is truncated; download it again", e.name, end, size)
		}
	}
	if end != size {
		return fmt.Errorf("%d bytes follow the last tensor: the file is corrupt; download it again", size-end)
	}
	return nil
}

// WriteSafetensors writes tensors, each under its Name and in the order given. Block types
// are written as F32. The file appears whole or not at all.
func WriteSafetensors(path string, tensors []*Tensor, metadata map[string]string) error {
	return atomicfile.Write(path, func(w io.Writer) error { return StreamSafetensors(w, tensors, metadata) })
}

// StreamSafetensors gives a writer the contents of the file that WriteSafetensors makes.
func StreamSafetensors(w io.Writer, tensors []*Tensor, metadata map[string]string) error {
	header := map[string]any{}
	if len(metadata) > 0 {
		header[metadataKey] = metadata
	}
	tensors, end := slices.Clone(tensors), 0
	for i, t := range tensors {
		if _, taken := header[t.Name]; taken || t.Name == metadataKey {
			return fmt.Errorf("the name %q is already taken", t.Name)
		}
		if t.Type.BlockValues() > 1 {
			t = t.As(F32)
		}
		header[t.Name] = headerEntry{DType: strings.ToUpper(t.Type.String()), Shape: append([]int{}, t.Shape...), Offsets: []int{end, end + t.Size()}}
		tensors[i], end = t, end+t.Size()
	}
	text, err := json.Marshal(header)
	if err != nil {
		return err
	}
	text = append(text, strings.Repeat(" ", -len(text)&7)...) // aligns the data
	if _, err := w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)); err != nil {
		return err
	}
	for _, t := range tensors {
		if err := t.Stream(w); err != nil {
			return err
		}
	}
	return nil
}
