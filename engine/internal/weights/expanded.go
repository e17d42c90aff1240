package weights

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// Expanded is a GGML block type that no backend reads. Its tensors are decoded as they are read, to a plain Type that
// holds every value exactly. Each decoder's comment gives a block's fields in order, with their sizes in bytes.
type Expanded struct {
	Name          string
	To            Type
	ggml          int
	values, bytes int // in a block
	decode        func(block []byte, out []float32)
}

var expandedTypes = []Expanded{
	{"IQ1_S", F32, 19, 256, 50, decodeIQ1S},
	{"IQ1_M", F32, 29, 256, 56, decodeIQ1M},
	{"IQ2_XXS", F32, 16, 256, 66, decodeIQ2XXS},
	{"IQ2_XS", F32, 17, 256, 74, decodeIQ2XS},
	{"IQ2_S", F32, 22, 256, 82, decodeIQ2S},
	{"IQ3_XXS", F32, 18, 256, 98, decodeIQ3XXS},
	{"IQ3_S", F32, 21, 256, 110, decodeIQ3S},
	{"IQ4_XS", F32, 23, 256, 136, decodeIQ4XS},
	{"TQ1_0", F16, 34, 256, 54, decodeTQ1},
	{"TQ2_0", F32, 35, 256, 66, decodeTQ2},
	{"MXFP4", BF16, 39, 32, 17, decodeMXFP4},
	{"NVFP4", BF16, 40, 64, 36, decodeNVFP4},
}

// ExpandedFromGGML returns the expanded type that has this number in a GGUF file, if there is one.
func ExpandedFromGGML(number int) (Expanded, bool) {
	i := slices.IndexFunc(expandedTypes, func(e Expanded) bool { return e.ggml == number })
	if i < 0 {
		return Expanded{}, false
	}
	return expandedTypes[i], true
}

// Tensor returns the tensor whose blocks start at offset, and the bytes that they take. It trusts none of its numbers.
func (e Expanded) Tensor(name string, shape []int, file *File, offset int) (t *Tensor, stored int, err error) {
	size, err := StoredSize(e.To, shape)
	if err != nil {
		return nil, 0, fmt.Errorf("tensor %s: %w", name, err)
	}
	if size == 0 || len(shape) == 0 || shape[len(shape)-1]%e.values != 0 {
		return nil, 0, fmt.Errorf("tensor %s has shape %v, whose rows are not whole %s blocks: the file is corrupt",
			name, shape, e.Name)
	}
	t = &Tensor{Name: name, Shape: slices.Clone(shape), Type: e.To}
	blocks := t.Columns() / e.values
	storedRow := blocks * e.bytes
	span := Span{file, offset, t.Rows() * storedRow}
	if err := span.check(name); err != nil {
		return nil, 0, err
	}
	t.evict = func(from, to int) { Span{file, offset + from*storedRow, (to - from) * storedRow}.Evict() }
	t.read = func(from, to int) []byte {
		in := file.Bytes()[offset+from*storedRow:]
		return encodeRows(e.To, to-from, t.Columns(), func(row int, values []float32) {
			for block := range blocks {
				e.decode(in[row*storedRow+block*e.bytes:][:e.bytes], values[block*e.values:][:e.values])
			}
		})
	}
	return t, span.Size, nil
}

// IQ4_XS: scale 2, high pairs of the groups' scales 2, their low nibbles 4, nibbles 128, which pick from iq4Levels.
func decodeIQ4XS(block []byte, out []float32) {
	high := int(binary.LittleEndian.Uint16(block[2:]))
	for group := range 8 {
		step := half(block) * float32(nibble(block[4:], group)|high>>(2*group)&3<<4-32)
		lookUp(out[group*32:], block[8+group*16:][:16], &iq4Levels, step)
	}
}

// nibble returns the ith half of a byte, counting low halves before high ones.
func nibble(bytes []byte, i int) int { return int(bytes[i/2] >> (i % 2 * 4) & 15) }

// lookUp decodes the low nibbles, and after them the high ones.
func lookUp(out []float32, nibbles []byte, levels *[16]float32, step float32) {
	for i, q := range nibbles {
		out[i], out[len(nibbles)+i] = step*levels[q&15], step*levels[q>>4]
	}
}

// fp4Levels are the floats with two bits of exponent and one of mantissa, doubled.
var fp4Levels = [16]float32{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}

// MXFP4: an exponent with a bias of 127 1, nibbles 16.
func decodeMXFP4(block []byte, out []float32) {
	lookUp(out, block[1:], &fp4Levels, float32(math.Ldexp(0.5, int(block[0])-127)))
}

// NVFP4: for each group of 16 values an unsigned float with four bits of exponent and three of mantissa 4, nibbles 32.
func decodeNVFP4(block []byte, out []float32) {
	const notANumber = 0x7f // which ggml reads as zero
	for group, code := range block[:4] {
		exponent, mantissa := int(code>>3&15), float64(code&7)
		if code == notANumber {
			mantissa = 0
		} else if exponent > 0 {
			mantissa += 8
		}
		step := float32(math.Ldexp(mantissa, max(exponent, 1)-11))
		lookUp(out[group*16:], block[4+group*8:][:8], &fp4Levels, step)
	}
}

// TQ1_0: runs of 32, 16 and 4 bytes, each byte a fraction whose digits in base 3 are five values, or four; scale 2.
func decodeTQ1(block []byte, out []float32) {
	scale := half(block[52:])
	for _, run := range [...]struct{ start, bytes, digits int }{{0, 32, 5}, {32, 16, 5}, {48, 4, 4}} {
		for i, fraction := range block[run.start:][:run.bytes] {
			for digit := range run.digits {
				out[run.start*5+digit*run.bytes+i] = scale * float32(int(fraction)*3>>8-1)
				fraction *= 3
			}
		}
	}
}

// TQ2_0: pairs 64, scale 2.
func decodeTQ2(block []byte, out []float32) {
	scale := half(block[64:])
	for i := range out {
		out[i] = scale * float32(twoBits(block, i)-1)
	}
}
