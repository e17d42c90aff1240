package preprocess

import (
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

const fixtures = "../arch/testdata"

func parse(settings string) (*Processor, error) {
	return Read(fstest.MapFS{"preprocessor_config.json": {Data: []byte(settings)}}.ReadFile)
}

func tilesOf(t *testing.T, p *Processor, picture image.Image) []Tile {
	cut, err := p.Cut(picture.Bounds().Size())
	require.NoError(t, err)
	return p.Tiles(picture, cut)
}

func readPNG(t *testing.T, name string) image.Image {
	file, err := os.Open(filepath.Join(fixtures, name))
	require.NoError(t, err)
	defer file.Close()
	picture, err := png.Decode(file)
	require.NoError(t, err)
	return picture
}

func TestPixelsAreTheProcessors(t *testing.T) {
	for _, name := range []string{"idefics3", "smolvlm", "qwen3_vl"} {
		folder := filepath.Join(fixtures, "vision", name)
		p, err := Read(func(file string) ([]byte, error) { return os.ReadFile(filepath.Join(folder, file)) })
		require.NoError(t, err)
		var got []float32
		for _, tile := range slices.Concat(tilesOf(t, p, readPNG(t, "picture0.png")), tilesOf(t, p, readPNG(t, "picture1.png"))) {
			got = append(got, tile.Values...)
		}

		set, err := weights.Open(filepath.Join(folder, "expected", "reference.safetensors"))
		require.NoError(t, err)
		stored, err := set.Get("pixel_values")
		require.NoError(t, err)
		want := stored.Floats()
		require.NoError(t, set.Close())
		if name == "qwen3_vl" { // stored as patches of two equal frames; the model's logits pin their order
			got = slices.Concat(got, got)
			slices.Sort(got)
			slices.Sort(want)
		}
		require.InDeltaSlice(t, want, got, 1e-6, name) // a grey level is about 1e-2
	}
}

func TestSizesAreTheProcessors(t *testing.T) {
	var cases []struct{ Size, Grid, Fitted [2]int }
	require.NoError(t, jsonfile.Read(filepath.Join(fixtures, "sizes.json"), &cases))
	require.NotEmpty(t, cases)
	squares, err := parse(`{"image_processor_type": "Idefics3ImageProcessor", "size": {"longest_edge": 2048}, "max_image_size": {"longest_edge": 512}}`)
	require.NoError(t, err)
	whole, err := parse("\ufeff{\r\n" + `"min_pixels": 65536, "max_pixels": 16777216, "size": null, "patch_size": 16, "image_processor_type": "Qwen2VLImageProcessor"}`)
	require.NoError(t, err)
	for _, c := range cases {
		cut, err := squares.Cut(image.Pt(c.Size[0], c.Size[1]))
		require.NoError(t, err)
		assert.Equal(t, image.Pt(c.Grid[0], c.Grid[1]), cut.grid, c.Size)
		cut, err = whole.Cut(image.Pt(c.Size[0], c.Size[1]))
		require.NoError(t, err)
		assert.Equal(t, []image.Point{{c.Fitted[0], c.Fitted[1]}}, cut.Tiles, c.Size)
	}
}

func TestAnyImageTypeAndOrigin(t *testing.T) {
	p, err := parse(`{"image_processor_type": "Qwen2VLImageProcessor", "do_resize": false, "do_rescale": false, "do_normalize": false}`)
	require.NoError(t, err)
	grey := image.NewGray16(image.Rect(5, 7, 7, 8))
	grey.SetGray16(6, 7, color.Gray16{Y: 0x8080})
	assert.Equal(t, []float32{0, 128, 0, 128, 0, 128}, tilesOf(t, p, struct{ image.Image }{grey})[0].Values)
	clearPalette := image.NewPaletted(image.Rect(0, 0, 1, 1), color.Palette{color.Transparent})
	assert.Equal(t, []float32{255, 255, 255}, tilesOf(t, p, clearPalette)[0].Values)
}

func TestRefusals(t *testing.T) {
	const qwen, idefics = `{"image_processor_type": "Qwen2VLImageProcessor"`, `{"image_processor_type": "Idefics3ImageProcessor"`
	for _, c := range []struct {
		settings string
		size     image.Point
		want     string
	}{
		{`{"image_processor_type": "CLIPImageProcessor"}`, image.Pt(9, 9), `preprocessor_config.json: the image_processor_type is "CLIPImageProcessor"`},
		{qwen + `, "resample": 0}`, image.Pt(9, 9), "resample is 0"},
		{qwen + `, "image_std": [1, 0, 1]}`, image.Pt(9, 9), "no deviation can be zero"},
		{qwen + `, "patch_size": 0}`, image.Pt(9, 9), "patch_size 0"},
		{qwen + `, "min_pixels": 1000000000000}`, image.Pt(9, 9), "would make the picture"},
		{qwen + `}`, image.Pt(1000, 4), "at most 200 times"},
		{qwen + `}`, image.Pt(0, 4), "the picture is 0×4"},
		{idefics + `}`, image.Pt(10000, 10000), "from 1 to 67108864 pixels"},
		{idefics + `, "max_image_size": {"longest_edge": 0}}`, image.Pt(9, 9), "max_image_size is 0×0"},
		{idefics + `, "max_image_size": {"longest_edge": 2}}`, image.Pt(9, 9), "728×728 tiles"},
	} {
		p, err := parse(c.settings)
		if err == nil {
			_, err = p.Cut(c.size)
		}
		assert.ErrorContains(t, err, c.want)
	}
	_, err := Read(fstest.MapFS{}.ReadFile)
	assert.ErrorContains(t, err, "pictures need the checkpoint's preprocessor_config.json")
}
