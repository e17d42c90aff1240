package weights

import (
	"fmt"
	"slices"
)

// array is a tensor as safetensors or PyTorch stores it: any kind of element, in any layout.
type array struct {
	number    Number
	bigEndian bool
	shape     []int
	strides   []int // in elements
	span      Span  // from the first element to the last
}

// packedStrides returns the strides of a row-major array.
func packedStrides(shape []int) []int {
	strides, step := make([]int, len(shape)), 1
	for axis, length := range slices.Backward(shape) {
		strides[axis] = step
		step *= length
	}
	return strides
}

func (a *array) isPacked() bool {
	for axis, stride := range packedStrides(a.shape) {
		if a.shape[axis] > 1 && a.strides[axis] != stride {
			return false
		}
	}
	return true
}

// each visits the elements of rows [from, to) in order. The array must not be empty.
func (a *array) each(from, to int, visit func(element []byte)) {
	data, size := a.span.File.Bytes()[a.span.Offset:][:a.span.Size], a.number.Size
	if len(a.shape) == 0 {
		if from < to {
			visit(data)
		}
		return
	}
	last := len(a.shape) - 1
	for row := from; row < to; row++ {
		start, rest := 0, row
		for axis, length := range slices.Backward(a.shape[:last]) {
			start += rest % length * a.strides[axis]
			rest /= length
		}
		for column := range a.shape[last] {
			visit(data[(start+column*a.strides[last])*size:][:size])
		}
	}
}

// tensor returns the array as F32, F16 or BF16. It is the mapped bytes themselves wherever they are that already.
func (a *array) tensor(name string) (*Tensor, error) {
	format, err := ParseType(a.number.Name)
	asStored := err == nil && !a.bigEndian
	if !asStored {
		format = F32
	}
	if asStored && a.isPacked() || product(a.shape) == 0 {
		return FromSpans(name, format, a.shape, a.span)
	}
	t := &Tensor{Name: name, Shape: a.shape, Type: format, evict: func(int, int) { a.span.Evict() }}
	t.read = func(from, to int) []byte {
		out := make([]byte, (to-from)*t.rowBytes())
		rest := out
		a.each(from, to, func(element []byte) {
			if asStored {
				copy(rest, element)
			} else {
				x, _ := a.number.Read(element, a.bigEndian)
				encodeF32([]float32{x}, rest)
			}
			rest = rest[format.BlockBytes():]
		})
		return out
	}
	return t, nil
}

// putArray adds an array of the file at path. Get refuses integers, since a model's would be codes and not weights.
func (s *Set) putArray(path, name string, a *array) error {
	t, err := a.tensor(name)
	if err != nil {
		return err
	}
	e := entry{tensor: t, array: a}
	if !a.number.isFloat() {
		e.err = fmt.Errorf("%s: tensor %s has type %s, and a weight must be F32, F16, BF16 or F64; "+
			"convert it, or use a GGUF file for quantised weights", path, name, a.number.Name)
	}
	s.entries[name] = e
	return nil
}

// Shape returns the shape of a tensor that Values can read.
func (s *Set) Shape(name string) ([]int, error) {
	if t := s.entries[name].tensor; t != nil {
		return slices.Clone(t.Shape), nil
	}
	_, err := s.Get(name)
	return nil, err
}

// Values returns a tensor's values, be they floats, integers or booleans, and how many did not survive as a float32.
// Shape must have accepted the name.
func (s *Set) Values(name string) (values []float32, lost int) {
	e := s.entries[name]
	if e.array == nil || e.array.number.isFloat() && e.array.number.Size <= 4 || e.tensor.Size() == 0 {
		return e.tensor.Floats(), 0
	}
	values = make([]float32, 0, product(e.tensor.Shape))
	e.array.each(0, e.tensor.Rows(), func(element []byte) {
		x, survives := e.array.number.Read(element, e.array.bigEndian)
		values = append(values, x)
		if !survives {
			lost++
		}
	})
	return values, lost
}
