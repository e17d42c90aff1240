package capture

import (
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWritesArriveInTheOrderTheyWereMade(t *testing.T) {
	var got, want strings.Builder
	pipes, err := Open(3, func(_ int, data []byte) { got.Write(data) })
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		pipe, size := random.IntN(3), 1
		if random.IntN(100) == 0 {
			size = random.IntN(100_000)
		}
		text := strings.Repeat(string(rune('a'+pipe)), size)
		want.WriteString(text)
		_, err := pipes.Writers[pipe].WriteString(text)
		require.NoError(t, err)
		if runtime.GOOS != "linux" {
			pipes.Sync()
		}
	}
	pipes.Close()
	require.True(t, want.String() == got.String(), "got %d bytes of %d, or in another order", got.Len(), want.Len())
}

func BenchmarkShortWrite(b *testing.B) {
	pipes, err := Open(2, func(int, []byte) {})
	require.NoError(b, err)
	defer pipes.Close()
	for b.Loop() {
		_, err = pipes.Writers[0].WriteString("one line\n")
	}
	require.NoError(b, err)
}
