package picture

import (
	"encoding/binary"
	"slices"
)

// plainBMP gives an opaque, full-colour BMP file the simplest header. With a later one, package bmp
// takes a pixel's unused fourth byte for its opacity, and it refuses colour masks even where they are the usual ones.
func plainBMP(file []byte) []byte {
	const (
		pixelsAt, sizeAt, depthAt, compressionAt = 10, 14, 28, 30 // the places of the header's fields
		plainEnd, plainSize, sizeWithAlpha       = 54, 40, 56
		uncompressed, masked                     = 0, 3
	)
	if len(file) < plainEnd {
		return file
	}
	word := func(at int) int {
		var bytes [4]byte
		copy(bytes[:], skip(file, at))
		return int(binary.LittleEndian.Uint32(bytes[:]))
	}
	depth := word(depthAt) & 0xffff
	usualMasks := word(plainEnd) == 0xff0000 && word(plainEnd+4) == 0xff00 && word(plainEnd+8) == 0xff
	hasAlpha := word(sizeAt) >= sizeWithAlpha && word(plainEnd+12) != 0
	opaque := word(compressionAt) == uncompressed || word(compressionAt) == masked && usualMasks && !hasAlpha
	if !opaque || depth != 24 && depth != 32 || word(sizeAt) < plainSize || word(pixelsAt) < plainEnd {
		return file
	}
	plain := slices.Concat(file[:plainEnd], skip(file, word(pixelsAt)))
	binary.LittleEndian.PutUint32(plain[pixelsAt:], plainEnd)
	binary.LittleEndian.PutUint32(plain[sizeAt:], plainSize)
	binary.LittleEndian.PutUint32(plain[compressionAt:], uncompressed)
	return plain
}
