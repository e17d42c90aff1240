package render

import (
	"bytes"
	"fmt"
	"image"
	"image/png"

	"github.com/dopplernb/dopplernb/kernel/display"
)

// Image shows a picture. One that PNG cannot hold, such as an empty one, is described in text.
func Image(picture image.Image) display.Bundle {
	size := picture.Bounds().Size()
	plain := fmt.Sprintf("image %d×%d", size.X, size.Y)
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, picture); err != nil {
		return display.Text(fmt.Sprintf("%s (not shown: %v)", plain, err))
	}
	return display.PNG(encoded.Bytes(), plain)
}
