package engine

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// spoilt checks product, with an expression in place of the sum that it stores.
func spoilt(t *testing.T, m *Model, stored string) *KernelCheck {
	k := must(Kernel(strings.Replace(product, "= sum;", "= "+stored+";", 1)))
	return must(m.Check(t.Context(), k, "layer.0.ffn_up", PrefillPhase, PromptTokens(8)))
}

func TestAFailedCheckSaysWhere(t *testing.T) {
	m := onWebGPU(t, "llama", ContextLength(128))

	t.Run("one value of a large batch", func(t *testing.T) {
		c := spoilt(t, m, "select(sum, sum + 100.0, id.y == 101u && id.x == 1000u)")
		f := c.Fault
		require.Equal(t, []any{c.Cases[3].Size, "layer.0.ffn_up"}, []any{f.Size, f.Tensor})
		assert.Equal(t, []int{128, 1031, 101, 1000, 1}, []int{f.Rows, f.Columns, f.Row, f.Column, f.Wrong})
		assert.InDelta(t, 100, f.Got-f.Want, 1e-3)
		assert.Equal(t, c.Cases[3].Error, f.Error)
		require.Equal(t, []int{64, 65, 2, 16}, append(f.Map.Shape(), f.RowsPerCell, f.ColumnsPerCell))
		for i, e := range f.Map.Floats() {
			require.Equal(t, i == 50*65+62, e > 1e-3, "cell %d", i)
		}
		message := c.Require().Error()
		assert.Contains(t, message, "worst: row 101, column 1000: got ")
		assert.Contains(t, message, "wrong: 1 of 131968 values, in row 101 and column 1000")
		assert.Contains(t, message, "each mark is 8 rows by 32 columns")
		assert.Contains(t, message, "\n 88 "+strings.Repeat(".", 33)+"\n 96 "+strings.Repeat(".", 31)+"x.\n")
	})

	t.Run("a slight fault in the tail, and NaN", func(t *testing.T) {
		nan := "bitcast<f32>(0x7fc00000u + id.z)"
		f := spoilt(t, m, "select(select(sum, sum + 1.0, id.x == N - 1u), "+nan+", id.y == 2u && id.x == 4u)").Fault
		assert.Equal(t, []any{"[30] → [21]", 3, 2, 4, 3}, []any{f.Size, f.Rows, f.Row, f.Column, f.Position})
		assert.True(t, math.IsNaN(f.Got))
		assert.Contains(t, f.String(), "row 2 (position 3), column 4: got NaN")
		assert.Contains(t, f.String(), "wrong: 4 of 63 values, in rows 0 to 2 and columns 4 to 20")
		assert.Contains(t, f.String(), "\n1 ....................x\n2 ....N...............x")
	})
}

func TestAFaultInACacheIsNamedByHead(t *testing.T) {
	m := onWebGPU(t, "mistral", ContextLength(128))
	k := must(BuiltinKernel("rope_append"))
	k.Source = strings.Replace(k.Source, "k_cache_set8(entry, column, eight)",
		"k_cache_set8(entry, column, eight * select(1.0, -1.0, entry == 5u * KV_HEADS + 1u))", 1)
	f := must(m.Check(t.Context(), k, "layer.0.q_rope", PrefillPhase, PromptTokens(8))).Fault
	require.Equal(t, []any{"layer.0.k_cache", true, 5, f.FirstRow}, []any{f.Tensor, f.Cache, f.Position, f.LastRow})
	assert.Equal(t, []int{1, 1}, []int{f.FirstColumn / f.HeadSize, f.LastColumn / f.HeadSize})
	assert.InEpsilon(t, -f.Want, f.Got, 1e-3)
	assert.Contains(t, f.String(), "of head 1)")
}
