package cpu

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// BenchmarkMatMul times package tensor's product and this backend's in turns, so that a busy machine slows both alike.
// The ratios are MatMul's speed over the backend's: of each one's best time, and by processor time.
func BenchmarkMatMul(b *testing.B) {
	for _, size := range []struct{ m, k, n int }{{512, 768, 6144}, {64, 768, 50257}, {1, 768, 50257}} {
		b.Run(fmt.Sprintf("%dx%dx%d", size.m, size.k, size.n), func(b *testing.B) {
			x, y := tensor.Noise(1, size.m, size.k), tensor.Noise(2, size.k, size.n)
			linear := compileProduct(b, x, y)
			linear() // the first run allocates the session's buffers
			var ours, theirs stopwatch
			for b.Loop() {
				ours.time(b, func() { x.MatMul(y) })
				theirs.time(b, linear)
			}
			work := 2e-9 * float64(size.m*size.k*size.n)
			b.ReportMetric(work/ours.best.Seconds(), "tensor-GFLOP/s")
			b.ReportMetric(work/theirs.best.Seconds(), "engine-GFLOP/s")
			b.ReportMetric(theirs.best.Seconds()/ours.best.Seconds(), "ratio")
			b.ReportMetric(theirs.processor.Seconds()/ours.processor.Seconds(), "cpu-ratio")
		})
	}
}

// compileProduct returns a run of x [m, k] × y [k, n], with y as an f32 weight.
func compileProduct(b *testing.B, x, y *tensor.Tensor) func() {
	builder := graph.NewBuilder(graph.Tokens)
	weight := weights.FromFloats("weight", y.Transpose(0, 1).Floats(), y.Dim(1), y.Dim(0))
	builder.Linear(builder.Input("x", x.Dim(1)), weight, nil, y.Dim(1)).As("out")
	model, err := builder.Graph()
	require.NoError(b, err)
	run := compile(b, model, graph.Request{Keep: []string{"out"}})
	batch := &backend.Batch{
		Rows:   slices.Repeat([]backend.Row{{End: x.Dim(0)}}, x.Dim(0)),
		Inputs: map[string][]float32{"x": x.Floats()},
	}
	return func() { run(batch) }
}

type stopwatch struct{ best, processor time.Duration }

func (s *stopwatch) time(b *testing.B, work func()) {
	start, used := time.Now(), processTime(b)
	work()
	if elapsed := time.Since(start); s.best == 0 || elapsed < s.best {
		s.best = elapsed
	}
	s.processor += processTime(b) - used
}
