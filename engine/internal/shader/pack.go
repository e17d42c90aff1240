package shader

import (
	words "encoding/binary"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// RowBytes is the size of a row on the device.
func RowBytes(format weights.Type, columns int) int {
	size := format.RowBytes(columns)
	if format == weights.Q4K || format == weights.Q5K {
		size += size / format.BlockBytes() * 4 // its six-bit scales become bytes
	}
	if format.BlockValues() > 1 {
		size = padded(size, 16)
	}
	return size
}

// HasRuns reports whether rows of a format have the accessor run32.
func HasRuns(format weights.Type, columns int) bool {
	return formats()[strings.ToLower(format.String())+"_runs"] != nil && columns%32 == 0
}

// Pack copies whole rows from their stored form to the form that accessors read. On the device a row holds the
// first of a format's Parts for all its blocks, then the second, and so on: in a file most blocks straddle words,
// and this way every load is aligned. The three commonest formats are regrouped bit by bit instead, for speed.
func Pack(dst, src []byte, format weights.Type, columns int) {
	packRow := map[weights.Type]func(dst, src []byte){weights.Q4K: packQ4K, weights.Q5K: packQ5K, weights.Q6K: packQ6K}[format]
	if parts := format.Parts(); parts != nil {
		packRow = func(dst, src []byte) {
			for _, part := range parts {
				for start := part.Offset; start < len(src); start += format.BlockBytes() {
					dst = dst[copy(dst, src[start:start+part.Size]):]
				}
			}
		}
	}
	if packRow == nil {
		copy(dst, src)
		return
	}
	for stored, packed := format.RowBytes(columns), RowBytes(format, columns); len(src) > 0; src, dst = src[stored:], dst[packed:] {
		packRow(dst[:packed], src[:stored])
	}
}

// nibbleWord joins the low nibbles of eight bytes: those of the last four go above those of the first.
func nibbleWord(bytes uint64) uint32 {
	bytes &= 0x0f0f0f0f0f0f0f0f
	return uint32(bytes | bytes>>28)
}

// packQ4K writes the layout of wgsl/formats/q4_k.wgsl.
func packQ4K(dst, src []byte) { packNibblesAndScales(dst, src, 144) }

// packQ5K writes the layout of wgsl/formats/q5_k.wgsl.
func packQ5K(dst, src []byte) {
	packNibblesAndScales(dst, src, 176)
	le, blocks := words.LittleEndian, len(src)/176
	for b := range blocks {
		stored := src[b*176+16:][:32] // byte i has the fifth bit of value i in each run
		for run := range 8 {
			var fifths uint32
			for four := range 8 {
				fifths |= le.Uint32(stored[4*four:]) >> run & 0x01010101 << four
			}
			le.PutUint32(dst[blocks*148+b*32+4*run:], fifths)
		}
	}
}

// packNibblesAndScales regroups blocks of a size that start with their units and scales, and end with their nibbles.
func packNibblesAndScales(dst, src []byte, size int) {
	le, blocks := words.LittleEndian, len(src)/size
	for b := range blocks {
		block := src[b*size:][:size]
		for group := range 32 { // of eight values
			le.PutUint32(dst[b*128+4*group:], nibbleWord(le.Uint64(block[size-128+group/8*32+group%4*8:])>>(group/4%2*4)))
		}
		sixes, bytes := block[4:16], dst[blocks*128+b*16:][:16]
		for run := range 4 { // a word holds two runs' scales, and then their offsets
			at := run/2*4 + run%2
			bytes[at], bytes[at+2] = sixes[run]&63, sixes[run+4]&63
			bytes[at+8], bytes[at+10] = sixes[run+8]&15|sixes[run]>>6<<4, sixes[run+8]>>4|sixes[run+4]>>6<<4
		}
		copy(dst[blocks*144+b*4:], block[:4])
	}
}

// packQ6K writes the layout of wgsl/formats/q6_k.wgsl.
func packQ6K(dst, src []byte) {
	le, blocks := words.LittleEndian, len(src)/210
	for b := range blocks {
		block := src[b*210:][:210]
		var high uint32
		for group := range 32 { // of eight values
			side, quarter := group/16, group/4%4
			le.PutUint32(dst[b*128+4*group:], nibbleWord(le.Uint64(block[side*64+group%8*8:])>>(quarter/2*4)))
			bits := le.Uint64(block[128+side*32+group%4*8:]) >> (2 * quarter)
			const low = 0x03030303
			high |= uint32(bits&low|bits>>32&low<<2) << (group % 2 * 4)
			if group%2 == 1 {
				le.PutUint32(dst[blocks*128+b*64+group/2*4:], high)
				high = 0
			}
		}
		for i, scale := range block[192:208] {
			dst[blocks*192+b*16+i] = scale ^ 0x80
		}
		copy(dst[blocks*208+b*2:], block[208:])
	}
}
