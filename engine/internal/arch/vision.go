package arch

import (
	"image"
	"maps"
	"slices"
	"strconv"
)

// The optional inputs of a language model that reads pictures.
const (
	featuresInput  = "picture_features_"
	isPictureInput = "is_picture"
	isTextInput    = "is_text"
)

// Vision is how a model reads pictures. A picture is one or more tiles. The tower turns each tile's patches into
// features, and each square of patches becomes one token of the prompt, in the place of a placeholder.
type Vision struct {
	*Tiling
	Token    int      // the placeholder
	Tower    *Model   // its rows are patches
	Features []string // the tower's tensors that the language model takes

	spatial bool // the language model knows a picture's tokens by their row and column
	width   int  // of the language model
}

// Merge joins a feature's rows [patches, tower width] square by square, into a row for each token of a tile's grid.
func (v *Vision) Merge(grid image.Point, feature []float32) [][]float32 {
	width, tokens := v.Tower.Transformer.Width, make([][]float32, grid.X*grid.Y)
	for i := range tokens {
		for j := range v.merge * v.merge {
			row := v.row(grid.Mul(v.merge), i%grid.X*v.merge+j%v.merge, i/grid.X*v.merge+j/v.merge)
			tokens[i] = append(tokens[i], feature[row*width:][:width]...)
		}
	}
	return tokens
}

// InputNames lists the keys of what Inputs returns.
func (v *Vision) InputNames() []string { return slices.Sorted(maps.Keys(v.Inputs(nil))) }

// Inputs returns the optional inputs for some tokens: for each, nil if it is text, or else its merged row of each of Features.
func (v *Vision) Inputs(tokens [][][]float32) map[string][]float32 {
	size, ones := v.merge*v.merge*v.Tower.Transformer.Width, slices.Repeat([]float32{1}, v.width)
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
