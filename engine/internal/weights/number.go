package weights

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/x448/float16"
)

// Number is a kind of element that files of arrays hold. Only some of them are also a Type.
type Number struct {
	Name string // as safetensors spells it
	Size int

	// value converts an element's bits, and reports whether the result can stand for it:
	// an integer must be exact, and a finite float must stay finite.
	value func(bits uint64) (x float32, survives bool)
}

var numbers = []Number{
	{"F16", 2, func(bits uint64) (float32, bool) { return float16.Frombits(uint16(bits)).Float32(), true }},
	{"BF16", 2, func(bits uint64) (float32, bool) { return math.Float32frombits(uint32(bits) << 16), true }},
	{"F32", 4, func(bits uint64) (float32, bool) { return math.Float32frombits(uint32(bits)), true }},
	{"F64", 8, narrow},
	{"I8", 1, signed[int8]}, {"I16", 2, signed[int16]}, {"I32", 4, signed[int32]}, {"I64", 8, signed[int64]},
	{"U8", 1, unsigned}, {"U16", 2, unsigned}, {"U32", 4, unsigned}, {"U64", 8, unsigned},
	{"BOOL", 1, unsigned},
}

// FindNumber returns the kind of element that has this name in a safetensors file, if it can be read.
func FindNumber(name string) (Number, bool) {
	i := slices.IndexFunc(numbers, func(n Number) bool { return n.Name == name })
	if i < 0 {
		return Number{}, false
	}
	return numbers[i], true
}

// Read converts the element at the start of src, and reports whether it survives as a float32.
func (n Number) Read(src []byte, bigEndian bool) (x float32, survives bool) {
	var word [8]byte
	copy(word[:], src[:n.Size])
	if bigEndian {
		slices.Reverse(word[:n.Size])
	}
	return n.value(binary.LittleEndian.Uint64(word[:]))
}

func (n Number) isFloat() bool { return n.Name[0] == 'F' || n.Name == "BF16" }

func narrow(bits uint64) (float32, bool) {
	wide := math.Float64frombits(bits)
	x := float32(wide)
	return x, math.IsInf(float64(x), 0) == math.IsInf(wide, 0)
}

func unsigned(bits uint64) (float32, bool) {
	x := float32(bits)
	return x, x < 1<<64 && uint64(x) == bits
}

func signed[T int8 | int16 | int32 | int64](bits uint64) (float32, bool) {
	whole := int64(T(bits))
	x := float32(whole)
	return x, x < 1<<63 && int64(x) == whole
}
