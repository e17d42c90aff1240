package shader

import (
	words "encoding/binary"
	"fmt"
	"iter"
	"math"

	"github.com/x448/float16"
)

// This file turns numbers into the bytes of a binding of any type, and back.

// packings are the values that a holds line may put in u32s, the first in the lowest bits.
var packings = []string{"i8", "u8", "i16", "u16", "f16", "f32"}

// scalarFormats gives each scalar's size in bytes, and the range of one that is whole.
var scalarFormats = map[string]struct {
	size        int
	least, most float64
}{
	"i8": {1, math.MinInt8, math.MaxInt8}, "u8": {1, 0, math.MaxUint8},
	"i16": {2, math.MinInt16, math.MaxInt16}, "u16": {2, 0, math.MaxUint16},
	"i32": {4, math.MinInt32, math.MaxInt32}, "u32": {4, 0, math.MaxUint32},
	"f16": {size: 2}, "f32": {size: 4},
}

// cell is the place of one scalar.
type cell struct {
	scalar string
	offset int
}

// put refuses a value that the scalar would not hold, but for a float's rounding.
func (c cell) put(data []byte, value float64) error {
	format := scalarFormats[c.scalar]
	var bits uint32
	switch c.scalar {
	case "f32":
		bits = math.Float32bits(float32(value))
	case "f16":
		half := float16.Fromfloat32(float32(value))
		if half.IsInf(0) && !math.IsInf(value, 0) {
			return fmt.Errorf("%v is past the range of f16", value)
		}
		bits = uint32(half.Bits())
	default:
		if value != math.Trunc(value) || value < format.least || value > format.most || format.size == 0 {
			return fmt.Errorf(`%v is no %s; if its words are packed, say with what, as in "//! holds NAME i8"`, value, c.scalar)
		}
		bits = uint32(int64(value))
	}
	for i := range format.size {
		data[c.offset+i] = byte(bits >> (8 * i))
	}
	return nil
}

func (c cell) get(data []byte) float64 {
	format := scalarFormats[c.scalar]
	var word [4]byte
	copy(word[:], data[c.offset:][:format.size])
	bits := words.LittleEndian.Uint32(word[:])
	switch {
	case c.scalar == "f32":
		return float64(math.Float32frombits(bits))
	case c.scalar == "f16":
		return float64(float16.Frombits(uint16(bits)).Float32())
	case float64(bits) > format.most:
		return float64(bits) + 2*format.least
	}
	return float64(bits)
}

// run is the scalar of which a type is an unbroken run, or empty if it has padding or several.
func (t *Layout) run() string {
	if t.element != nil {
		if t.stride != t.element.Size {
			return ""
		}
		return t.element.run()
	}
	scalar, end := t.scalar, 0
	for i, m := range t.members {
		if i == 0 {
			scalar = m.run()
		}
		if m.offset != end || m.run() != scalar {
			return ""
		}
		end += m.Size
	}
	if t.members != nil && end != t.Size {
		return ""
	}
	return scalar
}

// walk visits the scalars in their order, with open as the length of an array that has none.
func (t *Layout) walk(offset, open int, visit func(cell) bool) bool {
	if t.scalar != "" {
		return visit(cell{t.scalar, offset})
	}
	for _, m := range t.members {
		if !m.walk(offset+m.offset, open, visit) {
			return false
		}
	}
	count := t.count
	if t.element != nil && count == 0 {
		count = open
	}
	for i := range count {
		if !t.element.walk(offset+i*t.stride, open, visit) {
			return false
		}
	}
	return true
}

// scalars counts those of a type, but for an array whose length is open.
func (t *Layout) scalars() int {
	switch {
	case t.scalar != "":
		return 1
	case t.element != nil:
		return min(t.count*t.element.scalars(), huge)
	}
	count := 0
	for _, m := range t.members {
		count = min(count+m.scalars(), huge)
	}
	return count
}

// Bytes is the size of the least buffer of this type that covers so many bytes.
func (t *Layout) Bytes(used int) int {
	if open := t.open(); open != nil {
		return padded(t.Size+padded(max(used-t.Size, 1), open.stride), 4)
	}
	return padded(t.Size, 4)
}

// cells gives the places of count values in an own binding, and the size of the buffer.
func (b Binding) cells(count int) (iter.Seq[cell], int, error) {
	if b.layoutFault != nil {
		return nil, 0, fmt.Errorf("the host cannot work out its layout: %w", b.layoutFault)
	}
	perScalar := 1
	if b.holds != "" {
		perScalar = 4 / scalarFormats[b.holds].size
	}
	open, fixed, length := b.Layout.open(), b.Layout.scalars()*perScalar, 0
	size := b.Layout.Size
	if open == nil && count != fixed {
		return nil, 0, fmt.Errorf("it takes %d values, not %d", fixed, count)
	}
	if open != nil {
		each := open.element.scalars() * perScalar
		if count <= fixed || (count-fixed)%each != 0 {
			return nil, 0, fmt.Errorf("it takes %s, not %d", describeCount(fixed, each), count)
		}
		length = (count - fixed) / each
		size += length * open.stride
	}
	if size >= huge {
		return nil, 0, fmt.Errorf("it would take %d bytes or more", huge)
	}
	return func(visit func(cell) bool) {
		b.Layout.walk(0, length, func(c cell) bool {
			if b.holds == "" {
				return visit(c)
			}
			for offset := 0; offset < 4; offset += 4 / perScalar {
				if !visit(cell{b.holds, c.offset + offset}) {
					return false
				}
			}
			return true
		})
	}, padded(size, 4), nil
}

func describeCount(fixed, each int) string {
	if fixed == 0 {
		return fmt.Sprintf("a multiple of %d values", each)
	}
	return fmt.Sprintf("%d values and then %d for each element of its array", fixed, each)
}

// Encode gives the buffer of an own binding whose scalars, in their order, are the values.
func (b Binding) Encode(values []float32) ([]byte, error) {
	cells, size, err := b.cells(len(values))
	if err != nil {
		return nil, err
	}
	data, i := make([]byte, size), 0
	for c := range cells {
		if err := c.put(data, float64(values[i])); err != nil {
			return nil, fmt.Errorf("value %d: %w", i, err)
		}
		i++
	}
	return data, nil
}

// Decode undoes Encode. It refuses a whole number that a float32 would round.
func (b Binding) Decode(data []byte, count int) ([]float32, error) {
	cells, _, err := b.cells(count)
	if err != nil {
		return nil, err
	}
	values := make([]float32, 0, count)
	for c := range cells {
		value := c.get(data)
		if float64(float32(value)) != value && !math.IsNaN(value) {
			const format = "value %d is %.0f, which a tensor of f32 would round: take it in halves, with \"//! holds %s u16\""
			return nil, fmt.Errorf(format, len(values), value, b.Variable)
		}
		values = append(values, float32(value))
	}
	return values, nil
}
