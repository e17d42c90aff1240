package weights

import (
	_ "embed" // for the codebooks
	"encoding/binary"
	"math/bits"

	"github.com/x448/float16"
)

// This file decodes the IQ types of one to three bits. A block of 256 values is 32 runs of eight, and a code picks a
// run, or half of one, from a codebook of signed bytes that is part of the format. testdata/codebooks.py writes those.

//go:embed codebooks.bin
var codebooks string

var (
	iq1Book    = codebooks[:2048*8]
	iq2XXSBook = codebooks[16384:][:256*8]
	iq2XSBook  = codebooks[18432:][:512*8]
	iq2SBook   = codebooks[22528:][:1024*8]
	iq3XXSBook = codebooks[30720:][:256*4]
	iq3SBook   = codebooks[31744:][:512*4]
)

// pick fills out with a book's entry times step, negated where signs has a bit.
func pick(out []float32, book string, code int, step float32, signs byte) {
	for i := range out {
		out[i] = step * float32(book[code*len(out)+i])
		if signs>>i&1 != 0 {
			out[i] = -out[i]
		}
	}
}

// evenSigns completes the lowest seven bits with an eighth that makes their count even.
func evenSigns(seven uint32) byte {
	signs := byte(seven & 127)
	return signs | byte(bits.OnesCount8(signs))<<7
}

// oddStep is scale times 2n + 1.
func oddStep(scale float32, n int) float32 { return scale * float32(2*n+1) }

// IQ2_XXS: scale 2; then for every four runs their codes 4, and a word of their signs and a step 4.
func decodeIQ2XXS(block []byte, out []float32) {
	for run := range 32 {
		group := block[2+run/4*8:]
		word := binary.LittleEndian.Uint32(group[4:])
		step := oddStep(half(block)/8, int(word>>28))
		pick(out[run*8:][:8], iq2XXSBook, int(group[run%4]), step, evenSigns(word>>(run%4*7)))
	}
}

// IQ2_XS: scale 2, for each run nine bits of code and seven of signs 64, a nibble of step for every two runs 8.
func decodeIQ2XS(block []byte, out []float32) {
	for run := range 32 {
		word := uint32(binary.LittleEndian.Uint16(block[2+run*2:]))
		pick(out[run*8:][:8], iq2XSBook, int(word&511), oddStep(half(block)/8, nibble(block[66:], run/2)), evenSigns(word>>9))
	}
}

// IQ2_S: scale 2, low bytes of codes 32, signs 32, the codes' high pairs 8, a nibble of step for every two runs 8.
func decodeIQ2S(block []byte, out []float32) {
	for run := range 32 {
		code := int(block[2+run]) | int(block[66+run/4]>>(run%4*2)&3)<<8
		pick(out[run*8:][:8], iq2SBook, code, oddStep(half(block)/8, nibble(block[74:], run/2)), block[34+run])
	}
}

// IQ3_XXS: scale 2, codes of half runs 64, for every four runs a word of their signs and a step 32.
func decodeIQ3XXS(block []byte, out []float32) {
	for part := range 64 {
		word := binary.LittleEndian.Uint32(block[66+part/8*4:])
		signs := evenSigns(word>>(part/2%4*7)) >> (part % 2 * 4)
		pick(out[part*4:][:4], iq3XXSBook, int(block[2+part]), oddStep(half(block)/4, int(word>>28)), signs)
	}
}

// IQ3_S: scale 2, low bytes of half runs' codes 64, their ninth bits 8, signs 32, a nibble of step for every four runs 4.
func decodeIQ3S(block []byte, out []float32) {
	for part := range 64 {
		code := int(block[2+part]) | int(block[66+part/8]>>(part%8)&1)<<8
		step := oddStep(half(block), nibble(block[106:], part/8))
		pick(out[part*4:][:4], iq3SBook, code, step, byte(nibble(block[74:], part)))
	}
}

// pickShifted fills a run with an entry of -1, 0 and 1, moved up or down by an eighth, times step.
func pickShifted(out []float32, code int, step float32, down bool) {
	shift := float32(0.125)
	if down {
		shift = -shift
	}
	for i := range 8 {
		out[i] = step * (float32(int8(iq1Book[code*8+i])) + shift)
	}
}

// IQ1_S: scale 2, low bytes of codes 32, for every four runs three more bits of each code, a step and a shift 16.
func decodeIQ1S(block []byte, out []float32) {
	for run := range 32 {
		word := int(binary.LittleEndian.Uint16(block[34+run/4*2:]))
		code := int(block[2+run]) | word>>(run%4*3)&7<<8
		pickShifted(out[run*8:], code, oddStep(half(block), word>>12&7), word>>15 != 0)
	}
}

// IQ1_M: low bytes of codes 32, for each run three more bits and a shift 16,
// and four words 8, each with the steps of four pairs of runs and a nibble of the scale.
func decodeIQ1M(block []byte, out []float32) {
	var scaleBits uint16
	for word := range 4 {
		scaleBits |= uint16(block[49+2*word]>>4) << (4 * word)
	}
	scale := float16.Frombits(scaleBits).Float32()
	for run := range 32 {
		steps := int(binary.LittleEndian.Uint16(block[48+run/8*2:]))
		high := nibble(block[32:], run)
		pickShifted(out[run*8:], int(block[run])|high&7<<8, oddStep(scale, steps>>(run/2%4*3)&7), high>>3 != 0)
	}
}
