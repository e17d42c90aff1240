package picture

import (
	"bytes"
	"encoding/binary"
	"math"
	"regexp"
)

const exifPrefix = "Exif\x00\x00"

var xmpOrientation = regexp.MustCompile(`tiff:Orientation(?:="|>)([0-9])`)

// orientation returns the orientation in a file's EXIF data, or else in its XMP, or zero.
// Like a viewer, it passes over damaged metadata.
func orientation(file []byte, format string) int {
	const orientationTag = 0x0112
	exif, xmp := metadata(file, format)
	for bytes.HasPrefix(exif, []byte(exifPrefix)) {
		exif = exif[len(exifPrefix):]
	}
	if field, ok := findField(exif, orientationTag); ok {
		return field.whole()
	}
	if match := xmpOrientation.FindSubmatch(xmp); match != nil {
		return int(match[1][0] - '0')
	}
	return 0
}

// field is an entry of a TIFF directory, which is also what EXIF data is.
type field struct {
	order  binary.ByteOrder
	kind   uint16
	values []byte
}

// The kinds of field that hold numbers.
const (
	kindShort, kindLong, kindRational                   = 3, 4, 5
	kindSignedShort, kindSignedLong, kindSignedRational = 8, 9, 10
	kindFloat, kindDouble                               = 11, 12
)

// kindBytes is the size of a value of each kind.
var kindBytes = [...]int{0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8}

// findField looks in the first directory.
func findField(tiff []byte, tag uint16) (field, bool) {
	const headerBytes, entryBytes, inlineBytes = 8, 12, 4
	if len(tiff) < headerBytes {
		return field{}, false
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := skip(tiff, int(order.Uint32(tiff[4:])))
	entries := skip(directory, 2)
	for i := 0; len(entries) >= entryBytes && i < int(order.Uint16(directory)); i, entries = i+1, entries[entryBytes:] {
		kind := order.Uint16(entries[2:])
		if order.Uint16(entries) != tag || int(kind) >= len(kindBytes) {
			continue
		}
		size, values := kindBytes[kind]*int(order.Uint32(entries[4:])), entries[8:]
		if size > inlineBytes {
			values = skip(tiff, int(order.Uint32(values)))
		}
		if 0 < size && size <= len(values) {
			return field{order, kind, values[:size]}, true
		}
	}
	return field{}, false
}

// whole returns the field's first value if that is a small whole number, and else zero.
func (f field) whole() int {
	var value float64
	switch f.kind {
	case kindShort, kindSignedShort:
		value = float64(f.order.Uint16(f.values))
	case kindLong, kindSignedLong:
		value = float64(f.order.Uint32(f.values))
	case kindRational, kindSignedRational:
		value = float64(f.order.Uint32(f.values)) / float64(f.order.Uint32(f.values[4:]))
	case kindFloat:
		value = float64(math.Float32frombits(f.order.Uint32(f.values)))
	case kindDouble:
		value = math.Float64frombits(f.order.Uint64(f.values))
	}
	if value != math.Trunc(value) || value < 0 || value > math.MaxUint16 {
		return 0
	}
	return int(value)
}

func skip(data []byte, count int) []byte { return data[min(count, len(data)):] }

// first returns up to count bytes.
func first(data []byte, count int) []byte { return data[:min(count, len(data))] }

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
