package engine

import (
	"context"
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
)

// Benchmark is a model's speed: Prefill and Decode each have Median, Lowest and Highest, in tokens a second.
type Benchmark struct {
	Device          Device
	Limits          Limits
	Prefill, Decode Speed // Decode is zero for a model that generates nothing

	model *model.Model
	trial profile.Trial
}

// Speed is in tokens a second, over the timed runs.
type Speed struct {
	Tokens                  int // in each run
	Median, Lowest, Highest float64
	// The least traffic and arithmetic that the plan's steps need, at the median.
	BytesPerSecond, FLOPsPerSecond float64
	Matrices                       bool // some of them run on cooperative matrices
}

func newBenchmark(m *model.Model, t profile.Trial, speeds [2]profile.Speed) *Benchmark {
	return &Benchmark{
		Device: describe(m.Device), Prefill: Speed(speeds[PrefillPhase]), Decode: Speed(speeds[DecodePhase]), model: m, trial: t,
	}
}

// Bench times prefill and decode on made-up token ids, after a run to warm up, with every token read back to the host.
// Each starts from an empty cache, or from Depth. By default a GPU has a prompt of 512 tokens and generates 128,
// other devices a quarter of that, and decoding is greedy.
func (m *Model) Bench(ctx context.Context, options ...Option) (*Benchmark, error) {
	return within(m, "Bench", options, func(s *call.Settings) (*Benchmark, error) {
		trial := profile.NewTrial(m.model, s)
		speeds, err := trial.Run(ctx, m.model)
		if err != nil {
			return nil, err
		}
		b := newBenchmark(m.model, trial, speeds[0])
		limits, err := profile.Measure(ctx, m.model.Device)
		b.Limits = Limits(limits)
		return b, err
	})
}

// RequireWithin times the benchmark's model again, in turns with a baseline, so that a busy machine slows both alike.
// It fails, with the figures, if the model's median speed in prefill or decode falls short of the baseline's by more
// than slack, such as 0.05.
func (b *Benchmark) RequireWithin(ctx context.Context, baseline *Model, slack float64) error {
	if !(slack >= 0 && slack < 1) {
		return fmt.Errorf("the slack is %v, but it must be at least 0 and below 1: 0.05 allows 5%% slower", slack)
	}
	other, err := baseline.held()
	if err != nil {
		return err
	}
	speeds, err := b.trial.Run(ctx, b.model, other)
	if err != nil {
		return err
	}
	for phase, speed := range speeds[0] {
		if want := speeds[1][phase].Median; speed.Median < (1-slack)*want {
			ours, theirs := newBenchmark(b.model, b.trial, speeds[0]), newBenchmark(other, b.trial, speeds[1])
			ours.Limits = b.Limits
			return fmt.Errorf("%v is %.1f%% slower than the baseline's, and %.3g%% is allowed\nmodel on %v\nbaseline on %v",
				Phase(phase), 100*(1-speed.Median/want), 100*slack, ours, theirs)
		}
	}
	return nil
}

func (b *Benchmark) String() string {
	rows := []string{"phase\ttokens\ttokens/s\tlowest\thighest\t" + ratesHeading}
	for phase, s := range []Speed{b.Prefill, b.Decode} {
		if s.Tokens > 0 {
			rows = append(rows, fmt.Sprintf("%v\t%d\t%.1f\t%.1f\t%.1f\t%s", Phase(phase), s.Tokens, s.Median, s.Lowest, s.Highest,
				b.Limits.rates(s.BytesPerSecond, s.FLOPsPerSecond, s.Matrices)))
		}
	}
	runs := "one run"
	if b.trial.Repeats > 1 {
		runs = fmt.Sprintf("the median of %d runs", b.trial.Repeats)
	}
	return fmt.Sprintf("%v, %s at depth %d\n%s", b.Device, runs, b.trial.Depth, table(rows))
}
