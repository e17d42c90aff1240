package profile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Trial is the work that a benchmark times.
type Trial struct {
	Depth, Repeats int
	prompt, tokens int
	sampling       backend.Sampling
	listener       runner.Listener
}

// Speed is in tokens a second, over the timed runs of one phase.
type Speed struct {
	Tokens                         int
	Median, Lowest, Highest        float64
	BytesPerSecond, FLOPsPerSecond float64
	Matrices                       bool
}

// NewTrial settles a model's trial.
func NewTrial(m *model.Model, s *call.Settings) Trial {
	const defaultRepeats = 5
	depth := call.First(0, s.Depth)
	size, room := DefaultLength(m.Device), max(m.Context()-depth-1, 1)
	return Trial{
		Depth: depth, Repeats: cmp.Or(s.Repeats, defaultRepeats),
		prompt: cmp.Or(s.PromptTokens, min(size, room)), tokens: cmp.Or(s.MaxTokens, min(size/4, room)),
		sampling: s.Sampling(checkpoint.Generation{}), listener: s.Quiet(),
	}
}

// DefaultLength is a prompt that is long enough to time on a device, and short enough to wait for.
func DefaultLength(device backend.Device) int {
	if device.Info().Hardware {
		return 512
	}
	return 128
}

// Run times the models in turn, round after round, so that a machine whose speed drifts treats them alike.
// It gives each one's speeds, by phase.
func (t Trial) Run(ctx context.Context, models ...*model.Model) ([][2]Speed, error) {
	runs := make([]*runner.Run, len(models))
	for i, m := range models {
		if err := m.Enter(); err != nil {
			return nil, err
		}
		defer m.Leave()
		runs[i] = m.Runner.Begin(runner.Text(nil), t.listener)
		defer runs[i].End()
		if err := t.fill(ctx, m, runs[i]); err != nil {
			return nil, err
		}
	}
	rates := make([][2][]float64, len(models)) // by model and phase
	for round := range 1 + t.Repeats {
		for turn := range models {
			i := (turn + round) % len(models)
			prefill, _, err := t.time(ctx, models[i], runs[i], t.prompt, 0)
			if err != nil {
				return nil, err
			}
			_, decode, err := t.time(ctx, models[i], runs[i], 1, t.tokens)
			if err != nil {
				return nil, err
			}
			if round > 0 {
				rates[i][graph.Prefill] = append(rates[i][graph.Prefill], Rate(t.prompt, prefill))
				rates[i][graph.Decode] = append(rates[i][graph.Decode], Rate(t.tokens, decode))
			}
		}
	}
	speeds := make([][2]Speed, len(models))
	for i, m := range models {
		for _, phase := range m.Phases() {
			var err error
			if speeds[i][phase], err = t.speed(ctx, m, phase, rates[i][phase]); err != nil {
				return nil, err
			}
		}
	}
	return speeds, nil
}

// Rate is in tokens a second.
func Rate(tokens int, elapsed time.Duration) float64 {
	if tokens <= 0 || elapsed <= 0 {
		return 0
	}
	return float64(tokens) / elapsed.Seconds()
}

// fill brings a run to the trial's depth, and marks it there.
func (t Trial) fill(ctx context.Context, m *model.Model, run *runner.Run) error {
	switch room := m.Context() - t.Depth; {
	case m.Graph.Rows != graph.Tokens:
		return fmt.Errorf("a benchmark runs on tokens, but this model takes %v: use Profile", m.Graph.Rows)
	case t.prompt > room || t.tokens >= room:
		return fmt.Errorf("a prompt of %d tokens or %d new ones, at depth %d, pass the context of %d: "+
			"lower PromptTokens, MaxTokens or Depth%s",
			t.prompt, t.tokens, t.Depth, m.Context(), m.OrMoreContext(t.Depth+max(t.prompt, t.tokens+1)))
	case t.Depth == 0:
		return nil
	case !m.Graph.Causal:
		return errors.New("the option Depth needs a model that continues a text")
	}
	if _, _, err := t.time(ctx, m, run, t.Depth, 0); err != nil {
		return err
	}
	return run.Mark()
}

// time goes back to the run's mark, and is then timeRun for a prompt of made-up ids.
func (t Trial) time(
	ctx context.Context, m *model.Model, run *runner.Run, tokens, steps int,
) (prefill, decode time.Duration, err error) {
	if err := run.Rewind(); err != nil {
		return 0, 0, err
	}
	run.Append(MadeUp(0, tokens, m.Transformer.Vocabulary)...)
	return timeRun(ctx, m, run, steps, t.sampling, runner.Work{Keep: m.Graph.Outputs[:1]})
}

// MadeUp returns ids from all over a vocabulary, for the slots [from, to).
func MadeUp(from, to, vocabulary int) []int {
	const stride = 7919
	ids := make([]int, to-from)
	for i := range ids {
		ids[i] = (from + i + 1) * stride % vocabulary
	}
	return ids
}

func (t Trial) speed(ctx context.Context, m *model.Model, phase graph.Phase, rates []float64) (Speed, error) {
	slices.Sort(rates)
	last := len(rates) - 1
	speed := Speed{Tokens: t.prompt, Median: (rates[last/2] + rates[(last+1)/2]) / 2, Lowest: rates[0], Highest: rates[last]}
	batch := BatchCost(m, t.Depth, t.prompt)
	if phase == graph.Decode {
		speed.Tokens, batch = t.tokens, BatchCost(m, t.Depth+t.tokens/2, 1)
	}
	err := m.WithPlan(ctx, m.Plain(phase), func(plan backend.Plan) {
		steps := plan.Steps(BatchRows(phase, batch.Rows), 1)
		speed.Matrices = slices.ContainsFunc(steps, func(step backend.Step) bool { return step.Matrices })
		bytes, flops := batch.OfSteps(steps)
		runsPerSecond := speed.Median / float64(batch.Rows)
		speed.BytesPerSecond, speed.FLOPsPerSecond = bytes*runsPerSecond, flops*runsPerSecond
	})
	return speed, err
}
