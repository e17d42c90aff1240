package host

import (
	"errors"
	"fmt"
	"image"
	"reflect"
)

// MaxPixels is the size of the largest picture.
const MaxPixels = 8192 * 8192

// CheckPicture returns an error unless a picture may have that size.
func CheckPicture(width, height int) error {
	if width < 1 || height < 1 {
		return fmt.Errorf("a picture of %d × %d pixels is empty", width, height)
	}
	if width > MaxPixels/height {
		return fmt.Errorf("a picture of %d × %d pixels is past the limit of 8192 × 8192, or as many pixels in another shape: make it smaller", width, height)
	}
	return nil
}

// CheckImage is CheckPicture for an image, which may be nil or a nil pointer.
func CheckImage(source image.Image) error {
	if value := reflect.ValueOf(source); source == nil || value.Kind() == reflect.Pointer && value.IsNil() {
		return errors.New("the picture is nil")
	}
	return CheckPicture(source.Bounds().Dx(), source.Bounds().Dy())
}
