// Package profile times a model: step by step, or as a whole.
package profile

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/cost"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Step is the time and the cost of one step of a plan.
type Step struct {
	Phase            graph.Phase
	Name, Op, Kernel string
	Layer, Calls     int
	Time             time.Duration
	Bytes, FLOPs     float64
	Matrices         bool
}

// Steps times each step of a prompt's prefill and of one of the decode steps after it, after a run to warm up.
func Steps(ctx context.Context, m *model.Model, value any, s *call.Settings) ([]Step, error) {
	p, err := prompt.Read(ctx, m, value, s)
	if err != nil {
		return nil, err
	}
	p.Later = min(call.First(call.DefaultSteps, s.Steps), m.Context()-p.Length)
	steps, err := Time(m, func(work runner.Work) error {
		run := m.Runner.Begin(p, s.Listener)
		defer run.End()
		work.Keep = m.Given(p.Optional...).Outputs[:1]
		_, _, err := timeRun(ctx, m, run, p.Later, greedy, work)
		return err
	})
	for i := range steps {
		if step := &steps[i]; step.Phase == graph.Decode {
			step.Calls = max(step.Calls/p.Later, 1)
			step.Time /= time.Duration(p.Later)
			step.Bytes /= float64(p.Later)
			step.FLOPs /= float64(p.Later)
		}
	}
	return steps, err
}

// Time gives the steps of the second of two runs of some work, whose Timed it sets.
func Time(m *model.Model, run func(runner.Work) error) ([]Step, error) {
	type launch struct {
		first  *graph.Node
		kernel string
	}
	var steps []Step
	index := map[launch]int{}
	timed := func(phase graph.Phase, step backend.Step, batch *backend.Batch, elapsed time.Duration) {
		key := launch{step.Nodes[0], step.Kernel}
		if _, seen := index[key]; !seen {
			index[key] = len(steps)
			steps = append(steps, Label(phase, step))
		}
		size := BatchCost(m, batch.Start, len(batch.Rows))
		size.Ends, size.Cells = len(batch.Ends), batch.Length(graph.Pixels)
		if size.Cells == 0 { // a picture's summaries are its one picked row
			size.Picks = len(batch.Picks)
		}
		bytes, flops := size.Of(step.Nodes)
		sum := &steps[index[key]]
		sum.Matrices = step.Matrices
		sum.Calls++
		sum.Time += elapsed
		sum.Bytes += bytes
		sum.FLOPs += flops
	}
	for range 2 {
		steps = nil
		clear(index)
		if err := run(runner.Work{Timed: timed}); err != nil {
			return nil, err
		}
	}
	return steps, nil
}

// Label says what a step computes, and has no time yet.
func Label(phase graph.Phase, step backend.Step) Step {
	label := Step{Phase: phase, Kernel: step.Kernel}
	var roles []string
	for _, n := range step.Nodes {
		roles = append(roles, n.Role)
		label.Layer = n.Layer
		if n.Name != "" || label.Name == "" {
			label.Name = n.String()
		}
	}
	label.Op = strings.Join(slices.Compact(roles), "+")
	return label
}

// BatchRows is the number of rows in a phase's batch, for a prompt of that length or, given zero, a long one.
func BatchRows(phase graph.Phase, promptTokens int) int {
	if phase == graph.Decode {
		return 1
	}
	return min(cmp.Or(promptTokens, graph.MaxRows), graph.MaxRows)
}

// BatchCost describes a batch of one text, of which only the last row is picked.
func BatchCost(m *model.Model, start, rows int) cost.Batch {
	batch := cost.Batch{Start: start, Rows: rows, Picks: 1, Ends: 1, Causal: m.Graph.Causal, CacheValueBytes: 4}
	if _, caches := m.Halves(); caches {
		batch.CacheValueBytes = 2
	}
	return batch
}

var greedy = backend.Sampling{TopP: 1, Penalty: 1}

// timeRun runs the rest of a prompt and then, if the model generates, some decode steps, which no token stops.
// work keeps the model's output.
func timeRun(
	ctx context.Context, m *model.Model, run *runner.Run, steps int, sampling backend.Sampling, work runner.Work,
) (prefill, decode time.Duration, err error) {
	start := time.Now()
	if !m.Generates() {
		err = run.Finish(ctx, work)
		return time.Since(start), 0, err
	}
	work.Keep, work.Wants = nil, runner.None // sampling keeps what it needs
	token, err := run.Sample(ctx, work, sampling)
	if err != nil {
		return 0, 0, err
	}
	prefill = time.Since(start)
	err = run.Decode(ctx, token, steps, work, sampling, func(int) bool { return true })
	return prefill, time.Since(start) - prefill, err
}
