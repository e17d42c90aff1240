package picture

import (
	"bytes"
	"image"

	"golang.org/x/image/tiff"
)

// decodeTIFF makes up for two fields that package tiff passes over.
func decodeTIFF(file []byte) (image.Image, error) {
	const (
		compressionTag, fax3, fax4      = 259, 3, 4
		photometricTag, blackIsZero     = 262, 1
		samplesTag, planesTag, separate = 277, 284, 2
	)
	value := func(tag uint16) int {
		field, _ := findField(file, tag)
		return field.whole()
	}
	if value(planesTag) == separate && value(samplesTag) > 1 {
		return nil, tiff.UnsupportedError("colours in separate planes")
	}
	source, err := tiff.Decode(bytes.NewReader(file))
	isFax := value(compressionTag) == fax3 || value(compressionTag) == fax4
	if grey, ok := source.(*image.Gray); ok && isFax && value(photometricTag) == blackIsZero {
		for i := range grey.Pix { // a fax's "white" runs are zeros, whichever colour those stand for
			grey.Pix[i] ^= 0xff
		}
	}
	return source, err
}
