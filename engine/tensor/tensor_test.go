package tensor

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var nan, inf = float32(math.NaN()), float32(math.Inf(1))

func TestOperationsMatchNumPy(t *testing.T) {
	numpy, err := ReadAll("testdata/numpy.safetensors")
	require.NoError(t, err)
	a, b, c, v, wide := numpy["a"], numpy["b"], numpy["c"], numpy["v"], numpy["wide"]
	before := a.Floats()
	topValues, topIndices := wide.TopK(7)
	results := map[string]*Tensor{
		"add": a.Add(b), "sub": b.Sub(v), "mul": a.Mul(2.5), "div": v.Div(a),
		"abs log": a.Abs().Log(), "exp pow": a.Exp().Pow(0.5), "clamp": a.Clamp(-0.5, 1), "map": a.Map(math.Tanh),
		"transpose": a.Transpose(0, -1), "reshape": a.Reshape(2, -1, 3), "unsqueeze": a.Unsqueeze(-2),
		"select": a.Select(1, -1), "take": a.Take(-1, []int{4, -5, 4}), "slice": a.Slice(1, 1, -1),
		"put": a.Put(1, -2, v), "put number": a.Put(-1, 1, 7), "splice": a.Splice(1, -3, a.Slice(1, 0, 2)),
		"concat": Concat(1, a, a.Slice(1, 0, 1)), "stack": Stack(v, v.Mul(-1)),
		"matmul": a.MatMul(c), "matmul row": v.MatMul(c), "matmul column": a.MatMul(v), "dot": v.MatMul(v),
		"sum": a.Sum(), "sum outer": a.Sum(0, 2), "mean": a.Mean(1), "std": a.Std(0), "norm": a.Norm(-1),
		"max": a.Max(1), "min": a.Min(-1, -2), "softmax": a.Softmax(1), "log softmax": a.Mul(1024).LogSoftmax(-1),
		"top values": topValues, "top indices": FromInts(topIndices, 2, 7), "argmax": FromInts(a.ArgMax(), 3, 4),
	}
	require.Len(t, numpy, len(results)+5)
	for name, got := range results {
		require.Equal(t, fmt.Sprint(numpy[name].shape), fmt.Sprint(got.shape), name)
		for i, want := range numpy[name].data {
			assert.InDelta(t, want, got.data[i], 1e-6*max(1, math.Abs(float64(want))), "%s, value %d", name, i)
		}
	}
	assert.Equal(t, before, a.Floats(), "no operation may change its input")
}

func TestCallersCannotChangeATensor(t *testing.T) {
	data, shape := []float32{1, 2, 3, 4}, []int{2, 2}
	x := New(data, shape...)
	data[0], shape[0], x.Floats()[1], x.Shape()[1] = 9, 9, 9, 9
	assert.Equal(t, "[[1 2]\n [3 4]]", fmt.Sprint(x))
	assert.EqualValues(t, 3, x.At(-1, 0))
}

func TestNoiseIsSeededAndNormal(t *testing.T) {
	x := Noise(1, 100, 1000)
	assert.Equal(t, x, Noise(1, 100, 1000))
	assert.NotEqual(t, x.At(0, 0), Noise(2, 1).At(0))
	assert.InDelta(t, 0, x.Mean().Item(), 0.02)
	assert.InDelta(t, 1, x.Std().Item(), 0.02)
}

func TestLargeSumsAndProductsKeepTheirPrecision(t *testing.T) {
	assert.InDelta(t, 0.1, Full(0.1, 1<<22).Mean().Item(), 1e-8)
	x, y := Noise(1, 2, 33, 70), Noise(2, 70, 65) // enough work for several threads
	assert.Less(t, x.MatMul(y).RelativeError(x.Unsqueeze(-1).Mul(y).Sum(-2)), 1e-6)
}

func TestEmptyTensors(t *testing.T) {
	empty := Full(0, 2, 0)
	assert.Equal(t, []float32{0, 0}, empty.Sum(1).Floats())
	assert.Equal(t, Full(0, 2, 3), empty.MatMul(Full(0, 0, 3)))
	assert.Equal(t, []int{0, 2}, empty.Add(1).Softmax(1).Transpose(0, 1).Shape())
	assert.Equal(t, Full(1, 2, 1), Concat(1, empty, Full(1, 2, 1)))
}

