package weights

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/weights/pickle"
)

// The NumPy arrays in a PyTorch file, such as a random generator's state in a training checkpoint.
// Their values lie in the pickle itself.

// NumPyNumbers gives safetensors' name for each of NumPy's number types.
var NumPyNumbers = map[string]string{
	"f2": "F16", "f4": "F32", "f8": "F64",
	"i1": "I8", "i2": "I16", "i4": "I32", "i8": "I64",
	"u1": "U8", "u2": "U16", "u4": "U32", "u8": "U64",
	"b1": "BOOL",
}

// numPyMakers are the functions that a pickle names to make an array, in NumPy 1 and 2. Protocol 5 uses _frombuffer.
var numPyMakers = []string{
	"numpy.core.multiarray._reconstruct", "numpy._core.multiarray._reconstruct",
	"numpy.core.numeric._frombuffer", "numpy._core.numeric._frombuffer",
}

var errBadArray = errors.New("it is a NumPy array of Python objects, or a corrupt one; save a tensor in its place")

// readNumPy returns an array as a view that has a storage of its own.
func (f *finder) readNumPy(call *pickle.Object) (view, error) {
	var data, dtype, axes any
	var columnMajor bool
	if state := itemsOf(call.State); len(state) == 5 {
		axes, dtype, columnMajor, data = state[1], state[2], state[3] == true, state[4]
	} else if given := call.Arguments; len(given) == 4 {
		data, dtype, axes, columnMajor = given[0], given[1], given[2], given[3] == "F"
	}
	shape, hasShape := lengths(axes)
	kind, _ := dtype.(*pickle.Object) // dtype(code, ...), whose state is a version and then the byte order
	if !hasShape || kind == nil || len(kind.Arguments) == 0 || len(itemsOf(kind.State)) < 2 {
		return view{}, errBadArray
	}
	bytes, err := f.bytesOf(data)
	if err != nil {
		return view{}, err
	}
	strides := packedStrides(shape)
	if columnMajor {
		reversed := slices.Clone(shape)
		slices.Reverse(reversed)
		strides = packedStrides(reversed)
		slices.Reverse(strides)
	}
	code, _ := kind.Arguments[0].(string)
	return view{
		number: cmp.Or(NumPyNumbers[code], fmt.Sprintf("NumPy's %.20q", code)), shape: shape, strides: strides,
		own: &File{data: bytes}, bigEndian: itemsOf(kind.State)[1] == ">",
	}, nil
}

// bytesOf copies Python's bytes. Protocol 2 has none, and writes a call that makes them of a text in Latin-1.
func (f *finder) bytesOf(value any) ([]byte, error) {
	const maxBytes = 1 << 30 // in all, since any number of arrays may share one text
	call, isCall := value.(*pickle.Object)
	if isCall && len(call.Arguments) == 0 && call.Maker != "" {
		return []byte{}, nil // bytes()
	}
	if isCall && call.Maker == "_codecs.encode" {
		value = call.Arguments[0]
	}
	text, ok := value.(string)
	if !ok {
		return nil, errBadArray
	}
	f.copied += len(text)
	if f.copied > maxBytes {
		return nil, fmt.Errorf("the file's NumPy arrays are past the limit of %d MB; save them as tensors",
			maxBytes>>20)
	}
	if !isCall {
		return []byte(text), nil
	}
	bytes := make([]byte, 0, len(text))
	for _, character := range text {
		bytes = append(bytes, byte(character))
	}
	return bytes, nil
}
