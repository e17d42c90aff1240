package vector

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

// Package tensor holds the fastest unit to NumPy's values. These hold every other to that one's, at every length
// around a vector's, and with memory that ends where the values do.

var nan, inf = float32(math.NaN()), float32(math.Inf(1))

// wholeNumbers returns values that often tie, and whose sums are exact in any order.
func wholeNumbers(t *testing.T, count, seed int) []float32 {
	values := unsafe.Slice((*float32)(unsafe.Pointer(&fenced(t, 4*count)[0])), count)
	for i := range values {
		values[i] = float32((i+seed)*(i+3)*seed%7 - 3)
	}
	return values
}

func TestUnitsCombineAlike(t *testing.T) {
	for count := 1; count < 3*lanes+2; count++ {
		a, b := wholeNumbers(t, count, 1), wholeNumbers(t, count, 2)
		a[count/2], b[count/3] = nan, inf
		for _, pair := range [][2][]float32{{a, b}, {a[count-1:], b}, {a, b[count-1:]}} {
			for op := Add; op <= NotEqual; op++ {
				want := make([]float32, count)
				new(Unit).Combine(op, want, pair[0], pair[1])
				for _, unit := range native() {
					got := wholeNumbers(t, count, 3)
					unit.Combine(op, got, pair[0], pair[1])
					require.Equal(t, fmt.Sprint(want), fmt.Sprint(got), "%s, operator %d of %v", unit.Name, op, pair)
				}
			}
		}
	}
}

func TestUnitsReduceAlike(t *testing.T) {
	reductions := func(u *Unit, x []float32) string {
		low, high := u.Bounds(x)
		return fmt.Sprint(u.Sum(x), u.Squares(x, 0.5), low, high)
	}
	for count := 1; count < 3*lanes+2; count++ {
		values := wholeNumbers(t, count, 1)
		for place, own := range values {
			for _, odd := range []float32{1<<24 + 2, -99, nan, -inf} {
				values[place] = odd
				for _, unit := range native() {
					require.Equal(t, reductions(new(Unit), values), reductions(unit, values), values)
				}
			}
			values[place] = own
		}
	}
}

func TestTransposeWritesOnlyItsPart(t *testing.T) {
	const stride = 29
	for _, unit := range Units() {
		for _, size := range [][2]int{{1, 1}, {7, 9}, {8, 8}, {17, 3}, {16, 24}, {19, 27}} {
			rows, columns := size[0], size[1]
			x := Dense(wholeNumbers(t, rows*columns, 1), columns)
			got, want := make([]float32, stride*stride), make([]float32, stride*stride)
			for i := range x.Data {
				x.Data[i] = float32(i + 1)
				want[(1+i%columns)*stride+2+i/columns] = x.Data[i]
			}
			unit.Transpose(Dense(got, stride).Part(1, columns, 2, rows), x)
			require.Equal(t, want, got, "%s, %v", unit.Name, size)
		}
	}
}

func TestExpsCoversTheRangeOfFloat32(t *testing.T) {
	var powers []float32
	for x := float32(-105); x < 88.72; x += 0.0137 {
		powers = append(powers, x)
	}
	for _, unit := range Units() {
		got := slices.Clone(powers)
		unit.Exps(got)
		for i, power := range powers {
			want := math.Exp(float64(power))
			require.InDelta(t, want, got[i], 1.2e-7*want+math.SmallestNonzeroFloat32, "%s at %g", unit.Name, power)
		}
		extremes := []float32{nan, -inf, inf, 89, 0, -1e30, 1e30, 0}
		unit.Exps(extremes)
		require.Equal(t, "[NaN 0 +Inf +Inf 1 0 +Inf 1]", fmt.Sprint(extremes), unit.Name)
	}
}
