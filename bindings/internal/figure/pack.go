package figure

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
)

// pack returns a slice of numbers as the script unpacks it: little-endian, deflated and in base64.
func pack[T uint8 | uint32 | float32](values []T) string {
	var packed bytes.Buffer
	deflater, _ := zlib.NewWriterLevel(&packed, zlib.BestSpeed) // neither the level nor a write to memory can fail
	_ = binary.Write(deflater, binary.LittleEndian, values)
	_ = deflater.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

// codebook is what each byte stands for: zero, the specials, and magnitudes at a constant ratio, so that
// a value keeps its first digit however large its neighbours are.
type codebook struct {
	values       []float32
	floor, ratio float64
	levels       int // of each sign
}

const firstLevel = 4

func newCodebook(values []float32) codebook {
	const deepest = 1e-4 // of the usual magnitude, below which a value counts as zero
	colours := fitScale(values, true)
	book := codebook{floor: max(colours.high*deepest, math.SmallestNonzeroFloat32), levels: 256 - firstLevel}
	signs := []float64{1}
	if colours.least < 0 {
		book.levels, signs = book.levels/2, []float64{1, -1}
	}
	book.ratio = math.Pow(max(colours.greatest, -colours.least, 2*book.floor)/book.floor, 1/float64(book.levels-1))
	book.values = []float32{0, float32(math.Inf(-1)), float32(math.Inf(1)), float32(math.NaN())}
	for _, sign := range signs {
		for level := range book.levels {
			size := min(book.floor*math.Pow(book.ratio, float64(level)), math.MaxFloat32)
			book.values = append(book.values, float32(sign*size))
		}
	}
	return book
}

// code returns the nearest to a finite value.
func (b codebook) code(v float64) uint8 {
	level := min(math.Round(math.Log(math.Abs(v)/b.floor)/math.Log(b.ratio)), float64(b.levels-1))
	switch {
	case !(level >= 0):
		return 0
	case v < 0:
		return uint8(firstLevel + b.levels + int(level))
	}
	return uint8(firstLevel + int(level))
}

// encode goes by each value's upper half, for which a table is far quicker than a logarithm.
func (b codebook) encode(values []float32) []uint8 {
	var table [1 << 16]uint8
	for half := range table {
		table[half] = b.code(float64(math.Float32frombits(uint32(half)<<16 | 1<<15)))
	}
	codes := make([]uint8, len(values))
	for i, v := range values {
		if kind := special(float64(v)); kind >= 0 { // an infinity and NaN may have the same upper half
			codes[i] = uint8(1 + kind)
		} else if v != 0 {
			codes[i] = table[math.Float32bits(v)>>16]
		}
	}
	return codes
}

// topOf returns the places of a row's k first values in an order, of which the earlier of equals comes first.
func topOf(row []float32, k int, before func(a, b float32) bool) []int {
	top := make([]int, 0, k+1)
	for i, v := range row {
		at := len(top)
		for at > 0 && before(v, row[top[at-1]]) {
			at--
		}
		if at < k {
			top = slices.Insert(top, at, i)[:min(len(top)+1, k)]
		}
	}
	return top
}
