package engine

import (
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// settledBytes is residentBytes once Go has given back what it can.
func settledBytes(t testing.TB) int64 {
	debug.FreeOSMemory()
	return residentBytes(t)
}

// residentBytes is the process's memory. It includes the driver's.
func residentBytes(t testing.TB) int64 {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		t.Skip("it needs Linux")
	}
	return int64(must(strconv.Atoi(strings.Fields(string(statm))[1])) * os.Getpagesize())
}

// TestSoak loads, runs and closes models for as long as DOPPLERNB_TEST_SOAK says, such as 1h.
func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(os.Getenv("DOPPLERNB_TEST_SOAK"))
	if err != nil {
		t.Skip("DOPPLERNB_TEST_SOAK is not set to a duration")
	}
	round := func() {
		for _, on := range mainTargets {
			before := on.allocated()
			for _, name := range []string{"qwen3", "mistral", "lfm2"} {
				m := must(Load(t.Context(), fixture(name), on.options()...))
				must(m.Generate(t.Context(), text, MaxTokens(24), EndTokens(), Temperature(0.8), TopK(20)))
				must(m.Trace(t.Context(), text, "*.layer_out *.attn_probs"))
				require.NoError(t, m.Close())
			}
			require.Equal(t, before, on.allocated(), on.name)
		}
	}
	// Ten parts, of which the first two warm up.
	var resident []int64
	rounds := 0
	for start := time.Now(); len(resident) < 10; rounds++ {
		round()
		if time.Since(start) > length*time.Duration(len(resident)+1)/10 {
			resident = append(resident, settledBytes(t)>>20)
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			t.Logf("after %d rounds: %d MB resident, %d kB in Go's heap", rounds+1, resident[len(resident)-1], stats.HeapAlloc>>10)
		}
	}
	require.LessOrEqual(t, slices.Min(resident[8:]), slices.Max(resident[1:3])*105/100)
}
