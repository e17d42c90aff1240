package weights

import (
	"encoding/hex"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func open(t testing.TB, path string) *Set {
	set, err := Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, set.Close()) })
	return set
}

func get(t testing.TB, set *Set, name string) *Tensor {
	tensor, err := set.Get(name)
	require.NoError(t, err)
	return tensor
}

// reference is described in testdata/generate.py.
func reference(t testing.TB) *Set { return open(t, "testdata/blocks.safetensors") }

func packed(t *testing.T, set *Set, name string) []byte {
	data, err := hex.DecodeString(set.Metadata[name])
	require.NoError(t, err)
	require.NotEmpty(t, data, name)
	return data
}

func TestBlocksDecodeExactlyAsTheGGUFPackageDoes(t *testing.T) {
	set := reference(t)
	for _, format := range Types()[BF16+1:] {
		name := strings.ToUpper(format.String())
		parsed, err := ParseType(name)
		require.NoError(t, err)
		want := get(t, set, name)
		assert.Equal(t, want.Floats(), FromBytes(name, parsed, packed(t, set, name), want.Shape...).Floats(), name)
	}
	_, err := ParseType("q4")
	assert.ErrorContains(t, err, "q4_k")
}

func TestEncodingGivesTheBytesOfTorchAndLlamaCpp(t *testing.T) {
	set := reference(t)
	values := get(t, set, "weights").Floats()
	assert.Equal(t, get(t, set, "weights.f16").Bytes(), Encode(F16, values))
	assert.Equal(t, get(t, set, "weights.bf16").Bytes(), Encode(BF16, values))
	assert.Equal(t, packed(t, set, "weights.Q8_0"), Encode(Q8_0, values))

	lowBitNaN := math.Float32frombits(0x7f800001)
	assert.True(t, math.IsNaN(float64(FromFloats("x", []float32{lowBitNaN}, 1).As(BF16).Floats()[0])))
}

func squaredError(want, got []float32) (sum float64) {
	for i := range want {
		sum += math.Pow(float64(want[i]-got[i]), 2)
	}
	return sum
}

func TestQ4KLosesNoMoreThanLlamaCpps(t *testing.T) {
	set := reference(t)
	original := get(t, set, "weights")
	theirs := FromBytes("theirs", Q4K, packed(t, set, "weights.Q4_K"), original.Shape...)
	assert.LessOrEqual(t, squaredError(original.Floats(), original.As(Q4K).Floats()), squaredError(original.Floats(), theirs.Floats()))
}

func TestRowsOfAnyLengthArePaddedToWholeBlocks(t *testing.T) {
	values := get(t, reference(t), "weights").Floats()[512:]
	for format, sizes := range map[Type]map[int]int{Q8_0: {1: 34, 33: 68, 320: 340}, Q4K: {5: 144, 256: 144, 321: 288}} {
		for columns, rowBytes := range sizes {
			matrix := FromFloats("w", values[:3*columns], 3, columns)
			quantised := matrix.As(format)
			require.Len(t, quantised.Bytes(), 3*rowBytes)
			energy := squaredError(matrix.Floats(), make([]float32, 3*columns))
			assert.Less(t, squaredError(matrix.Floats(), quantised.Floats()), 0.01*energy, "%v, %d columns", format, columns)
			assert.Equal(t, Encode(format, values[columns:2*columns]), quantised.ReadRows(1, 2))
		}
	}
}

func BenchmarkQuantise(b *testing.B) {
	original := get(b, reference(b), "weights")
	for _, format := range []Type{Q8_0, Q4K} {
		b.Run(format.String(), func(b *testing.B) {
			b.SetBytes(int64(original.Size()))
			for b.Loop() {
				original.As(format).Bytes()
			}
		})
	}
}
