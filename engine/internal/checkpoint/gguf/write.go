package gguf

import (
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

const (
	writtenVersion   = 3
	writtenAlignment = 32 // the default
)

var little = binary.LittleEndian

// valueTypes are the Go types that metadata is given in. llama.cpp insists on one type for each key.
var valueTypes = map[reflect.Kind]uint32{
	reflect.Int: typeUint32, reflect.Int32: typeInt32, reflect.Uint8: typeUint8,
	reflect.Float64: typeFloat32, reflect.Bool: typeBool, reflect.String: typeString, reflect.Slice: typeArray,
}

func appendString(out []byte, text string) []byte {
	return append(little.AppendUint64(out, uint64(len(text))), text...)
}

// appendValue appends a value's type, and then the value.
func appendValue(out []byte, value any) []byte {
	v := reflect.ValueOf(value)
	return appendBare(little.AppendUint32(out, valueTypes[v.Kind()]), v)
}

func appendBare(out []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.Int, reflect.Int32:
		return little.AppendUint32(out, uint32(v.Int()))
	case reflect.Uint8:
		return append(out, byte(v.Uint()))
	case reflect.Float64:
		return little.AppendUint32(out, math.Float32bits(float32(v.Float())))
	case reflect.Bool:
		if v.Bool() {
			return append(out, 1)
		}
		return append(out, 0)
	case reflect.String:
		return appendString(out, v.String())
	case reflect.Slice:
		out = little.AppendUint64(little.AppendUint32(out, valueTypes[v.Type().Elem().Kind()]), uint64(v.Len()))
		for i := range v.Len() {
			out = appendBare(out, v.Index(i))
		}
		return out
	}
	panic(fmt.Sprintf("gguf: metadata cannot be a %v", v.Type()))
}

func padding(size int) int { return -size & (writtenAlignment - 1) }

// Tensors returns the file's, in its order.
func (d *Draft) Tensors() []*weights.Tensor {
	var tensors []*weights.Tensor
	for _, name := range slices.Sorted(maps.Keys(d.stored)) {
		tensors = append(tensors, d.stored[name].Renamed(name))
	}
	return tensors
}

// Write streams the file.
func (d *Draft) Write(w io.Writer) error {
	tensors := d.Tensors()
	header := little.AppendUint32([]byte(magic), writtenVersion)
	header = little.AppendUint64(little.AppendUint64(header, uint64(len(tensors))), uint64(len(d.entries)))
	for _, e := range d.entries {
		header = appendValue(appendString(header, e.key), e.value)
	}
	offset := 0
	for _, t := range tensors {
		header = little.AppendUint32(appendString(header, t.Name), uint32(len(t.Shape)))
		for _, length := range slices.Backward(t.Shape) {
			header = little.AppendUint64(header, uint64(length))
		}
		header = little.AppendUint64(little.AppendUint32(header, uint32(t.Type.GGML())), uint64(offset))
		offset += t.Size() + padding(t.Size())
	}
	if _, err := w.Write(append(header, make([]byte, padding(len(header)))...)); err != nil {
		return err
	}
	for _, t := range tensors {
		if err := t.Stream(w); err != nil {
			return err
		}
		if _, err := w.Write(make([]byte, padding(t.Size()))); err != nil {
			return err
		}
	}
	return nil
}

// Read returns what Open would make of the file, which need not be written for that.
func (d *Draft) Read() (*foreign.Model, error) {
	t := d.unwritten()
	t.translate()
	return &t.Model, t.err
}

func (d *Draft) unwritten() *translation {
	values := map[string]any{}
	for _, e := range d.entries {
		values[e.key] = (&cursor{data: appendValue(nil, e.value)}).value()
	}
	return &translation{
		Model:    foreign.Model{Weights: weights.NewSet("the file")},
		metadata: &metadata{values: values, read: map[string]bool{}},
		stored:   maps.Clone(d.stored),
	}
}
