package cpu

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/contract"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// BenchmarkSmolLM2 runs llama-bench's two tests, a prompt of 512 tokens and 128 generated ones, at SmolLM2-135M's shape.
// On a busy machine, tokens/cpu-s with -cpu=1 is the steadier figure.
func BenchmarkSmolLM2(b *testing.B) {
	for _, format := range []weights.Type{weights.F16, weights.BF16, weights.Q8_0, weights.Q5_0, weights.Q4K} {
		b.Run(format.String(), func(b *testing.B) {
			model := contract.SmolLM2(format)
			for phase, test := range []struct{ batches, rows int }{graph.Prefill: {1, 512}, graph.Decode: {128, 1}} {
				b.Run(fmt.Sprint(graph.Phase(phase)), func(b *testing.B) { benchmark(b, model, graph.Phase(phase), test.batches, test.rows) })
			}
		})
	}
}

func benchmark(b *testing.B, model *graph.Graph, phase graph.Phase, batches, rows int) {
	program, err := model.Specialise(graph.Request{Phase: phase, Keep: []string{"logits"}})
	require.NoError(b, err)
	plan, err := Open().Compile(b.Context(), program, nil)
	require.NoError(b, err)
	defer plan.Close()
	session := Open().NewSession()
	defer session.Close()
	start := processTime(b)
	for b.Loop() {
		for i := range batches {
			batch := &backend.Batch{Start: i * rows, Picks: []int{rows - 1}, Observe: func(*graph.Node, []float32) error { return nil }}
			for slot := batch.Start; slot < (i+1)*rows; slot++ {
				batch.Rows = append(batch.Rows, backend.Row{Token: slot, Position: [3]int{slot, slot, slot}, End: slot + 1})
			}
			require.NoError(b, plan.Run(b.Context(), session, batch))
		}
	}
	tokens := float64(b.N * batches * rows)
	b.ReportMetric(tokens/b.Elapsed().Seconds(), "tokens/s")
	b.ReportMetric(tokens/(processTime(b)-start).Seconds(), "tokens/cpu-s")
}

func processTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
