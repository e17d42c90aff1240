package tensor

import (
	"math"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// digest is the function of that name in generate_studies.py.
func digest(x *Tensor) *Tensor {
	sums := make([]float64, min(13, len(x.data)))
	for i, v := range x.data {
		sums[i%13] += float64(v) * float64(1+i%251) / float64(len(x.data))
	}
	return FromFloats(sums)
}

// These sizes take several turns of the threads, and end amid a vector, a tile and a panel.
func TestLargeOperationsMatchNumPy(t *testing.T) {
	x, long, ramp := pattern(3, 331, 173), pattern(2, 140003), Range(140003).Div(1024)
	var indices []int
	for range 40 {
		indices = append(indices, 330, 0, -2)
	}
	_, top := x.TopK(5)
	results := map[string]*Tensor{
		"matmul":           pattern(521, 70).MatMul(pattern(70, 139)),
		"matmul deep":      pattern(7, 2100).MatMul(pattern(2100, 67)),
		"matmul batched":   pattern(2, 1, 13, 64).MatMul(pattern(3, 64, 75)),
		"matmul one right": x.MatMul(pattern(1, 173, 9)),
		"matmul column":    x.MatMul(pattern(173)),
		"sub":              pattern(331, 1).Sub(x),
		"div":              x.Div(pattern(173).Abs().Add(1)),
		"where":            Where(x.Greater(0), pattern(173), pattern(3, 1, 1)),
		"exp":              x.Exp(),
		"transpose":        x.Transpose(1, 2),
		"transpose ends":   x.Transpose(0, 2),
		"transpose rows":   x.Transpose(0, 1),
		"take":             x.Take(1, indices),
		"slice":            x.Slice(-1, 5, -9),
		"sum":              x.Sum(1),
		"std":              x.Std(0, 2),
		"long mean":        long.Mean(1),
		"long std":         long.Std(1),
		"long max":         long.Add(ramp).Max(1),
		"long min":         long.Sub(ramp).Min(1),
		"softmax":          x.Softmax(1),
		"log softmax":      x.LogSoftmax(-1),
		"sort":             x.Sort(1),
		"argsort":          FromInts(x.ArgSort(1), x.shape...),
		"top":              FromInts(top, 3, 331, 5),
	}
	numpy := fixture(t, "large")
	require.Len(t, numpy, 2*len(results))
	for name, got := range results {
		assert.Equal(t, numpy[name+" shape"].Ints(), got.shape, name)
		assert.Less(t, digest(got).RelativeError(numpy[name]), 2e-6, name)
	}
}

func TestRoundingDoesNotGrowWithLength(t *testing.T) {
	const n = 1 << 22
	tenths := Full(0.1, n)
	assert.InEpsilon(t, 0.1*n, tenths.MatMul(Full(1, n)).Item(), 4e-6) // the rounding within one panel
	assert.InEpsilon(t, 0.1*n/2, tenths.Reshape(-1, 2).Sum(0).At(1), 1e-7)
	assert.InEpsilon(t, 0.1*math.Sqrt(n), tenths.Norm().Item(), 1e-7)
	assert.InDelta(t, 1, pattern(n).Softmax(0).Sum().Item(), 2e-7)
}

func TestANaNAnywhereInALongRunIsSeen(t *testing.T) {
	for _, place := range []int{0, 70001, -1} {
		x := pattern(140003).Put(0, place, nan)
		assert.True(t, math.IsNaN(x.Max().Item()), place)
		assert.True(t, math.IsNaN(x.Min().Item()), place)
		assert.Equal(t, []int{fromFront(place, x.Len())}, x.ArgMax())
	}
}

// A cell's code is interpreted, and may neither run on two threads nor panic on another.
func TestMapCallsInOrderAndPanicsInTheCaller(t *testing.T) {
	x, next := Range(10*valuesInATurn), 0.0
	assert.PanicsWithValue(t, "the last", func() {
		x.Map(func(v float64) float64 {
			if v != next {
				panic("out of order")
			}
			next++
			if int(next) == x.Len() {
				panic("the last")
			}
			return v
		})
	})
}

func TestGoroutinesShareTheThreads(t *testing.T) {
	compute := func(i int) *Tensor { return pattern(90+i, 70).MatMul(pattern(70, 400)).Softmax(0).Sum(1) }
	results := make([]*Tensor, 8)
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() { results[i] = compute(i) })
	}
	group.Wait()
	for i, got := range results {
		assert.Equal(t, compute(i), got)
	}
}
