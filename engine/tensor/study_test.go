package tensor

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pattern is the function of that name in generate_studies.py.
func pattern(shape ...int) *Tensor {
	x := Full(0, shape...)
	for i := range x.data {
		x.data[i] = float32((i*i*31+i*17)%2039-1019) / 256
	}
	return x
}

func fixture(t *testing.T, group string) map[string]*Tensor {
	numpy, err := ReadAll("testdata/studies/" + group + ".safetensors")
	require.NoError(t, err)
	return numpy
}

// assertClose holds each value to a tolerance, which is relative for magnitudes above the floor.
func assertClose(t *testing.T, name string, want, got *Tensor, tolerance, floor float64) {
	t.Helper()
	require.NotNil(t, want, name)
	require.Equal(t, fmt.Sprint(want.shape), fmt.Sprint(got.shape), name)
	for i, v := range want.data {
		value := float64(v)
		if math.IsNaN(value) || math.IsInf(value, 0) {
			assert.Equal(t, fmt.Sprint(v), fmt.Sprint(got.data[i]), "%s, value %d", name, i)
		} else {
			assert.InDelta(t, v, got.data[i], tolerance*max(floor, math.Abs(value)), "%s, value %d", name, i)
		}
	}
}

func TestStudiesMatchNumPy(t *testing.T) {
	numpy := fixture(t, "values")
	x, odd, bar := pattern(3, 4, 5).Mul(3), numpy["odd"], numpy["bar"]
	results := map[string]*Tensor{
		"sqrt":            x.Abs().Sqrt(),
		"square":          x.Pow(2),
		"relu":            odd.ReLU(),
		"gelu":            x.GELU(),
		"silu":            x.SiLU(),
		"sigmoid":         x.Sigmoid(),
		"sigmoid odd":     odd.Sigmoid(),
		"tanh":            x.Tanh(),
		"less":            odd.Less(bar),
		"less equal":      odd.LessEqual(bar),
		"greater":         odd.Greater(bar),
		"greater equal":   odd.GreaterEqual(1),
		"equal":           odd.Equal(bar),
		"not equal":       odd.NotEqual(odd),
		"where":           Where(odd, bar, -7),
		"where stretched": Where(bar, 5, odd),
		"sort":            odd.Sort(-1),
		"sort middle":     x.Sort(1),
		"argsort":         FromInts(odd.ArgSort(-1), 3, 9),
		"argsort middle":  FromInts(x.ArgSort(1), 3, 4, 5),
		"gather":          x.Gather(1, numpy["indices"]),
		"diagonal":        x.Diagonal(0),
		"diagonal above":  x.Diagonal(2),
		"diagonal below":  x.Diagonal(-3),
	}
	require.Len(t, numpy, len(results)+3)
	for name, got := range results {
		assertClose(t, name, numpy[name], got, 4e-7, 0)
	}
}

func TestEinsumMatchesNumPy(t *testing.T) {
	numpy, formulas := fixture(t, "einsums"), 0
	for name, want := range numpy {
		formula, isResult := strings.CutSuffix(name, "|result")
		if !isResult {
			continue
		}
		var operands []*Tensor
		for i := range strings.Count(formula, ",") + 1 {
			operands = append(operands, numpy[fmt.Sprint(formula, "|", i)])
		}
		assertClose(t, formula, want, Einsum(formula, operands...), 1e-6, 1)
		formulas++
	}
	assert.Equal(t, 17, formulas)
}

func TestEinsumAvoidsAProductThatWouldNotFit(t *testing.T) {
	v := Full(1, 1<<17)
	assert.Equal(t, Full(1<<17, 1<<17).data, Einsum("i,j,j->i", v, v, v).data)
}

func TestDecompositionsMatchNumPy(t *testing.T) {
	tall, wide, targets := pattern(40, 6), pattern(4, 7), pattern(40, 2)
	results := map[string]*Tensor{
		"tall fit":      tall.LeastSquares(targets),
		"wide fit":      wide.LeastSquares(pattern(4)),
		"dependent fit": tall.Sub(tall.Mean(1).Unsqueeze(1)).LeastSquares(targets),
		"lopsided fit":  pattern(3000, 3).Mul(FromFloats([]float64{4096, 1, 0.25})).LeastSquares(pattern(3000)),
		"zero fit":      wide.Mul(0).LeastSquares(pattern(4)),
	}
	for name, x := range map[string]*Tensor{"tall": tall, "wide": wide} {
		results[name+" u"], results[name+" s"], results[name+" vt"] = x.SVD()
		results[name+" scores"], results[name+" components"], results[name+" explained"] = x.PCA(2)
	}
	numpy := fixture(t, "decompositions")
	require.Len(t, numpy, len(results))
	for name, got := range results {
		assertClose(t, name, numpy[name], got, 1e-6, 0.1)
	}
}

