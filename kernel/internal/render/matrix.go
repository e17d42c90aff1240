package render

import (
	"gonum.org/v1/gonum/mat"

	"github.com/dopplernb/dopplernb/kernel/display"
)

// Matrix shows one of gonum's in rows and columns. Of a large one it shows the corners, and the size.
func Matrix(matrix mat.Matrix) display.Bundle {
	const margin = 5
	if rows, columns := matrix.Dims(); rows == 0 || columns == 0 || hasOwnText(matrix) {
		return Value(matrix)
	}
	return Value(mat.Formatted(matrix, mat.Excerpt(margin), mat.Squeeze()))
}
