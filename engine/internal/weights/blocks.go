package weights

import "encoding/binary"

// This file defines GGML's block types. Each comment gives a block's fields in
// order, with their sizes in bytes. Products are wrapped in float32(), which
// forbids a fused multiply-add, so that every platform gives the same bits.

// define adds a block type, given what decodes one block. Beyond this it needs only its file in wgsl/formats.
func define(f format, decode func(block []byte, out []float32)) Type {
	f.decode = func(src []byte, dst []float32) {
		for ; len(dst) > 0; src, dst = src[f.bytes:], dst[f.values:] {
			decode(src[:f.bytes], dst[:f.values])
		}
	}
	formats = append(formats, f)
	return Type(len(formats) - 1)
}

// Q8_0: scale 2, signed bytes 32.
var Q8_0 = define(format{
	name: "q8_0", ggml: 8, values: 32, bytes: 34, encode: encodeQ8_0,
	scales: []Scale{{0, 1}}, parts: []Part{{2, 32}, {0, 2}},
}, func(block []byte, out []float32) {
	scale := half(block)
	for i, q := range block[2:34] {
		out[i] = scale * float32(int8(q))
	}
})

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
var Q4_0 = define(format{
	name: "q4_0", ggml: 2, values: 32, bytes: 18,
	scales: []Scale{{0, 1}}, parts: []Part{{2, 16}, {0, 2}},
}, func(block []byte, out []float32) {
	centred(out, smallCodes(block[2:], 0), half(block), 8)
})

// Q4_1: scale 2, offset 2, nibbles 16.
var Q4_1 = define(format{
	name: "q4_1", ggml: 3, values: 32, bytes: 20,
	scales: []Scale{{0, 1}, {2, -7.5}}, parts: []Part{{4, 16}, {0, 4}},
}, func(block []byte, out []float32) {
	shifted(out, smallCodes(block[4:], 0), half(block), half(block[2:]))
})

// Q5_0: scale 2, fifth bits 4, nibbles 16.
var Q5_0 = define(format{
	name: "q5_0", ggml: 6, values: 32, bytes: 22,
	scales: []Scale{{0, 1}}, parts: []Part{{6, 16}, {2, 4}, {0, 2}},
}, func(block []byte, out []float32) {
	centred(out, smallCodes(block[6:], binary.LittleEndian.Uint32(block[2:])), half(block), 16)
})

// Q5_1: scale 2, offset 2, fifth bits 4, nibbles 16.
var Q5_1 = define(format{
	name: "q5_1", ggml: 7, values: 32, bytes: 24,
	scales: []Scale{{0, 1}, {2, -15.5}}, parts: []Part{{8, 16}, {0, 8}},
}, func(block []byte, out []float32) {
	shifted(out, smallCodes(block[8:], binary.LittleEndian.Uint32(block[4:])), half(block), half(block[2:]))
})

// twoBits returns value i's pair of bits from 64 bytes: each half of a
// block has 32 bytes, and each run of 32 values has its own pair in them.
func twoBits(pairs []byte, i int) int {
	return int(pairs[i/128*32+i%32] >> (i / 32 % 4 * 2) & 3)
}

// oneBit returns value i's bit from 32 bytes, in which each run of 32 values has its own bit.
func oneBit(bits []byte, i int) int { return int(bits[i%32] >> (i / 32) & 1) }

// Q2K: a scale and a minimum nibble for each group of 16 values 16, pairs 64, scale 2, minimum 2.
var Q2K = define(format{
	name: "q2_k", ggml: 10, values: 256, bytes: 84,
	scales: []Scale{{80, 1}, {82, 1.5}}, parts: []Part{{16, 64}, {0, 16}, {80, 4}},
}, func(block []byte, out []float32) {
	scale, minimum := half(block[80:]), half(block[82:])
	for group, nibbles := range block[:16] {
		step, base := scale*float32(nibbles&15), float32(minimum*float32(nibbles>>4))
		for i := group * 16; i < group*16+16; i++ {
			out[i] = float32(step*float32(twoBits(block[16:], i))) - base
		}
	}
})

// Q3K: third bits 32, pairs 64, six-bit scales for groups of 16 values 12, scale 2.
var Q3K = define(format{
	name: "q3_k", ggml: 11, values: 256, bytes: 110,
	scales: []Scale{{108, 1}}, parts: []Part{{0, 96}, {96, 12}, {108, 2}},
}, func(block []byte, out []float32) {
	scale, scales := half(block[108:]), block[96:108]
	for group := range 16 {
		low, high := scales[group%8]>>(group/8*4)&15, scales[8+group%4]>>(group/4*2)&3
		step := scale * float32(int(low|high<<4)-32)
		for i := group * 16; i < group*16+16; i++ {
			out[i] = step * float32(twoBits(block[32:], i)|oneBit(block, i)<<2-4)
		}
	}
})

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

// Q4K: scale 2, minimum 2, group scales and minimums 12, nibbles 128.
var Q4K = define(format{
	name: "q4_k", ggml: 12, values: 256, bytes: 144, encode: encodeQ4K,
	scales: []Scale{{0, 1}, {2, 7.5}},
}, func(block []byte, out []float32) {
	var none [32]byte
	decodeGroups(block, block[16:], none[:], out)
})

// Q5K: scale 2, minimum 2, group scales and minimums 12, fifth bits 32, nibbles 128.
var Q5K = define(format{
	name: "q5_k", ggml: 13, values: 256, bytes: 176,
	scales: []Scale{{0, 1}, {2, 15.5}},
}, func(block []byte, out []float32) {
	decodeGroups(block, block[48:], block[16:48], out)
})

// Q6K: nibbles 128, high pairs 64, signed scales for groups of 16 values 16, scale 2.
var Q6K = define(format{
	name: "q6_k", ggml: 14, values: 256, bytes: 210,
	scales: []Scale{{208, 1}},
}, func(block []byte, out []float32) {
	scale := half(block[208:])
	for group, s := range block[192:208] {
		step := scale * float32(int8(s))
		for i := group * 16; i < group*16+16; i++ {
			low := int(block[i/128*64+i%64] >> (i / 64 % 2 * 4) & 15)
			out[i] = step * float32(low|twoBits(block[128:], i)<<4-32)
		}
	}
})

var iq4Levels = [16]float32{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}

// IQ4NL: scale 2, nibbles 16, each of which picks one of iq4Levels.
var IQ4NL = define(format{
	name: "iq4_nl", ggml: 20, values: 32, bytes: 18,
	scales: []Scale{{0, 1}}, parts: []Part{{2, 16}, {0, 2}},
}, func(block []byte, out []float32) {
	scale := half(block)
	for i, q := range block[2:18] {
		out[i], out[i+16] = scale*iq4Levels[q&15], scale*iq4Levels[q>>4]
	}
})
