// Package preprocess turns a picture into what a vision tower reads, as the checkpoint's image processor does in transformers.
package preprocess

import (
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io/fs"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// Tile is a part of a picture that the tower sees alone, as normalised values [3, Size.Y, Size.X].
type Tile struct {
	Size   image.Point
	Values []float32
}

// Cut says how a picture is divided into tiles, and how they are set out in a prompt.
type Cut struct {
	Tiles []image.Point // their sizes

	steps  []image.Point // the sizes that the picture goes through
	grid   image.Point   // the columns and rows that it is then cut into; a last tile shows the whole. Zero if it is not cut.
	marked bool          // words stand between the tiles
}

// Processor is the settings of an image processor, under the names in its file.
type Processor struct {
	Type          string     `json:"image_processor_type"`
	Resize        bool       `json:"do_resize"`
	Resample      int        `json:"resample"`
	Rescale       bool       `json:"do_rescale"`
	RescaleFactor float64    `json:"rescale_factor"`
	Normalise     bool       `json:"do_normalize"`
	Mean          []float32  `json:"image_mean"`
	Deviation     []float32  `json:"image_std"`
	Size          dimensions `json:"size"`

	Split    bool       `json:"do_image_splitting"`
	TileSize dimensions `json:"max_image_size"`

	PatchSize int  `json:"patch_size"`
	MergeSize int  `json:"merge_size"`
	MinPixels *int `json:"min_pixels"`
	MaxPixels *int `json:"max_pixels"`

	cut func(size image.Point) (Cut, error)
}

type dimensions struct {
	Shortest int `json:"shortest_edge"`
	Longest  int `json:"longest_edge"`
}

// Read finds a checkpoint's image processor, through a function that reads its files.
func Read(file func(name string) ([]byte, error)) (*Processor, error) {
	name, settings, err := find(file)
	if err != nil {
		return nil, err
	}
	p := &Processor{Resize: true, Rescale: true, RescaleFactor: 1.0 / 255, Normalise: true}
	if err := p.read(settings); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return p, nil
}

// find returns the image processor's part of processor_config.json, as transformers 5 saves it, or else its own file.
func find(file func(name string) ([]byte, error)) (name string, settings []byte, err error) {
	name = "processor_config.json"
	var whole struct {
		Image json.RawMessage `json:"image_processor"`
	}
	if settings, err = file(name); err == nil {
		err = jsonfile.Decode(settings, &whole)
	}
	if whole.Image == nil && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		name = "preprocessor_config.json"
		whole.Image, err = file(name)
	}
	if err != nil {
		return "", nil, fmt.Errorf("pictures need the checkpoint's %s: %w", name, err)
	}
	return name, whole.Image, nil
}

func (p *Processor) read(settings []byte) error {
	var header struct {
		Type string `json:"image_processor_type"`
	}
	if err := jsonfile.Decode(settings, &header); err != nil {
		return err
	}
	switch kind, _, _ := strings.Cut(header.Type, "ImageProcessor"); kind {
	case "Idefics3", "SmolVLM":
		p.Resample, p.Split, p.Size.Longest, p.TileSize.Longest = lanczos, true, 4*364, 364
		p.Mean, p.Deviation, p.cut = []float32{0.5, 0.5, 0.5}, []float32{0.5, 0.5, 0.5}, p.cutIntoSquares
	case "Qwen2VL":
		p.Resample, p.PatchSize, p.MergeSize, p.Size, p.cut = bicubic, 14, 2, dimensions{56 * 56, 28 * 28 * 1280}, p.fitToPatches
		p.Mean, p.Deviation = []float32{0.48145466, 0.4578275, 0.40821073}, []float32{0.26862954, 0.26130258, 0.27577711}
	default:
		return fmt.Errorf("the image_processor_type is %q, but only those of Idefics3, SmolVLM and Qwen2VL are supported", header.Type)
	}
	if err := jsonfile.Decode(settings, p); err != nil {
		return err
	}
	if _, ok := filters[p.Resample]; !ok {
		return fmt.Errorf("resample is %d, but must be 1 (Lanczos), 2 (bilinear) or 3 (bicubic)", p.Resample)
	}
	if !p.Normalise {
		p.Mean, p.Deviation = []float32{0, 0, 0}, []float32{1, 1, 1}
	}
	if len(p.Mean) != 3 || len(p.Deviation) != 3 || slices.Contains(p.Deviation, 0) {
		return fmt.Errorf("image_mean is %v and image_std %v, but each needs three numbers, and no deviation can be zero", p.Mean, p.Deviation)
	}
	if !p.Rescale {
		p.RescaleFactor = 1
	}
	return nil
}

// Cut works out a picture's tiles from its size alone.
func (p *Processor) Cut(size image.Point) (Cut, error) {
	if err := checkSize(size); err != nil {
		return Cut{}, fmt.Errorf("the picture is %w", err)
	}
	return p.cut(size)
}

func checkSize(size image.Point) error {
	if size.X < 1 || size.Y < 1 || size.X > host.MaxPixels/size.Y {
		return fmt.Errorf("%d×%d, but must have from 1 to %d pixels", size.X, size.Y, host.MaxPixels)
	}
	return nil
}

// resizeTo adds a step.
func (c *Cut) resizeTo(size image.Point) error {
	if err := checkSize(size); err != nil {
		return fmt.Errorf("the image processor's settings would make the picture %w", err)
	}
	c.steps = append(c.steps, size)
	return nil
}

// Tiles resizes a picture and cuts it up, as Cut planned for its size.
func (p *Processor) Tiles(picture image.Image, cut Cut) (tiles []Tile) {
	whole, f := flatten(picture), filters[p.Resample]
	for _, size := range cut.steps {
		whole = f.resize(whole, size)
	}
	size := cut.Tiles[0]
	for i := range cut.grid.X * cut.grid.Y {
		tiles = append(tiles, p.tile(whole, image.Pt(i%cut.grid.X*size.X, i/cut.grid.X*size.Y), size))
	}
	return append(tiles, p.tile(f.resize(whole, size), image.Point{}, size))
}

func (p *Processor) tile(r raster, corner, size image.Point) Tile {
	values := make([]float32, 0, 3*size.X*size.Y)
	for channel := range 3 {
		for y := range size.Y {
			row := r.values[3*((corner.Y+y)*r.size.X+corner.X)+channel:]
			for x := range size.X {
				values = append(values, (float32(float64(row[3*x])*p.RescaleFactor)-p.Mean[channel])/p.Deviation[channel])
			}
		}
	}
	return Tile{size, values}
}
