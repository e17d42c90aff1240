// Package jsonfile reads the small text files of a model, as editors and other programs leave them.
package jsonfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// maxSize is the largest file that Bytes reads. The largest released tokenizer.json is about an eighth of it.
const maxSize = 256 << 20

// Bytes returns a text file's contents, without a byte-order mark.
func Bytes(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	if info.Size() > maxSize {
		return nil, fmt.Errorf("%s has %d bytes, and the limit for such a file is %d", path, info.Size(), maxSize)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		return nil, fmt.Errorf("%s is in UTF-16; save it as UTF-8", path)
	}
	return trimMark(data), CheckNotPointer(path, data)
}

// CheckNotPointer fails if a file's contents are the stub that Git leaves without its large-file extension.
func CheckNotPointer(path string, data []byte) error {
	if bytes.HasPrefix(data, []byte("version https://git-lfs")) {
		return fmt.Errorf("%s is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository", path)
	}
	return nil
}

// Read decodes a JSON file into value. A missing file gives an error that wraps fs.ErrNotExist.
func Read(path string, value any) error {
	data, err := Bytes(path)
	if err != nil {
		return err
	}
	if err := Decode(data, value); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Decode is json.Unmarshal that allows a byte-order mark, and whose errors speak of the file's lines and keys.
func Decode(data []byte, value any) error {
	data = trimMark(data)
	err := json.Unmarshal(data, value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n"))
		return fmt.Errorf("line %d is not valid JSON: %w", line, err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return fmt.Errorf("found an unexpected JSON %s", mismatch.Value)
		}
		return fmt.Errorf("%q cannot be a JSON %s", mismatch.Field, mismatch.Value)
	}
	return err
}

func trimMark(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\xef\xbb\xbf")) }

// List is a JSON list that may also be written as its only item.
type List[T any] []T

// UnmarshalJSON reads a list, one item or null.
func (l *List[T]) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && string(data) != "null" {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]T)(l))
}

// TextOrFile returns text that looks like JSON, and otherwise the file of that name.
func TextOrFile(jsonOrFile string) ([]byte, error) {
	if text := strings.TrimSpace(jsonOrFile); strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
		return []byte(text), nil
	}
	return Bytes(jsonOrFile)
}
