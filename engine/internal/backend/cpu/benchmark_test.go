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
// On a busy machine, tokens/cpu-s with GOMAXPROCS=1 is the steadier figure.
func BenchmarkSmolLM2(b *testing.B) {
	for _, format := range []weights.Type{weights.F16, weights.BF16, weights.Q8_0, weights.Q5_0, weights.Q4K} {
		b.Run(format.String(), func(b *testing.B) {
			model := contract.SmolLM2(format)
			for phase, test := range []struct{ batches, rows int }{graph.Prefill: {1, 512}, graph.Decode: {128, 1}} {
				b.Run(fmt.Sprint(graph.Phase(phase)), func(b *testing.B) { generate(b, model, graph.Phase(phase), test.batches, test.rows) })
			}
		})
	}
}

func generate(b *testing.B, model *graph.Graph, phase graph.Phase, batches, rows int) {
	run := compile(b, model, graph.Request{Phase: phase, Keep: []string{"logits"}})
	measure(b, "tokens", float64(batches*rows), func() {
		for i := range batches {
			batch := &backend.Batch{Start: i * rows, Picks: []int{rows - 1}, Observe: func(*graph.Node, []float32) error { return nil }}
			for slot := batch.Start; slot < (i+1)*rows; slot++ {
				batch.Rows = append(batch.Rows, backend.Row{Token: slot, Position: [3]int{slot, slot, slot}, End: slot + 1})
			}
			run(batch)
		}
	})
}

func compile(b *testing.B, model *graph.Graph, request graph.Request) (run func(*backend.Batch)) {
	program, err := model.Specialise(request)
	require.NoError(b, err)
	plan, err := Open().Compile(b.Context(), program)
	require.NoError(b, err)
	session := Open().NewSession()
	b.Cleanup(plan.Close)
	b.Cleanup(session.Close)
	return func(batch *backend.Batch) { require.NoError(b, plan.Run(b.Context(), session, batch)) }
}

// measure reports the rate of some work, which does that amount each time.
func measure(b *testing.B, unit string, amount float64, work func()) {
	start := processTime(b)
	for b.Loop() {
		work()
	}
	amount *= float64(b.N)
	b.ReportMetric(amount/b.Elapsed().Seconds(), unit+"/s")
	b.ReportMetric(amount/(processTime(b)-start).Seconds(), unit+"/cpu-s")
}

func processTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkConvolution is a 3×3 convolution of a 128×128 picture.
func BenchmarkConvolution(b *testing.B) {
	const side = 128
	for _, channels := range []int{32, 80, 256} {
		b.Run(fmt.Sprint(channels), func(b *testing.B) {
			builder, weight := graph.NewBuilder(graph.Pixels), weights.FromFloats("weight", make([]float32, 9*channels*channels), channels, 9*channels)
			builder.Conv2D(builder.Picture("x", 1, channels), graph.Conv2D{Weight: weight, Size: 3, Stride: 1, Pad: 1, Groups: 1}, channels).As("out")
			model, err := builder.Graph()
			require.NoError(b, err)
			run := compile(b, model, graph.Request{Keep: []string{"out"}})
			batch := &backend.Batch{Height: side, Width: side, Inputs: map[string][]float32{"x": make([]float32, side*side*channels)}}
			measure(b, "GFLOP", 18e-9*float64(side*side*channels*channels), func() { run(batch) })
		})
	}
}