func TestValuesThatAreNotFinite(t *testing.T) {
	assert.Equal(t, []float32{0.5, 0, 0.5}, New([]float32{1e30, -inf, 1e30}).Softmax(0).Floats())
	x := New([]float32{1, 3, 3, nan, 2})
	_, order := x.TopK(4)
	assert.Equal(t, []int{3, 1, 2, 4}, order)
	assert.True(t, math.IsNaN(x.Max().Item()) && math.IsNaN(x.Min().Item()))
	assert.True(t, math.IsInf(x.RelativeError(x), 1))
	assert.InDelta(t, 0.25, New([]float32{-inf, 5}).RelativeError(New([]float32{-inf, 4})), 0)
	assert.True(t, math.IsInf(New([]float32{0, 4}).RelativeError(New([]float32{-inf, 4})), 1))
	assert.Zero(t, Full(0, 2).RelativeError(Full(0, 2)))
}

func TestFormat(t *testing.T) {
	assert.Equal(t, "0.33 [0 1 2 ... 997 998 999] []", fmt.Sprintf("%.2f %v %v", Full(1.0/3), Range(1000), Range(0)))
}

func TestMisuseNamesTheShapes(t *testing.T) {
	x := Full(0, 2, 3)
	for message, misuse := range map[string]func(){
		"New: 3 values do not fill shape [2 2]":                  func() { New(make([]float32, 3), 2, 2) },
		"Reshape of [2 3]: 6 values do not fill shape [4 -1]":    func() { x.Reshape(4, -1) },
		"6 values do not fill shape [-1 -1]":                     func() { x.Reshape(-1, -1) },
		"Full: shape [1048576 1048576] is past the limit":        func() { Full(0, 1<<20, 1<<20) },
		"Noise: shape [-2] has a negative length":                func() { Noise(0, -2) },
		"At: got 1 indices for shape [2 3]":                      func() { x.At(0) },
		"At: index -4 is out of range for axis 1 of shape [2 3]": func() { x.At(0, -4) },
		"Item: shape [2 3] holds 6 values":                       func() { x.Item() },
		"Select: shape [2 3] has no axis 2":                      func() { x.Select(2, 0) },
		"Take: index 3 is out of range":                          func() { x.Take(1, []int{3}) },
		"Slice: 1:4 is out of range for axis 1 of shape [2 3]":   func() { x.Slice(1, 1, 4) },
		"Put: shape [2 3] does not broadcast to [3]":             func() { x.Put(0, 0, x) },
		"Splice: shape [2 3] does not fit at index 1":            func() { x.Splice(0, 1, x) },
		"Concat: shapes [2 3] and [3] must be equal":             func() { Concat(0, x, Range(3)) },
		"Stack: tensor 1 has shape [3], but the first has [2 3]": func() { Stack(x, Range(3)) },
		"Stack: got no tensors":                                  func() { Stack() },
		"Add: shapes [2 3] and [2] do not broadcast":             func() { x.Add(Range(2)) },
		"Mul: got a value of type string":                        func() { x.Mul("2") },
		"MatMul: got a nil tensor":                               func() { x.MatMul(nil) },
		"MatMul: shapes [2 3] and [2 3] do not fit":              func() { x.MatMul(x) },
		"Sum: axis 1 of shape [2 3] is named twice":              func() { x.Sum(1, -1) },
		"Max: shape [0] has no values":                           func() { Range(0).Max() },
		"TopK: cannot take 4 from each row of shape [2 3]":       func() { x.TopK(4) },
		"RelativeError: shapes [2 3] and [3] differ":             func() { x.RelativeError(Range(3)) },
		"Unsqueeze: shape [2 3] has no place for a new axis 3":   func() { x.Unsqueeze(3) },
	} {
		t.Run(message, func(t *testing.T) {
			defer func() {
				err, _ := recover().(error)
				assert.ErrorContains(t, err, message)
			}()
			misuse()
		})
	}
}
