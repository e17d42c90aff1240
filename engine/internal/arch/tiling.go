package arch

import (
	"fmt"
	"image"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// The names of a tower's inputs.
const (
	pixelsInput    = "pixels"
	positionsInput = "position_embed"
)

const colours = 3

// Tiling is how a tile of a picture becomes the rows of a vision tower: one for each patch.
type Tiling struct {
	patch, merge int  // the sides of a patch, in pixels, and of a token, in patches
	frames       int  // a tower that also reads video sees a picture as that many equal frames
	bySquare     bool // the rows go square by square, and not row by row

	side  int             // of the square grid of patches for which positions were learned
	table *weights.Tensor // those positions [side × side, tower width], if they are interpolated and not looked up
}

// Grid returns the columns and rows of tokens that a tile of that size becomes.
func (t *Tiling) Grid(tile image.Point) (image.Point, error) {
	patches := tile.Div(t.patch)
	if patches.X == 0 || patches.Y == 0 || patches.X%t.merge != 0 || patches.Y%t.merge != 0 {
		return image.Point{}, fmt.Errorf("the image processor makes tiles of %d×%d, "+
			"but this model's tokens cover %d×%[3]d pixels each",
			tile.X, tile.Y, t.patch*t.merge)
	}
	return patches.Div(t.merge), nil
}

// row returns the tower's row for the patch at a column and row of a grid of patches.
func (t *Tiling) row(patches image.Point, x, y int) int {
	if !t.bySquare {
		return y*patches.X + x
	}
	square := y/t.merge*(patches.X/t.merge) + x/t.merge
	return (square*t.merge+y%t.merge)*t.merge + x%t.merge
}

// Places returns the position of each of the tower's rows, for a tile that Grid accepts.
func (t *Tiling) Places(tile image.Point) [][3]int {
	patches := tile.Div(t.patch)
	places := make([][3]int, patches.X*patches.Y)
	for y := range patches.Y {
		for x := range patches.X {
			nearest := y*t.side/patches.Y*t.side + x*t.side/patches.X // the entry of the table
			places[t.row(patches, x, y)] = [3]int{nearest, y, x}
		}
	}
	return places
}

// Inputs returns the tower's inputs for a tile, from its values [3, height, width].
func (t *Tiling) Inputs(tile image.Point, values []float32) map[string][]float32 {
	inputs, places := map[string][]float32{}, t.Places(tile)
	pixels := make([]float32, 0, len(places)*colours*t.frames*t.patch*t.patch)
	for _, place := range places {
		for plane := range colours * t.frames {
			for line := range t.patch {
				row := plane/t.frames*tile.Y + place[1]*t.patch + line
				pixels = append(pixels, values[row*tile.X+place[2]*t.patch:][:t.patch]...)
			}
		}
	}
	inputs[pixelsInput] = pixels
	if t.table != nil {
		inputs[positionsInput] = t.stretchedPositions(tile.Div(t.patch), places)
	}
	return inputs
}

// stretchedPositions interpolates the table over a grid of patches, corner to corner.
func (t *Tiling) stretchedPositions(patches image.Point, places [][3]int) []float32 {
	neighbours := func(index, count int) ([2]int, [2]float32) {
		at := float32(index*(t.side-1)) / float32(max(count-1, 1))
		below := int(at)
		return [2]int{below, min(below+1, t.side-1)}, [2]float32{1 - (at - float32(below)), at - float32(below)}
	}
	table, width := t.table.Floats(), t.table.Columns()
	result := make([]float32, len(places)*width)
	for i, place := range places {
		rows, down := neighbours(place[1], patches.Y)
		columns, across := neighbours(place[2], patches.X)
		for corner := range 4 {
			weight := down[corner/2] * across[corner%2]
			for j, value := range table[(rows[corner/2]*t.side+columns[corner%2])*width:][:width] {
				result[i*width+j] += weight * value
			}
		}
	}
	return result
}
