package render

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/mat"

	"github.com/dopplernb/dopplernb/kernel/display"
)

func TestMatrix(t *testing.T) {
	text := func(matrix mat.Matrix) string { return Matrix(matrix).Data[display.MIMEText].(string) }
	assert.Equal(t, "⎡1  2.5⎤\n⎣3    4⎦", text(mat.NewDense(2, 2, []float64{1, 2.5, 3, 4})))
	large := text(mat.NewDense(1000, 2000, nil))
	assert.Contains(t, large, "Dims(1000, 2000)")
	assert.Less(t, len(large), 1000)
	assert.Contains(t, text(&mat.Dense{}), "Rows:0")
}
