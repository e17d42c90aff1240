package trace

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// listKey stands in place of traceKey in a file of several traces. Under it is a list of their headers, and the
// tensors of trace 3 have names such as "3/logits".
const listKey = "dopplernb.traces"

func prefixOf(index int) string { return strconv.Itoa(index) + "/" }

// SaveAll writes traces as one safetensors file.
func SaveAll(traces []*Trace, file string) error {
	if len(traces) == 0 {
		return ErrNone
	}
	if !strings.EqualFold(filepath.Ext(file), ".safetensors") {
		return fmt.Errorf("cannot save traces as %s: the name must end in .safetensors; "+
			"for one tensor as .npy, save what Stack or Concat gives", file)
	}
	var headers []header
	var tensors []*weights.Tensor
	for i, t := range traces {
		h, own := t.stored(prefixOf(i))
		headers, tensors = append(headers, h), append(tensors, own...)
	}
	text, err := json.Marshal(headers)
	if err != nil {
		return err
	}
	return weights.WriteSafetensors(file, tensors, map[string]string{listKey: string(text)})
}

// ReadAll reads the traces in a file, or in all that match a pattern, in the order of their names and numbers.
func ReadAll(pattern string) ([]*Trace, error) {
	files, err := filepath.Glob(pattern)
	if _, missing := os.Stat(pattern); missing == nil { // a file's own name may look like a pattern
		files, err = []string{pattern}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", pattern, err)
	}
	if files == nil {
		return nil, fmt.Errorf("no file matches %s", pattern)
	}
	slices.SortStableFunc(files, func(a, b string) int { return strings.Compare(padded(a), padded(b)) })
	var traces []*Trace
	for _, file := range files {
		own, err := readFile(file)
		if err != nil {
			return nil, err
		}
		traces = append(traces, own...)
	}
	return traces, nil
}

var number = regexp.MustCompile(`[0-9]+`)

// padded writes a name's numbers equally long, so that part-2 sorts before part-10.
func padded(name string) string {
	return number.ReplaceAllStringFunc(name, func(digits string) string { return fmt.Sprintf("%020s", digits) })
}

func readFile(file string) ([]*Trace, error) {
	if info, err := os.Stat(file); err == nil && info.IsDir() {
		pattern := filepath.Join(file, "*.safetensors")
		return nil, fmt.Errorf("%s is a folder: give a file, or a pattern such as %q", file, pattern)
	}
	set, err := weights.Open(file)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	traces, err := readList(set)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return traces, nil
}

func readList(set *weights.Set) ([]*Trace, error) {
	text, ok := set.Metadata[listKey]
	if !ok {
		t, err := read(set)
		return []*Trace{t}, err
	}
	var headers []json.RawMessage
	if err := jsonfile.Decode([]byte(text), &headers); err != nil {
		return nil, err
	}
	traces := make([]*Trace, len(headers))
	for i, h := range headers {
		var err error
		if traces[i], err = readOne(set, h, prefixOf(i)); err != nil {
			return nil, fmt.Errorf("trace %d: %w", i, err)
		}
	}
	return traces, nil
}
