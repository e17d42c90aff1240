package picture

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/tensor"
)

func read(t *testing.T, file string) *Picture {
	t.Helper()
	p, err := Read(file)
	require.NoError(t, err)
	return p
}

func fixture(t testing.TB, name string) []byte {
	file, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return file
}

func TestFilesReadAsInPillow(t *testing.T) {
	expected, err := tensor.ReadAll("testdata/expected.safetensors")
	require.NoError(t, err)
	require.Len(t, expected, 47)
	for name, want := range expected {
		t.Run(name, func(t *testing.T) {
			// JPEG decoders round differently, and Pillow rounds to eight bits what it lays over white.
			levels := 0.51 + 1e-3
			if filepath.Ext(name) == ".jpg" {
				levels = 3 + 1e-3
			}
			got := read(t, "testdata/grey.png").Resize(4, 11)
			if name == "deep.png" || name == "resized" {
				levels = 1e-3
			}
			if name != "resized" {
				got = read(t, filepath.Join("testdata", name))
			}
			require.Equal(t, want.Shape(), got.Tensor().Shape())
			assert.LessOrEqual(t, got.Tensor().Add(1).Mul(127.5).Sub(want).Abs().Max().Item(), levels)
		})
	}
}

func TestSavingClampsButTheTensorDoesNot(t *testing.T) {
	x := tensor.New([]float32{-3, 0.2, 1, 7, -1, -0.6}, 1, 3, 1, 2)
	p, err := FromTensor(x)
	require.NoError(t, err)
	assert.Equal(t, x.Floats(), p.Tensor().Floats())
	assert.Equal(t, color.RGBA{153, 255, 51, 255}, p.At(1, 0))

	file := filepath.Join(t.TempDir(), "a.png")
	require.NoError(t, p.Save(file))
	assert.InDeltaSlice(t, x.Clamp(-1, 1).Floats(), read(t, file).Tensor().Floats(), 1e-6)
	assert.Equal(t, []float32{0.2, 7, -0.6}, p.Crop(1, 0, 1, 1).Tensor().Floats())
	assert.Panics(t, func() { p.Crop(1, 0, 2, 1) })
}

func TestAnImageNeedNotStartAtTheOrigin(t *testing.T) {
	source := image.NewGray(image.Rect(-2, 5, 0, 6))
	source.SetGray(-1, 5, color.Gray{Y: 255})
	p, err := FromImage(source)
	require.NoError(t, err)
	assert.Equal(t, []float32{-1, 1, -1, 1, -1, 1}, p.Tensor().Floats())
}

func TestBadPicturesAreRefused(t *testing.T) {
	png, err := os.ReadFile("testdata/alpha.png")
	require.NoError(t, err)
	jpeg, err := os.ReadFile("testdata/chroma_420.jpg")
	require.NoError(t, err)
	huge := bytes.Clone(png) // a header that claims 10 × 2³⁰ pixels
	binary.BigEndian.PutUint32(huge[20:], 1<<30)
	binary.BigEndian.PutUint32(huge[29:], crc32.ChecksumIEEE(huge[12:29]))
	for message, content := range map[string][]byte{
		"PNG file is broken":       png[:len(png)/2],
		"JPEG file is broken":      jpeg[:len(jpeg)-30],
		"is not a PNG, JPEG, WebP": []byte("<html>"),
		"WEBP file is broken":      fixture(t, "lossy.webp")[:60],
		"BMP file is broken":       fixture(t, "colour.bmp")[:100],
		"separate planes: save it": fixture(t, "planes.tif"),
		"past the limit of 8192":   huge,
	} {
		file := filepath.Join(t.TempDir(), "bad.png")
		require.NoError(t, os.WriteFile(file, content, 0o600))
		_, err := Read(file)
		assert.ErrorContains(t, err, message)
		assert.ErrorContains(t, err, file)
	}
	_, err = FromTensor(tensor.Full(0, 3, 2, 2).Put(0, 1, math.NaN()))
	assert.ErrorContains(t, err, "NaN in channel 1")
	_, err = FromTensor(tensor.Full(0, 2, 2, 3))
	assert.ErrorContains(t, err, "[3, height, width]")
	_, err = FromImage((*image.RGBA)(nil))
	assert.ErrorContains(t, err, "is nil")
}

func FuzzOrientation(f *testing.F) {
	for _, name := range []string{"turned_6.jpg", "turned_7.png", "raw_profile.png", "xmp.webp", "turned_8.tiff"} {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		for _, format := range []string{"jpeg", "png", "webp", "tiff"} {
			assert.GreaterOrEqual(t, orientation(file, format), 0)
		}
	})
}

func FuzzDecode(f *testing.F) {
	for _, name := range []string{"lossy_alpha.webp", "animated.webp", "masks.bmp", "palette.bmp", "lzw.tiff"} {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		config, _, err := image.DecodeConfig(bytes.NewReader(file))
		if err == nil && config.Width*config.Height > 1<<16 {
			return // sound, but slow
		}
		if p, err := decode(bytes.NewReader(file)); err == nil {
			assert.Len(t, p.values, channels*p.width*p.height)
		}
	})
}
