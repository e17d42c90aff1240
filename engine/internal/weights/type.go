// Package weights holds a model's tensors as their files store them.
//
// It knows the number formats, reads safetensors and PyTorch's files, and writes the first. A tensor stays
// packed and memory-mapped; what is derived from it (a transpose, a range of
// rows, another format) is computed each time it is read, so that loading a
// model never holds a second copy of it.
package weights

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/x448/float16"
)

// Type is the number format in which a tensor is stored.
type Type uint8

// The plain formats. GGML's block types follow them, and blocks.go defines those.
const (
	F32 Type = iota
	F16
	BF16
)

// format is all that Go code knows of one Type. A plain type is a block of one value.
type format struct {
	name          string // also that of its file in wgsl/formats
	ggml          int    // its number in a GGUF file
	values, bytes int    // in a block
	scales        []Scale
	parts         []Part

	// Both functions take any number of whole blocks. encode may be nil.
	decode func(src []byte, dst []float32)
	encode func(src []float32, dst []byte)
}

// Scale is an f16 in a block. All other bytes are codes, which may be anything.
type Scale struct {
	Offset int
	Ratio  float32 // to the block's first Scale, at which random codes give values around zero
}

// Part is a run of a block's bytes.
type Part struct{ Offset, Size int }

var formats = []format{
	F32:  {name: "f32", ggml: 0, values: 1, bytes: 4, decode: decodeF32, encode: encodeF32},
	F16:  {name: "f16", ggml: 1, values: 1, bytes: 2, decode: decodeF16, encode: encodeF16},
	BF16: {name: "bf16", ggml: 30, values: 1, bytes: 2, decode: decodeBF16, encode: encodeBF16},
}

// Types lists every format, the plain ones first.
func Types() []Type {
	types := make([]Type, len(formats))
	for t := range types {
		types[t] = Type(t)
	}
	return types
}

// FromGGML returns the type that has this number in a GGUF file, if there is one.
func FromGGML(number int) (Type, bool) {
	t := slices.IndexFunc(formats, func(f format) bool { return f.ggml == number })
	return Type(t), t >= 0
}

// GGML returns the type's number in a GGUF file.
func (t Type) GGML() int { return formats[t].ggml }

// ParseType returns the type with this name, such as "bf16" or "Q4_K", in any case.
func ParseType(name string) (Type, error) {
	names := make([]string, len(formats))
	for t, f := range formats {
		if strings.EqualFold(name, f.name) {
			return Type(t), nil
		}
		names[t] = f.name
	}
	return 0, fmt.Errorf("unknown number format %q; the formats are %s", name, strings.Join(names, ", "))
}

// String returns the type's lower-case name, such as "bf16" or "q4_k".
func (t Type) String() string { return formats[t].name }

// BlockValues returns how many values share one block: 1 for F32, F16 and BF16.
func (t Type) BlockValues() int { return formats[t].values }

// BlockBytes returns the size of one block.
func (t Type) BlockBytes() int { return formats[t].bytes }

// Scales lists a block's f16 fields, with which random bytes can be made into a sound block.
func (t Type) Scales() []Scale { return formats[t].scales }

// Parts lists a block's parts in the order in which a GPU holds them, or nothing if it takes blocks as they are.
func (t Type) Parts() []Part { return formats[t].parts }

// RowBytes returns the size of a row of so many values. A row is padded to whole blocks.
func (t Type) RowBytes(columns int) int {
	f := &formats[t]
	return (columns + f.values - 1) / f.values * f.bytes
}

// Encodable reports whether Encode can write this type: F32, F16, BF16, Q8_0 and Q4K.
func (t Type) Encodable() bool { return formats[t].encode != nil }

// Decode fills dst from the start of src, which may be unaligned. Where dst ends
// inside a block the rest of that block is padding, so decode such rows one at a time.
func Decode(t Type, src []byte, dst []float32) {
	f := &formats[t]
	blocks := len(dst) / f.values
	f.decode(src[:blocks*f.bytes], dst[:blocks*f.values])
	if rest := dst[blocks*f.values:]; len(rest) > 0 {
		last := make([]float32, f.values)
		f.decode(src[blocks*f.bytes:][:f.bytes], last)
		copy(rest, last)
	}
}

// Encode packs src as one row of an Encodable type, padded with zeros to whole blocks.
func Encode(t Type, src []float32) []byte {
	dst := make([]byte, t.RowBytes(len(src)))
	encodeRow(t, src, dst)
	return dst
}

func encodeRow(t Type, src []float32, dst []byte) {
	f := &formats[t]
	if f.encode == nil {
		panic("weights: " + f.name + " can be read but not written")
	}
	blocks := len(src) / f.values
	f.encode(src[:blocks*f.values], dst[:blocks*f.bytes])
	if rest := src[blocks*f.values:]; len(rest) > 0 {
		last := make([]float32, f.values)
		copy(last, rest)
		f.encode(last, dst[blocks*f.bytes:][:f.bytes])
	}
}

func decodeF32(src []byte, dst []float32) {
	for i := range dst {
		dst[i] = math.Float32frombits(binary.LittleEndian.Uint32(src[4*i:]))
	}
}

func decodeF16(src []byte, dst []float32) {
	for i := range dst {
		dst[i] = half(src[2*i:])
	}
}

func decodeBF16(src []byte, dst []float32) {
	for i := range dst {
		dst[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(src[2*i:])) << 16)
	}
}

func encodeF32(src []float32, dst []byte) {
	for i, x := range src {
		binary.LittleEndian.PutUint32(dst[4*i:], math.Float32bits(x))
	}
}

func encodeF16(src []float32, dst []byte) {
	for i, x := range src {
		putHalf(dst[2*i:], x)
	}
}

// encodeBF16 rounds to the nearest value, and ties to the even one.
func encodeBF16(src []float32, dst []byte) {
	const quietBit = 1 << 22
	for i, x := range src {
		bits := math.Float32bits(x)
		if math.IsNaN(float64(x)) {
			bits |= quietBit // or dropping the low bits could leave an infinity
		} else {
			bits += 0x7fff + bits>>16&1
		}
		binary.LittleEndian.PutUint16(dst[2*i:], uint16(bits>>16))
	}
}

func half(src []byte) float32 {
	return float16.Frombits(binary.LittleEndian.Uint16(src)).Float32()
}

func putHalf(dst []byte, x float32) {
	binary.LittleEndian.PutUint16(dst, float16.Fromfloat32(x).Bits())
}
