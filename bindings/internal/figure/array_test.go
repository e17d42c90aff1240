package figure

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func axesOf(shape ...int) []Axis { return each(shape, func(n int) Axis { return Axis{Length: n} }) }

// noise is spread evenly over many magnitudes, and so compresses as badly as anything.
func noise(n int) []float32 {
	random, values := rand.New(rand.NewPCG(1, 2)), make([]float32, n)
	for i := range values {
		values[i] = float32(math.Exp(-9 * random.Float64()))
	}
	return values
}

func TestAByteKeepsAValuesFirstDigitBesideAnOutlier(t *testing.T) {
	values := append(slices.Repeat([]float32{0.349, -0.02, 1.5, 0}, 100), 25000, nan, inf, -inf)
	book := newCodebook(values)
	for i, code := range book.encode(values) {
		if want, got := float64(values[i]), float64(book.values[code]); special(want) >= 0 {
			assert.Equal(t, special(want), special(got))
		} else {
			assert.InDelta(t, want, got, 0.08*math.Abs(want))
		}
	}
}

func TestPoolingKeepsWhatIsStriking(t *testing.T) {
	a := Array{Axes: axesOf(2, 3, 3), Values: []float32{
		1, -2, 3, 0, 0, inf, 5, 4, -6,
		9, 8, 7, -inf, inf, 0, 1, 1, 2,
	}}
	assert.Equal(t, []float32{-2, inf, 5, -6, inf, 7, 1, 2}, a.pooled([]int{1, 2, 2}))
}

func TestLargeArraysStayUnderFiveMegabytesAndSaySo(t *testing.T) {
	for note, axes := range map[string][]Axis{
		"marked ≈. Each row's top 5 are exact":         axesOf(12, 512, 512),
		"block of [1 2 2]. Each row's top 5 are exact": axesOf(24, 600, 600),
	} {
		a := Array{Axes: axes, Layout: Attention, Width: 150, Height: 150}
		_, count := a.pooledShape([]int{1, 1, 1})
		a.Values = noise(count)
		size, f := 0, New(Content{Parts: []Part{a}})
		for _, form := range Bundle(f).Data {
			size += len(form.(string))
		}
		assert.Less(t, size, 5_000_000, note)
		require.Len(t, f.notes(), 1)
		assert.Contains(t, f.notes()[0], note)
	}
}

func TestAxesLaidEndToEndKeepTheirNames(t *testing.T) {
	axes := axesOf(2, 2, 2)
	axes[1].Numbers, axes[2].Labels = []int{4, 7}, []string{"-2", "-1 a"}
	heat, _ := Array{Axes: axes, Values: noise(8)}.still()
	assert.Equal(t, []string{"4 × -2", "4 × -1 a", "7 × -2", "7 × -1 a"}, heat.ColumnNames)
}

func TestAnEndThatIsLeftOutFollowsTheValues(t *testing.T) {
	for want, ends := range map[span]Ends{
		{-2, 9}: {Min: new(-2.0)}, {-5, 3}: {Max: new(3.0)}, {0, 9}: {Min: new(0.0)}, {20, 40}: {Min: new(20.0)},
	} {
		s := fitScale([]float32{-5, 9}, false).fixed(ends)
		assert.Equal(t, want, span{s.low, s.high})
	}
	_, up, _ := Chart{Series: []Series{{X: []float64{0, 1}, Y: []float64{-5, 9}}}, Ends: Ends{Min: new(-2.0)}}.spans()
	assert.InDelta(t, -2, up.low, 0)
	assert.Greater(t, up.high, 9.0)
}