func TestConversions(t *testing.T) {
	ids := []int{0, -3, 1 << 24, 1 << 40}
	assert.Equal(t, ids, FromInts(ids, 2, -1).Ints())
	assert.Equal(t, New([]float32{0.1, -2}, 2, 1), FromFloats([]float64{0.1, -2}, -1, 1))
	assert.Equal(t, []int{0}, FromInts(nil).Shape())
}

func TestStudiesOfEmptyTensors(t *testing.T) {
	empty := Full(0, 2, 0)
	assert.Empty(t, empty.ArgSort(0))
	assert.Equal(t, empty, Where(empty.Less(1), empty.Sort(0).Sort(1), 1).Sigmoid().Gather(0, empty))
	assert.Equal(t, []int{0}, empty.Diagonal(0).Shape())
	assert.Equal(t, []int{0}, empty.Max(0).Shape())
}

func TestMisuseInStudiesNamesTheCause(t *testing.T) {
	x, v, long := pattern(2, 3), Range(3), Range(1<<17)
	for _, misuse := range []struct {
		message string
		call    func()
	}{
		{"FromInts: value 1 is 16777217, which float32 cannot hold", func() { FromInts([]int{0, 1<<24 + 1}) }},
		{"FromInts: value 0 is 9223372036854775807", func() { FromInts([]int{math.MaxInt}) }},
		{"FromFloats: 1 values do not fill shape [2]", func() { FromFloats([]float64{1}, 2) }},
		{"Ints: value 1 of shape [3] is 0.5, not a whole number", func() { v.Div(2).Ints() }},
		{"Ints: value 0 of shape [] is +Inf", func() { Full(math.Inf(1)).Ints() }},
		{"Greater: shapes [2 3] and [2] do not broadcast", func() { x.Greater(Range(2)) }},
		{"Where: shapes [2 3], [] and [2] do not broadcast", func() { Where(x, 1, Range(2)) }},
		{"Where: got a nil tensor", func() { Where(nil, 1, 2) }},
		{"Where of shapes [131072], [131072 1] and []: shape", func() { Where(long, long.Unsqueeze(1), 0) }},
		{"Gather: shapes [2 3] and [2] must be equal but for axis 1", func() { x.Gather(1, Range(2)) }},
		{"Gather: index 3 is out of range for axis 1", func() { x.Gather(1, Full(3, 2, 1)) }},
		{"Gather: value 0 of shape [2 1] is 0.5", func() { x.Gather(1, Full(0.5, 2, 1)) }},
		{"Diagonal: shape [3] has fewer than two axes", func() { v.Diagonal(0) }},
		{"Diagonal: shape [2 3] has no diagonal at offset -2", func() { x.Diagonal(-2) }},
		{"Diagonal: shape [2 3] has no diagonal at offset 3", func() { x.Diagonal(3) }},
		{"Sort: shape [2 3] has no axis 2", func() { x.Sort(2) }},
		{"ArgSort: shape [] has no axis 0", func() { Full(0).ArgSort(0) }},
		{`Einsum "ij,j": it names 2 tensors, but got 1`, func() { Einsum("ij,j", x) }},
		{`"pos" names 3 axes, a letter for each, but tensor 0 has shape [2 3]`, func() { Einsum("pos", x) }},
		{`"i" names 1 axes`, func() { Einsum("i", x) }},
		{`"i-j" has a '-'`, func() { Einsum("i-j", x) }},
		{"axis i has length 2, but then 3 in tensor 1, of shape [3]", func() { Einsum("ij,i", x, v) }},
		{"axis i has length 1, but then 3", func() { Einsum("i,i", Range(1), v) }},
		{"the ... of tensor 1, of shape [2], does not broadcast", func() { Einsum("...,...", x, Range(2)) }},
		{"the result needs a ... too", func() { Einsum("...j->j", x) }},
		{"the result has axis k, which no tensor has", func() { Einsum("ij->k", x) }},
		{"the result has axis i twice", func() { Einsum("ij->ii", x) }},
		{`Einsum "i": got a nil tensor`, func() { Einsum("i", nil) }},
		{"shape [131072 131072] is past the limit", func() { Einsum("i,j", long, long) }},
		{"SVD: it takes a matrix with values in it, but got shape [3]", func() { v.SVD() }},
		{"SVD: it takes a matrix with values in it, but got shape [0 2]", func() { Full(0, 0, 2).SVD() }},
		{"SVD: shape [2 3] has NaN in row 0, column 2", func() { x.Put(1, 2, nan).SVD() }},
		{"LeastSquares: shapes [2 3] and [3] do not fit", func() { x.LeastSquares(v) }},
		{"LeastSquares: shape [2 1] has -Inf in row 0", func() { x.LeastSquares(Range(2).Log()) }},
		{"PCA: cannot take 3 components of shape [2 3]", func() { x.PCA(3) }},
		{"PCA: the examples of shape [7 2] are all the same", func() { Full(0.1, 7, 2).PCA(1) }},
	} {
		t.Run(misuse.message, func(t *testing.T) {
			defer func() {
				err, _ := recover().(error)
				assert.ErrorContains(t, err, misuse.message)
			}()
			misuse.call()
		})
	}
}
