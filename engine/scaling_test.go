package engine

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
)

// BenchmarkTenTimes runs a prompt and a generation at two lengths each, one ten times the other. Beside what a job took, it reports
// what the job needs: its cache, and its arithmetic (for a prompt) or memory traffic (for a generation). If nothing grows faster than
// the job, the longer one achieves no lower a rate, and its memory is greater by about as much as its cache.
func BenchmarkTenTimes(b *testing.B) {
	benchmarkEach(b, func(b *testing.B, m *Model) {
		long := 2000
		if m.Device().Hardware {
			long = 8000
		}
		long = min(long, (m.Config.ContextLength-1)/100*100)
		for _, prompt := range []int{long / 10, long} {
			b.Run(fmt.Sprint("prompt=", prompt), func(b *testing.B) {
				elapsed := reportJob(b, m, prompt, 1)
				_, flops := needs(b, m, PrefillPhase, 0, prompt)
				b.ReportMetric(flops/1e9, "needed-GFLOP")
				b.ReportMetric(flops/1e9/elapsed.Seconds(), "GFLOP/s")
			})
		}
		for _, tokens := range []int{long / 20, long / 2} {
			b.Run(fmt.Sprint("generated=", tokens), func(b *testing.B) {
				elapsed, total := reportJob(b, m, 1, tokens), 0.0
				for slot := range tokens {
					bytes, _ := needs(b, m, DecodePhase, slot, 1)
					total += bytes
				}
				b.ReportMetric(total/1e9, "needed-GB")
				b.ReportMetric(total/1e9/elapsed.Seconds(), "GB/s")
			})
		}
	})
}

// reportJob streams sampled text, with a stop string and a penalty, from a twin of m whose caches have yet to grow.
// It reports the last run, and returns its time. Memory is counted from the loaded model's, so without the weights.
func reportJob(b *testing.B, m *Model, prompt, tokens int) (elapsed time.Duration) {
	for b.Loop() {
		twin := must(Load(b.Context(), m.Config.Source))
		generate := func(prompt, tokens int) {
			g := must(twin.Generate(b.Context(), profile.MadeUp(0, prompt, m.Config.Vocabulary), MaxTokens(tokens), EndTokens(), Stop("\x00 never \x00"), OnText(func(string) {}),
				Temperature(0.7), TopK(50), TopP(0.9), RepetitionPenalty(1.1), Seed(1)))
			require.Len(b, g.Tokens, tokens)
		}
		device := m.Device().Allocated
		generate(min(prompt, graph.MaxRows), 2) // so that no kernel is compiled while the job is timed

		var before, after runtime.MemStats
		resident := settledBytes(b)
		runtime.ReadMemStats(&before)
		devicePeak, residentPeak := peaks(b, m.model.Device, func() { elapsed = timed(func() { generate(prompt, tokens) }) })
		runtime.ReadMemStats(&after)

		b.ReportMetric(float64(elapsed.Nanoseconds()), "ns/op")
		b.ReportMetric(float64(cacheBytes(m, prompt+tokens-1))/1e6, "needed-cache-MB")
		b.ReportMetric(float64(m.Device().Allocated-device)/1e6, "device-MB")
		b.ReportMetric(float64(devicePeak-device)/1e6, "device-peak-MB")
		b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/1e6, "host-allocated-MB")
		b.ReportMetric(float64(max(residentPeak-resident, 0))/1e6, "host-peak-MB")
		require.NoError(b, twin.Close())
	}
	return elapsed
}

// peaks runs a job, and returns the most memory that the device and the process were seen to hold meanwhile.
func peaks(b *testing.B, device backend.Device, job func()) (onDevice, resident int64) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		job()
	}()
	for running := true; running; {
		select {
		case <-done:
			running = false
		case <-time.After(5 * time.Millisecond):
		}
		onDevice, resident = max(onDevice, device.Allocated()), max(resident, residentBytes(b))
	}
	return onDevice, resident
}

// needs returns the least memory traffic and arithmetic of running so many rows from a slot on, for the last one's logits.
func needs(b *testing.B, m *Model, phase Phase, start, rows int) (bytes, flops float64) {
	require.NoError(b, m.model.WithPlan(b.Context(), m.model.Plain(phase), func(plan backend.Plan) {
		bytes, flops = profile.BatchCost(m.model, start, rows).OfSteps(plan.Steps(min(rows, graph.MaxRows), 1))
	}))
	return bytes, flops
}

// cacheBytes is the size of the caches and recurrent states that hold so many tokens.
func cacheBytes(m *Model, tokens int) (bytes int64) {
	for _, c := range m.model.Graph.Caches() {
		bytes += int64(c.Capacity(tokens) * c.Shape[0] * c.Shape[1] * profile.BatchCost(m.model, 0, 0).CacheValueBytes)
	}
	for _, state := range m.model.Graph.States() {
		bytes += int64(4 * state.Size())
	}
	return bytes
}
