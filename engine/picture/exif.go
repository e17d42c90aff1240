package picture

import (
	"bytes"
	"encoding/binary"
)

// orientation returns a file's EXIF orientation, or zero. Like a viewer, it passes over damaged metadata.
func orientation(file []byte, format string) int {
	const (
		headerBytes    = 8
		entryBytes     = 12
		orientationTag = 0x0112
	)
	exif := map[string]func([]byte) []byte{"jpeg": jpegExif, "png": pngExif}[format]
	if exif == nil {
		return 0
	}
	tiff := exif(file)
	if len(tiff) < headerBytes {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := skip(tiff, int(order.Uint32(tiff[4:])))
	entries := skip(directory, 2)
	for i := 0; len(entries) >= entryBytes && i < int(order.Uint16(directory)); i, entries = i+1, entries[entryBytes:] {
		if order.Uint16(entries) == orientationTag {
			return int(order.Uint16(entries[8:]))
		}
	}
	return 0
}

func skip(data []byte, count int) []byte { return data[min(count, len(data)):] }

func jpegExif(file []byte) []byte {
	const application1, startOfScan = 0xe1, 0xda
	for rest := skip(file, 2); len(rest) >= 4 && rest[0] == 0xff && rest[1] != startOfScan; rest = skip(rest, 2+int(binary.BigEndian.Uint16(rest[2:]))) {
		if tiff, ok := bytes.CutPrefix(rest[4:], []byte("Exif\x00\x00")); ok && rest[1] == application1 {
			return tiff
		}
	}
	return nil
}

func pngExif(file []byte) []byte {
	for rest := skip(file, 8); len(rest) >= 8; rest = skip(rest, 12+int(binary.BigEndian.Uint32(rest))) {
		if string(rest[4:8]) == "eXIf" {
			return rest[8:]
		}
	}
	return nil
}

// upright undoes an EXIF orientation: 2 to 4 mirror the picture, and 5 to 8 also swap its axes.
func (p *Picture) upright(orientation int) *Picture {
	if orientation < 2 || orientation > 8 {
		return p
	}
	width, height := p.width, p.height
	if orientation >= 5 {
		width, height = height, width
	}
	return paint(width, height, func(x, y int) [channels]float32 {
		if orientation >= 5 {
			x, y = y, x
		}
		if orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8 {
			x = p.width - 1 - x
		}
		if orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7 {
			y = p.height - 1 - y
		}
		return p.pixel(x, y)
	})
}
