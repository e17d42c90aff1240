package weights

import (
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// counting returns the tensor of 0, 1, 2 and so on.
func counting(shape ...int) *Tensor {
	values := make([]float32, product(shape))
	for i := range values {
		values[i] = float32(i)
	}
	return FromFloats("counting", values, shape...)
}

func TestDerivations(t *testing.T) {
	matrix, stack, half := counting(3, 2), counting(2, 2, 3), counting(3, 2).As(BF16)
	negate := func(x float32) float32 { return -x }
	for name, c := range map[string]struct {
		derive func() *Tensor
		shape  []int
		values []float32
	}{
		"transposed":       {matrix.Transposed, []int{2, 3}, []float32{0, 2, 4, 1, 3, 5}},
		"transposed bf16":  {half.Transposed, []int{2, 3}, []float32{0, 2, 4, 1, 3, 5}},
		"transposed stack": {stack.Transposed, []int{2, 3, 2}, []float32{0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11}},
		"rows":             {func() *Tensor { return stack.RowRange(1, 3) }, []int{2, 3}, []float32{3, 4, 5, 6, 7, 8}},
		"elements":         {func() *Tensor { return matrix.Reshaped(6).RowRange(2, 5) }, []int{3}, []float32{2, 3, 4}},
		"reshaped":         {func() *Tensor { return matrix.Transposed().Reshaped(3, 2) }, []int{3, 2}, []float32{0, 2, 4, 1, 3, 5}},
		"taken":            {func() *Tensor { return half.TakeRows([]int{2, 1, 2}) }, []int{3, 2}, []float32{4, 5, 2, 3, 4, 5}},
		"mapped":           {func() *Tensor { return half.Mapped("negate", negate).Renamed("x") }, []int{3, 2}, []float32{0, -1, -2, -3, -4, -5}},
		"joined":           {func() *Tensor { return Concat("x", half.RowRange(2, 3), matrix) }, []int{4, 2}, []float32{4, 5, 0, 1, 2, 3, 4, 5}},
	} {
		tensor := c.derive()
		assert.Same(t, tensor, c.derive(), name)
		assert.Equal(t, c.shape, tensor.Shape, name)
		require.Equal(t, c.values, tensor.Floats(), name)
		for from := range tensor.Rows() {
			for to := from; to <= tensor.Rows(); to++ {
				want := tensor.Bytes()[from*tensor.rowBytes() : to*tensor.rowBytes()]
				assert.True(t, slices.Equal(want, tensor.ReadRows(from, to)), "%s, rows %d to %d", name, from, to)
			}
		}
	}
	assert.Same(t, matrix, matrix.Transposed().Transposed())
}

func TestLargeTensorsAreDerivedInStripsAndThreads(t *testing.T) {
	const rows, columns = 301, 457
	values := counting(rows, columns).Transposed().Mapped("double", func(x float32) float32 { return 2 * x }).Floats()
	for i, value := range values {
		if want := float32(2 * (i%rows*columns + i/rows)); value != want {
			require.Equal(t, want, value, "value %d", i)
		}
	}
}

func TestBlocksStayPackedUnlessTheyAreCut(t *testing.T) {
	blocks := counting(2, 64).As(Q8_0)
	assert.Equal(t, Q8_0, blocks.Reshaped(4, 32).Type)
	assert.Equal(t, Q8_0, blocks.TakeRows([]int{1, 0}).Type)
	assert.Equal(t, F32, blocks.Reshaped(8, 16).Type)
	assert.Equal(t, blocks.Floats(), blocks.Reshaped(8, 16).Floats())
	assert.Equal(t, blocks.Floats()[64], blocks.Transposed().Floats()[1])
}

func TestAJoinDoesNotKeepAReplacementAlive(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.safetensors")
	require.NoError(t, WriteSafetensors(path, []*Tensor{counting(2, 2)}, nil))
	set, err := Open(path)
	require.NoError(t, err)
	defer set.Close()
	stored, err := set.Get("counting")
	require.NoError(t, err)

	replacement := counting(1, 2)
	assert.Same(t, Concat("x", stored, replacement), Concat("x", stored, replacement))
	dropped := weak.Make(replacement)
	runtime.GC()
	assert.Nil(t, dropped.Value())
	runtime.KeepAlive(stored)
}
