package weights

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestExpandedTypesDecodeExactlyAsTheGGUFPackageDoes(t *testing.T) {
	set := reference(t)
	for _, e := range expandedTypes {
		file, want := &File{data: packed(t, set, e.Name)}, get(t, set, e.Name).Floats()
		got, stored, err := e.Tensor("w", []int{2, len(want) / 2}, file, 0)
		require.NoError(t, err)
		assert.Len(t, file.data, stored)
		assert.Equal(t, want, got.Floats(), e.Name)
		assert.Equal(t, want[len(want)/2:], got.RowRange(1, 2).Floats(), e.Name)

		_, _, err = e.Tensor("w", got.Shape, file, 1)
		assert.ErrorContains(t, err, "truncated")
		_, _, err = e.Tensor("w", []int{2, 8}, file, 0)
		assert.ErrorContains(t, err, "not whole "+e.Name+" blocks")
	}
}

func FuzzExpanded(f *testing.F) {
	f.Add(make([]byte, 136))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, e := range expandedTypes {
			if w, _, err := e.Tensor("w", []int{256}, &File{data: append([]byte{}, data...)}, 0); err == nil {
				require.Len(t, w.Floats(), 256)
			}
		}
	})
}
