package preprocess

import (
	"fmt"
	"image"
	"math"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/host"
)

// cutIntoSquares is Idefics3's way: the picture is stretched to a whole number of square tiles, and a last tile shows all of it.
func (p *Processor) cutIntoSquares(size image.Point) (Cut, error) {
	const longestEver, mostTiles = 4096, 1024
	side, cut := p.TileSize.Longest, Cut{marked: true}
	if err := checkSize(image.Pt(side, side)); err != nil {
		return cut, fmt.Errorf("the image processor's max_image_size is %w", err)
	}
	if p.Resize {
		size = fit(size, p.Size.Longest, func(short int) int { return short + short%2 })
		if max(size.X, size.Y) > longestEver {
			size = fit(size, longestEver, func(short int) int { return short })
		}
		if err := cut.resizeTo(size); err != nil {
			return cut, err
		}
	}
	if p.Split {
		whole := func(length int) int { return (length + side - 1) / side * side }
		size = fit(size, whole(max(size.X, size.Y)), whole)
		if err := cut.resizeTo(size); err != nil {
			return cut, err
		}
		if max(size.X, size.Y) > side {
			cut.grid = size.Div(side)
		}
	}
	if cut.grid.X*cut.grid.Y > mostTiles {
		return cut, fmt.Errorf("the picture would be cut into %d×%d tiles, and the limit is %d", cut.grid.X, cut.grid.Y, mostTiles)
	}
	for range cut.grid.X*cut.grid.Y + 1 {
		cut.Tiles = append(cut.Tiles, image.Pt(side, side))
	}
	return cut, nil
}

// fit scales a size so that its longer side is longest, and lets adjust round the other.
func fit(size image.Point, longest int, adjust func(short int) int) image.Point {
	aspect := float64(size.X) / float64(size.Y)
	if size.X >= size.Y {
		return image.Pt(longest, max(adjust(int(float64(longest)/aspect)), 1))
	}
	return image.Pt(max(adjust(int(float64(longest)*aspect)), 1), longest)
}

// fitToPatches is Qwen's way: one tile of about the picture's own size, in whole tokens, within limits on its area.
func (p *Processor) fitToPatches(size image.Point) (cut Cut, err error) {
	const longestShape = 200
	if max(size.X, size.Y) > longestShape*min(size.X, size.Y) {
		return cut, fmt.Errorf("the picture is %d×%d, but one side may be at most %d times the other", size.X, size.Y, longestShape)
	}
	least, most := p.Size.Shortest, p.Size.Longest // areas, despite their names
	if p.MinPixels != nil {
		least = *p.MinPixels
	}
	if p.MaxPixels != nil {
		most = *p.MaxPixels
	}
	if min(p.PatchSize, p.MergeSize, least, most) < 1 {
		return cut, fmt.Errorf("the image processor has patch_size %d, merge_size %d and areas from %d to %d, but all must be positive",
			p.PatchSize, p.MergeSize, least, most)
	}
	if p.Resize {
		unit, width, height := float64(p.PatchSize)*float64(p.MergeSize), float64(size.X), float64(size.Y)
		both := func(units func(length float64) float64) (x, y float64) {
			return unit * units(width), unit * units(height)
		}
		x, y := both(func(length float64) float64 { return math.RoundToEven(length / unit) })
		if x*y > float64(most) {
			x, y = both(func(length float64) float64 {
				return max(math.Floor(length/math.Sqrt(width*height/float64(most))/unit), 1)
			})
		} else if x*y < float64(least) {
			x, y = both(func(length float64) float64 {
				return math.Ceil(length * math.Sqrt(float64(least)/(width*height)) / unit)
			})
		}
		size = image.Pt(int(min(x, host.MaxPixels)), int(min(y, host.MaxPixels)))
	}
	cut.Tiles = []image.Point{size}
	return cut, cut.resizeTo(size)
}

// Text returns what stands for the picture in a prompt, given the placeholders that stand for one tile.
func (c Cut) Text(tile string) string {
	if !c.marked {
		return tile
	}
	const around = "<fake_token_around_image>"
	var text strings.Builder
	for row := range c.grid.Y {
		for column := range c.grid.X {
			fmt.Fprintf(&text, "%s<row_%d_col_%d>%s", around, row+1, column+1, tile)
		}
		text.WriteString("\n")
	}
	if c.grid.Y > 0 {
		text.WriteString("\n")
	}
	return text.String() + around + "<global-img>" + tile + around
}
