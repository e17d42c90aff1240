package tune

import (
	"context"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/compare"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Speed is the whole model's in one kind of batch, in tokens a second.
type Speed struct {
	Phase         graph.Phase
	Tokens        int
	Before, After float64
	Dropped       bool // it was slower with its tunings, which are therefore left out
}

// conclude compares the tuned model with the untuned one and times both, in each kind of batch that has a tuning.
func (r *Result) conclude(ctx context.Context, m *model.Model, base *kernelpath.Path, to runner.Listener) (err error) {
	var batches [][]*Sweep
	for _, s := range r.Sweeps {
		if s.Best == nil {
			continue
		}
		if last := len(batches) - 1; last < 0 || batches[last][0].Batch() != s.Batch() {
			batches = append(batches, nil)
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], s)
	}
	if batches == nil {
		return nil
	}
	variant := m.Variant
	if variant.Path, err = r.onto(base); err != nil {
		return err
	}
	tuned, err := m.With(ctx, variant)
	if err != nil {
		return err
	}
	defer tuned.Close()
	progress := runner.Progress{Task: "comparing the tuned model", Unit: "batch sizes", Total: int64(len(batches))}
	for _, sweeps := range batches {
		to.Report(progress)
		l := sweeps[0].loads[0]
		for _, s := range sweeps {
			l.rows = max(l.rows, slices.MaxFunc(s.loads, func(a, b load) int { return a.rows - b.rows }).rows)
		}
		if err := agreeAsWholes(ctx, m, tuned, l, to.Quiet()); err != nil {
			return fmt.Errorf("in %s: %w", sweeps[0].Batch(), err)
		}
		speed, err := timeBoth(ctx, m, tuned, l, to.Quiet())
		if err != nil {
			return err
		}
		for i := 0; speed.Dropped && i < len(sweeps); i++ {
			sweeps[i].Best, sweeps[i].After = nil, sweeps[i].Before
		}
		r.Speeds, progress.Done = append(r.Speeds, speed), progress.Done+1
	}
	to.Report(progress)
	return nil
}

// agreeAsWholes compares two models' outputs at every token of a load, on other tokens than the sweep had.
func agreeAsWholes(ctx context.Context, m, tuned *model.Model, l load, listener runner.Listener) error {
	s, tokens := &call.Settings{Keep: m.Plain(l.phase).Keep[0], Steps: new(0)}, l.rows
	s.Listener = listener
	if l.phase == graph.Decode {
		const pastATile = 67
		s.Steps = new(min(call.DefaultSteps, m.Context()/2))
		tokens = min(pastATile, m.Context()-*s.Steps)
	}
	ids := profile.MadeUp(graph.MaxRows, graph.MaxRows+tokens, m.Transformer.Vocabulary)
	r, err := compare.Run(ctx, compare.Subject{Model: m}, compare.Subject{Model: tuned}, ids, s)
	if err != nil || r.First == nil {
		return err
	}
	// Where two experts all but tie, any change in rounding sends a token to the other one, and so moves its logits.
	const mostDivergence = 1e-3
	if m.Graph.Has(graph.Is[graph.ExpertLinear]) && r.KL <= mostDivergence {
		return nil
	}
	return fmt.Errorf("the tuned model's %s is off by %.3g, where %.3g is allowed, though each step was right alone, "+
		"so there is no tuned path: Check the kernels that have a tune line",
		r.First.Name, r.First.Accumulated, r.First.Tolerance)
}

func timeBoth(ctx context.Context, m, tuned *model.Model, l load, listener runner.Listener) (Speed, error) {
	s := &call.Settings{PromptTokens: l.rows, Repeats: 7}
	s.Listener = listener
	if l.phase == graph.Prefill {
		s.MaxTokens = 1
	}
	speeds, err := profile.NewTrial(m, s).Run(ctx, m, tuned)
	if err != nil {
		return Speed{}, err
	}
	before, after := speeds[0][l.phase], speeds[1][l.phase]
	return Speed{
		Phase: l.phase, Tokens: before.Tokens, Before: before.Median, After: after.Median,
		Dropped: after.Median < (1-leastNoise)*before.Median,
	}, nil
}
