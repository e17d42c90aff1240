package vector

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// fenced returns random bytes that end where readable memory does, as the last tensor of a mapped file may.
func fenced(t *testing.T, size int) []byte {
	const page = 1 << 16 // a multiple of every page size
	memory, err := unix.Mmap(-1, 0, 2*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(memory)) })
	require.NoError(t, unix.Mprotect(memory[page:], unix.PROT_NONE))
	data, random := memory[page-size:page], rand.New(rand.NewPCG(1, uint64(size)))
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}

// The contract suite checks products. This holds the decoders to the bit, on any bytes, subnormal scales included.
func TestExpandIsDecode(t *testing.T) {
	for _, unit := range Units() {
		for format := range unit.expand {
			t.Run(fmt.Sprint(unit.Name, "/", format), func(t *testing.T) {
				for _, count := range []int{1, 32, 290, 8192} {
					packed, got, want := fenced(t, format.RowBytes(count)), make([]float32, count+1), make([]float32, count+1)
					unit.Expand(format, packed, got[:count])
					weights.Decode(format, packed, want[:count])
					for i := range want {
						if !math.IsNaN(float64(want[i])) || !math.IsNaN(float64(got[i])) {
							require.Equal(t, want[i], got[i], "value %d of %d", i, count)
						}
					}
				}
			})
		}
	}
}

func TestExpErrsNoMoreThanTheRoundingOfItsArgument(t *testing.T) {
	exps := map[string]func(float32) float32{"Exp": Exp}
	for _, unit := range native() {
		exps[unit.Name] = func(x float32) float32 {
			values := [lanes]float32{3: x}
			unit.exponentiate(&values[0], lanes, 0)
			return values[3]
		}
	}
	for name, exp := range exps {
		for x := float32(-80); x < 88; x += 0.0137 {
			require.InEpsilon(t, math.Exp(float64(x)), exp(x), 1.2e-7*(2+math.Abs(float64(x))), "%s at %g", name, x)
		}
		for _, x := range []float64{89, 1e4, 1e30, math.Inf(1)} {
			require.Zero(t, exp(float32(-x)), name)
			require.True(t, math.IsInf(float64(exp(float32(x))), 1), name)
		}
		require.True(t, math.IsNaN(float64(exp(float32(math.NaN())))), name)
	}
}

// The contract suite checks finite values. A fault has to stay in sight too, wherever in a row it lies.
func TestExtremesAreAlikeInEveryUnit(t *testing.T) {
	plain := &Unit{}
	for _, unit := range native() {
		for name, function := range map[string]func(*Unit, []float32){
			"SiLU": (*Unit).SiLU, "GELUTanh": (*Unit).GELUTanh, "Exponentiate": func(u *Unit, x []float32) { x[0] /= u.Exponentiate(x) },
		} {
			for _, extreme := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), 3e38, -3e38, 200, -200} {
				for place := range 2*lanes + 1 {
					var got, want [2*lanes + 1]float32
					got[place], want[place] = float32(extreme), float32(extreme)
					function(unit, got[:])
					function(plain, want[:])
					require.Equal(t, fmt.Sprintf("%.4g", want[0]), fmt.Sprintf("%.4g", got[0]), "%s of %g at %d", name, extreme, place)
					require.Equal(t, fmt.Sprintf("%.4g", want[place]), fmt.Sprintf("%.4g", got[place]), "%s of %g at %d", name, extreme, place)
				}
			}
		}
	}
}

// BenchmarkDots streams more weights than the processor's caches hold, as a generated token does.
func BenchmarkDots(b *testing.B) {
	const rows, columns = 1 << 17, 1024
	x, out := make([]float32, columns), make([]float32, rows)
	for _, format := range []weights.Type{weights.F16, weights.Q8_0, weights.Q5_0, weights.Q4K, weights.Q6K} {
		packed := make([]byte, rows*format.RowBytes(columns))
		for i := range packed {
			packed[i] = 0x11
		}
		for _, unit := range Units() {
			if !unit.Reads(format, columns) {
				continue
			}
			b.Run(fmt.Sprint(unit.Name, "/", format), func(b *testing.B) {
				b.SetBytes(int64(len(packed)))
				for b.Loop() {
					unit.Dots(out, format, packed, x)
				}
			})
		}
	}
}
