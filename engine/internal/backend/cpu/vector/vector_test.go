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
