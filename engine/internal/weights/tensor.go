package weights

import (
	"fmt"
	"io"
	"slices"
	"sync"
)

// Tensor is an immutable, row-major array in its stored number format. A matrix is [out, in].
//
// It is always used by pointer, and the pointer is its identity: a Set gives the
// same pointer for a name, and a derivation the same pointer for the same arguments.
// Its methods are safe for concurrent use.
type Tensor struct {
	Name  string
	Shape []int
	Type  Type

	read  func(from, to int) []byte // the packed rows [from, to)
	evict func(from, to int)        // nil when nothing is mapped

	regrouping *regrouping // nil unless RegroupedFrom made it

	derived sync.Map // description of a derivation → *Tensor
}

// FromFloats returns an F32 tensor that holds a copy of data.
func FromFloats(name string, data []float32, shape ...int) *Tensor {
	return FromBytes(name, F32, Encode(F32, data), shape...)
}

// FromBytes returns a tensor over packed data, which must fit the shape and must not change afterwards.
func FromBytes(name string, format Type, data []byte, shape ...int) *Tensor {
	t := &Tensor{Name: name, Shape: slices.Clone(shape), Type: format}
	if len(data) != t.Size() {
		panic(fmt.Sprintf("weights: %s is %v %v, which takes %d bytes, not %d", name, format, shape, t.Size(), len(data)))
	}
	row := t.rowBytes()
	t.read = func(from, to int) []byte { return data[from*row : to*row : to*row] }
	return t
}

// Columns returns the length of the last axis, and 1 for a scalar.
func (t *Tensor) Columns() int {
	if len(t.Shape) == 0 {
		return 1
	}
	return t.Shape[len(t.Shape)-1]
}

// Rows returns the product of all axes but the last, so 1 for a vector.
func (t *Tensor) Rows() int {
	return product(t.Shape[:max(len(t.Shape)-1, 0)])
}

// Size returns len(t.Bytes()) without reading anything.
func (t *Tensor) Size() int { return t.Rows() * t.rowBytes() }

// Bytes returns the packed little-endian rows, each Type.RowBytes(Columns()) long. Do not write to them.
//
// For a tensor in a file they are the mapped bytes themselves, which may be unaligned and are
// valid until the Set is closed. A derived tensor computes them on each call and does not keep them.
func (t *Tensor) Bytes() []byte { return t.read(0, t.Rows()) }

// ReadRows returns the part of Bytes that holds rows [from, to), and computes no more than that.
func (t *Tensor) ReadRows(from, to int) []byte {
	t.checkRange(from, to, t.Rows())
	return t.read(from, to)
}

// Stream writes Bytes a few rows at a time, so that a derived tensor is never held whole.
func (t *Tensor) Stream(w io.Writer) error {
	const pieceValues = 4 << 20
	step := max(pieceValues/max(t.Columns(), 1), 1)
	for from := 0; from < t.Rows() && t.Size() > 0; from += step {
		if _, err := w.Write(t.read(from, min(from+step, t.Rows()))); err != nil {
			return err
		}
	}
	t.Evict()
	return nil
}

// Floats returns the decoded values in a new slice.
func (t *Tensor) Floats() []float32 { return t.rowFloats(0, t.Rows()) }

// Evict tells the operating system that the mapped pages behind t may go, as
// after an upload to a device. The tensor stays readable.
func (t *Tensor) Evict() { t.evictRows(0, t.Rows()) }

func (t *Tensor) evictRows(from, to int) {
	if t.evict != nil {
		t.evict(from, to)
	}
}

func (t *Tensor) rowBytes() int { return t.Type.RowBytes(t.Columns()) }

func (t *Tensor) rowFloats(from, to int) []float32 {
	packed, columns, size := t.read(from, to), t.Columns(), t.rowBytes()
	values := make([]float32, (to-from)*columns)
	for row := range min(to-from, len(values)) { // a file may claim any number of empty rows
		Decode(t.Type, packed[row*size:], values[row*columns:][:columns])
	}
	return values
}

func (t *Tensor) checkRange(from, to, length int) {
	if from < 0 || from > to || to > length {
		panic(fmt.Sprintf("weights: range [%d, %d) is outside %s, of shape %v", from, to, t.Name, t.Shape))
	}
}

func product(shape []int) int {
	n := 1
	for _, length := range shape {
		n *= length
	}
	return n
}
