// Package notebook reads, runs and writes .ipynb files, with no Python.
package notebook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

// object is a JSON object as it was read, so that fields unknown here are written back.
type object = map[string]any

// Notebook is a valid notebook of format 4.5.
type Notebook struct {
	fields object
	cells  []cell
}

// cell is a cell that tidy has accepted, so its methods can rely on the types of its fields.
type cell object

const (
	majorFormat = 4
	minorFormat = 5
)

var validID = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

// parse reads a notebook of any format 4.x, and mends what editors and hands leave out.
func parse(data []byte) (*Notebook, error) {
	n := &Notebook{}
	if err := decode(bytes.TrimPrefix(data, []byte("\uFEFF")), &n.fields); err != nil {
		return nil, fmt.Errorf("not a notebook: %w", err)
	}
	if format, present := n.fields["nbformat"]; present && format != json.Number(fmt.Sprint(majorFormat)) {
		return nil, fmt.Errorf("nbformat is %v, not %d: convert it with `jupyter nbconvert --to notebook`", format, majorFormat)
	}
	cells, isList := n.fields["cells"].([]any)
	if !isList {
		return nil, errors.New(`not a notebook: it has no list of "cells"`)
	}
	n.fields["nbformat"], n.fields["nbformat_minor"] = majorFormat, minorFormat
	ensureObject(n.fields, "metadata")

	taken := map[string]bool{}
	for index, entry := range cells {
		fields, _ := entry.(object)
		next := cell(fields)
		if err := next.tidy(); err != nil {
			return nil, fmt.Errorf("cell %d of the file: %w", index+1, err)
		}
		id, _ := next["id"].(string)
		if !validID.MatchString(id) || taken[id] {
			id = protocol.NewID()
		}
		next["id"], taken[id] = id, true
		n.cells = append(n.cells, next)
	}
	return n, nil
}

// decode keeps numbers as they are spelled, and says where the text stops being JSON.
func decode(data []byte, into *object) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err := decoder.Decode(into)
	var syntax *json.SyntaxError
	var wrongType *json.UnmarshalTypeError
	switch {
	case errors.As(err, &syntax):
		return fmt.Errorf("line %d: %w", bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n"))+1, err)
	case errors.As(err, &wrongType):
		return errors.New("it is not a JSON object")
	case err != nil:
		return errors.New("it is empty or cut short")
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("text follows its end")
	}
	return nil
}

func (c cell) tidy() error {
	switch c["cell_type"] {
	case "code":
		if _, isList := c["outputs"].([]any); !isList {
			c["outputs"] = []any{}
		}
		if _, isNumber := c["execution_count"].(json.Number); !isNumber {
			c["execution_count"] = nil
		}
	case "markdown", "raw":
		delete(c, "outputs")
		delete(c, "execution_count")
	default:
		return fmt.Errorf("cell_type is %v, not code, markdown or raw", c["cell_type"])
	}
	source, isText := joinLines(c["source"])
	if !isText {
		return errors.New("source is neither a string nor a list of strings")
	}
	c["source"] = splitLines(source)
	ensureObject(c, "metadata")
	return nil
}

func (c cell) isCode() bool { return c["cell_type"] == "code" }

func (c cell) source() string {
	source, _ := joinLines(c["source"])
	return strings.ReplaceAll(source, "\r\n", "\n")
}

func (c cell) hasTag(tag string) bool {
	tags, _ := ensureObject(c, "metadata")["tags"].([]any)
	return slices.Contains(tags, any(tag))
}

func ensureObject(parent object, key string) object {
	child, isObject := parent[key].(object)
	if !isObject {
		child = object{}
		parent[key] = child
	}
	return child
}

// joinLines reads nbformat's multi-line text, which is a string or a list of them.
func joinLines(value any) (text string, ok bool) {
	lines, isList := value.([]any)
	if !isList {
		text, ok = value.(string)
		return text, ok || value == nil
	}
	var joined strings.Builder
	for _, line := range lines {
		if text, ok = line.(string); !ok {
			return "", false
		}
		joined.WriteString(text)
	}
	return joined.String(), true
}

func splitLines(text string) []any {
	lines := []any{}
	for line := range strings.Lines(text) {
		lines = append(lines, line)
	}
	return lines
}

// encode writes the notebook laid out as Jupyter saves it, so that differences between the two are real ones.
func (n *Notebook) encode(writer io.Writer) error {
	n.fields["cells"] = append([]cell{}, n.cells...)
	encoder := json.NewEncoder(writer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	return encoder.Encode(n.fields)
}
