package weights

import (
	"encoding/binary"
	"iter"
)

// This file decodes GGML's block types. Each comment gives a block's fields in
// order, with their sizes in bytes. Products are wrapped in float32(), which
// forbids a fused multiply-add, so that every platform gives the same bits.

// blocks pairs each packed block with its values.
func blocks(packed []byte, bytes int, plain []float32, values int) iter.Seq2[[]byte, []float32] {
	return func(yield func([]byte, []float32) bool) {
		for i := range len(plain) / values {
			if !yield(packed[i*bytes:][:bytes], plain[i*values:][:values]) {
				return
			}
		}
	}
}

// Q8_0: scale 2, signed bytes 32.
func decodeQ8_0(src []byte, dst []float32) {
	for block, out := range blocks(src, 34, dst, 32) {
		scale := half(block)
		for i, q := range block[2:] {
			out[i] = scale * float32(int8(q))
		}
	}
}

// smallCodes unpacks the 32 codes of a small block. The low nibbles are the
// first 16 and the high nibbles the rest; bit i of fifth is code i's fifth bit.
func smallCodes(nibbles []byte, fifth uint32) (codes [32]int) {
	for i, q := range nibbles[:16] {
		codes[i] = int(q&15) | int(fifth>>i&1)<<4
		codes[i+16] = int(q>>4) | int(fifth>>(i+16)&1)<<4
	}
	return codes
}

func centred(out []float32, codes [32]int, scale float32, zero int) {
	for i, q := range codes {
		out[i] = scale * float32(q-zero)
	}
}

func shifted(out []float32, codes [32]int, scale, offset float32) {
	for i, q := range codes {
		out[i] = float32(scale*float32(q)) + offset
	}
}

// Q4_0: scale 2, nibbles 16.
func decodeQ4_0(src []byte, dst []float32) {
	for block, out := range blocks(src, 18, dst, 32) {
		centred(out, smallCodes(block[2:], 0), half(block), 8)
	}
}

// Q4_1: scale 2, offset 2, nibbles 16.
func decodeQ4_1(src []byte, dst []float32) {
	for block, out := range blocks(src, 20, dst, 32) {
		shifted(out, smallCodes(block[4:], 0), half(block), half(block[2:]))
	}
}

// Q5_0: scale 2, fifth bits 4, nibbles 16.
func decodeQ5_0(src []byte, dst []float32) {
	for block, out := range blocks(src, 22, dst, 32) {
		centred(out, smallCodes(block[6:], binary.LittleEndian.Uint32(block[2:])), half(block), 16)
	}
}

// Q5_1: scale 2, offset 2, fifth bits 4, nibbles 16.
func decodeQ5_1(src []byte, dst []float32) {
	for block, out := range blocks(src, 24, dst, 32) {
		shifted(out, smallCodes(block[8:], binary.LittleEndian.Uint32(block[4:])), half(block), half(block[2:]))
	}
}

var iq4Levels = [16]float32{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}

// IQ4_NL: scale 2, nibbles 16, each of which picks one of iq4Levels.
func decodeIQ4NL(src []byte, dst []float32) {
	for block, out := range blocks(src, 18, dst, 32) {
		scale := half(block)
		for i, q := range smallCodes(block[2:], 0) {
			out[i] = scale * iq4Levels[q]
		}
	}
}

// twoBits returns value i's pair of bits from 64 bytes: each half of a
// block has 32 bytes, and each run of 32 values has its own pair in them.
func twoBits(pairs []byte, i int) int {
	return int(pairs[i/128*32+i%32] >> (i / 32 % 4 * 2) & 3)
}

// oneBit returns value i's bit from 32 bytes, in which each run of 32 values has its own bit.
func oneBit(bits []byte, i int) int { return int(bits[i%32] >> (i / 32) & 1) }

// Q2_K: a scale and a minimum nibble for each group of 16 values 16, pairs 64, scale 2, minimum 2.
func decodeQ2K(src []byte, dst []float32) {
	for block, out := range blocks(src, 84, dst, 256) {
		scale, minimum := half(block[80:]), half(block[82:])
		for group, nibbles := range block[:16] {
			step, base := scale*float32(nibbles&15), float32(minimum*float32(nibbles>>4))
			for i := group * 16; i < group*16+16; i++ {
				out[i] = float32(step*float32(twoBits(block[16:], i))) - base
			}
		}
	}
}

// Q3_K: third bits 32, pairs 64, six-bit scales for groups of 16 values 12, scale 2.
func decodeQ3K(src []byte, dst []float32) {
	for block, out := range blocks(src, 110, dst, 256) {
		scale, scales := half(block[108:]), block[96:108]
		for group := range 16 {
			low, high := scales[group%8]>>(group/8*4)&15, scales[8+group%4]>>(group/4*2)&3
			step := scale * float32(int(low|high<<4)-32)
			for i := group * 16; i < group*16+16; i++ {
				out[i] = step * float32(twoBits(block[32:], i)|oneBit(block, i)<<2-4)
			}
		}
	}
}

// groupScale unpacks the six-bit scale and minimum of one of Q4_K's and Q5_K's eight groups.
func groupScale(packed []byte, group int) (scale, minimum byte) {
	if group < 4 {
		return packed[group] & 63, packed[group+4] & 63
	}
	return packed[group+4]&15 | packed[group-4]>>6<<4, packed[group+4]>>4 | packed[group]>>6<<4
}

// decodeGroups decodes a block of Q4_K or Q5_K. Two groups of 32 values share 32 bytes of nibbles.
func decodeGroups(block, nibbles, fifth []byte, out []float32) {
	scale, minimum := half(block), half(block[2:])
	for group := range 8 {
		s, m := groupScale(block[4:16], group)
		step, base := scale*float32(s), float32(minimum*float32(m))
		for i, q := range nibbles[group/2*32:][:32] {
			code := q>>(group%2*4)&15 | fifth[i]>>group&1<<4
			out[group*32+i] = float32(step*float32(code)) - base
		}
	}
}

// Q4_K: scale 2, minimum 2, group scales and minimums 12, nibbles 128.
func decodeQ4K(src []byte, dst []float32) {
	var none [32]byte
	for block, out := range blocks(src, 144, dst, 256) {
		decodeGroups(block, block[16:], none[:], out)
	}
}

// Q5_K: scale 2, minimum 2, group scales and minimums 12, fifth bits 32, nibbles 128.
func decodeQ5K(src []byte, dst []float32) {
	for block, out := range blocks(src, 176, dst, 256) {
		decodeGroups(block, block[48:], block[16:48], out)
	}
}

// Q6_K: nibbles 128, high pairs 64, signed scales for groups of 16 values 16, scale 2.
func decodeQ6K(src []byte, dst []float32) {
	for block, out := range blocks(src, 210, dst, 256) {
		scale := half(block[208:])
		for group, s := range block[192:208] {
			step := scale * float32(int8(s))
			for i := group * 16; i < group*16+16; i++ {
				low := int(block[i/128*64+i%64] >> (i / 64 % 2 * 4) & 15)
				out[i] = step * float32(low|twoBits(block[128:], i)<<4-32)
			}
		}
	}
}
