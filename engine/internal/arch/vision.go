package arch

import (
	"fmt"
	"image"
	"slices"
	"strconv"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// The names of the graphs' inputs.
const (
	pixelsInput    = "pixels"
	positionsInput = "position_embed"
	featuresInput  = "picture_features_"
	isPictureInput = "is_picture"
	isTextInput    = "is_text"
)

const colours = 3

// Vision is how a model reads pictures. A picture is one or more tiles. The tower turns each tile's patches into features,
// and each square of patches becomes one token of the prompt, in the place of a placeholder.
type Vision struct {
	Token    int      // the placeholder
	Tower    *Model   // its rows are patches, and those of a tile all see each other
	Features []string // the tower's tensors that the language model takes
	// Graph is the language model for a prompt with pictures. It has the same names, caches and weights as the one for text.
	Graph *graph.Graph

	patch, merge int  // the sides of a patch, in pixels, and of a token, in patches
	frames       int  // a tower that also reads video sees a picture as that many equal frames
	bySquare     bool // the tower's rows go square by square, and not row by row
	spatial      bool // the language model knows a picture's tokens by their row and column
	width        int  // of the language model

	side  int             // of the square grid of patches for which positions were learned
	table *weights.Tensor // those positions [side × side, tower width], if they are interpolated and not looked up
}

// Grid returns the columns and rows of tokens that a tile of that size becomes.
func (v *Vision) Grid(tile image.Point) (image.Point, error) {
	patches := tile.Div(v.patch)
	if patches.X == 0 || patches.Y == 0 || patches.X%v.merge != 0 || patches.Y%v.merge != 0 {
		return image.Point{}, fmt.Errorf("the image processor makes tiles of %d×%d, but this model's tokens cover %d×%[3]d pixels each",
			tile.X, tile.Y, v.patch*v.merge)
	}
	return patches.Div(v.merge), nil
}

// row returns the tower's row for the patch at a column and row of a grid of patches.
func (v *Vision) row(patches image.Point, x, y int) int {
	if !v.bySquare {
		return y*patches.X + x
	}
	square := y/v.merge*(patches.X/v.merge) + x/v.merge
	return (square*v.merge+y%v.merge)*v.merge + x%v.merge
}

// Places returns the position of each of the tower's rows, for a tile that Grid accepts.
func (v *Vision) Places(tile image.Point) [][3]int {
	patches := tile.Div(v.patch)
	places := make([][3]int, patches.X*patches.Y)
	for y := range patches.Y {
		for x := range patches.X {
			nearest := y*v.side/patches.Y*v.side + x*v.side/patches.X // the entry of the table
			places[v.row(patches, x, y)] = [3]int{nearest, y, x}
		}
	}
	return places
}

// TowerInputs returns the tower's inputs for a tile, from its values [3, height, width].
func (v *Vision) TowerInputs(tile image.Point, values []float32) map[string][]float32 {
	inputs, places := map[string][]float32{}, v.Places(tile)
	pixels := make([]float32, 0, len(places)*colours*v.frames*v.patch*v.patch)
	for _, place := range places {
		for plane := range colours * v.frames {
			for line := range v.patch {
				pixels = append(pixels, values[(plane/v.frames*tile.Y+place[1]*v.patch+line)*tile.X+place[2]*v.patch:][:v.patch]...)
			}
		}
	}
	if inputs[pixelsInput] = pixels; v.table != nil {
		inputs[positionsInput] = v.stretchedPositions(tile.Div(v.patch), places)
	}
	return inputs
}

// stretchedPositions interpolates the table over a grid of patches, corner to corner.
func (v *Vision) stretchedPositions(patches image.Point, places [][3]int) []float32 {
	neighbours := func(index, count int) ([2]int, [2]float32) {
		at := float32(index*(v.side-1)) / float32(max(count-1, 1))
		below := int(at)
		return [2]int{below, min(below+1, v.side-1)}, [2]float32{1 - (at - float32(below)), at - float32(below)}
	}
	table, width := v.table.Floats(), v.table.Columns()
	result := make([]float32, len(places)*width)
	for i, place := range places {
		rows, down := neighbours(place[1], patches.Y)
		columns, across := neighbours(place[2], patches.X)
		for corner := range 4 {
			weight := down[corner/2] * across[corner%2]
			for j, value := range table[(rows[corner/2]*v.side+columns[corner%2])*width:][:width] {
				result[i*width+j] += weight * value
			}
		}
	}
	return result
}

// Merge joins a feature's rows [patches, tower width] square by square, into a row for each token of a tile's grid.
func (v *Vision) Merge(grid image.Point, feature []float32) [][]float32 {
	width, tokens := v.Tower.Config.Width, make([][]float32, grid.X*grid.Y)
	for i := range tokens {
		for j := range v.merge * v.merge {
			row := v.row(grid.Mul(v.merge), i%grid.X*v.merge+j%v.merge, i/grid.X*v.merge+j/v.merge)
			tokens[i] = append(tokens[i], feature[row*width:][:width]...)
		}
	}
	return tokens
}

// Inputs returns Graph's inputs for some tokens: for each, nil if it is text, or else its merged row of each of Features.
func (v *Vision) Inputs(tokens [][][]float32) map[string][]float32 {
	size, ones := v.merge*v.merge*v.Tower.Config.Width, slices.Repeat([]float32{1}, v.width)
	inputs := map[string][]float32{isPictureInput: make([]float32, len(tokens)*v.width), isTextInput: make([]float32, len(tokens)*v.width)}
	for i := range v.Features {
		inputs[featuresInput+strconv.Itoa(i)] = make([]float32, len(tokens)*size)
	}
	for t, features := range tokens {
		mask := isTextInput
		for i, row := range features {
			mask = isPictureInput
			copy(inputs[featuresInput+strconv.Itoa(i)][t*size:], row)
		}
		copy(inputs[mask][t*v.width:], ones)
	}
	return inputs
}

// Positions returns those of a prompt's tokens, whose placeholders belong to tiles with those grids, in order.
func (v *Vision) Positions(tokens []int, grids []image.Point) [][3]int {
	positions, next := make([][3]int, 0, len(tokens)), 0
	for len(positions) < len(tokens) {
		if tokens[len(positions)] != v.Token || !v.spatial {
			positions, next = append(positions, [3]int{next, next, next}), next+1
			continue
		}
		grid := grids[0]
		for i := range grid.X * grid.Y {
			positions = append(positions, [3]int{next, next + i/grid.X, next + i%grid.X})
		}
		next, grids = next+max(grid.X, grid.Y), grids[1:]
	}
	return positions
}
