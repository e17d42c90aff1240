package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

var greedy = backend.Sampling{TopP: 1, Penalty: 1}

// Benchmark is a model's speed.
type Benchmark struct {
	Device          Device
	Limits          Limits
	Prefill, Decode Speed // Decode is zero for a model that generates nothing

	model *Model
	trial trial
}

// Speed is in tokens a second, over the timed runs.
type Speed struct {
	Tokens                  int // in each run
	Median, Lowest, Highest float64
	// The least traffic and arithmetic that the plan's steps need, at the median.
	BytesPerSecond, FLOPsPerSecond float64
}

// trial is the work that a benchmark times.
type trial struct {
	prompt, tokens, depth, repeats int
	sampling                       backend.Sampling
	warn                           func(string)
}

// Bench times prefill and decode on made-up token ids, after a run to warm up, with every token read back to the host.
// Each starts from an empty cache, or from Depth. By default a GPU has a prompt of 512 tokens and generates 128,
// other devices a quarter of that, and decoding is greedy.
func (m *Model) Bench(ctx context.Context, options ...Option) (*Benchmark, error) {
	const defaultRepeats = 5
	s, err := m.begin(inBench, options)
	if err != nil {
		return nil, err
	}
	defer m.leave()
	depth := first(0, s.depth)
	size, room := defaultLength(m.device), max(m.context()-depth-1, 1)
	t := trial{
		prompt: cmp.Or(s.promptTokens, min(size, room)), tokens: cmp.Or(s.maxTokens, min(size/4, room)), depth: depth,
		repeats: cmp.Or(s.repeats, defaultRepeats), sampling: s.sampling(checkpoint.Generation{}), warn: s.warn,
	}
	results, err := t.run(ctx, m)
	if err != nil {
		return nil, err
	}
	b := results[0]
	b.Limits, err = measure(ctx, m.device)
	return b, err
}

// defaultLength is a prompt that is long enough to time on a device, and short enough to wait for.
func defaultLength(device backend.Device) int {
	if device.Info().Hardware {
		return 512
	}
	return 128
}

// run times the models in turn, round after round, so that a machine whose speed drifts treats them alike.
func (t trial) run(ctx context.Context, models ...*Model) ([]*Benchmark, error) {
	sequences := make([]*runner.Sequence, len(models))
	for i, m := range models {
		if err := m.enter(); err != nil {
			return nil, err
		}
		defer m.leave()
		sequences[i] = m.runner.Begin(t.warn)
		defer sequences[i].End()
		if err := t.fill(ctx, m, sequences[i]); err != nil {
			return nil, err
		}
	}
	rates := make([][2][]float64, len(models)) // by model and phase
	for round := range 1 + t.repeats {
		for turn := range models {
			i := (turn + round) % len(models)
			m := models[i]
			prefill, _, err := m.timeRun(ctx, sequences[i], m.madeUp(t.prompt), 0, t.sampling, runner.Work{})
			if err != nil {
				return nil, err
			}
			_, decode, err := m.timeRun(ctx, sequences[i], m.madeUp(1), t.tokens, t.sampling, runner.Work{})
			if err != nil {
				return nil, err
			}
			if round > 0 {
				rates[i] = [2][]float64{append(rates[i][0], rate(t.prompt, prefill)), append(rates[i][1], rate(t.tokens, decode))}
			}
		}
	}
	var results []*Benchmark
	for i, m := range models {
		b := &Benchmark{Device: m.Device(), model: m, trial: t}
		for _, phase := range m.phases() {
			speed, err := t.speed(ctx, m, phase, rates[i][phase])
			if err != nil {
				return nil, err
			}
			*b.speeds()[phase] = speed
		}
		results = append(results, b)
	}
	return results, nil
}

func (b *Benchmark) speeds() [2]*Speed { return [2]*Speed{&b.Prefill, &b.Decode} }

// fill brings a sequence to the trial's depth, and marks it there.
func (t trial) fill(ctx context.Context, m *Model, sequence *runner.Sequence) error {
	if room := m.context() - t.depth; t.prompt > room || t.tokens >= room {
		return fmt.Errorf("a prompt of %d tokens or %d new ones, at depth %d, pass the context of %d: lower PromptTokens, MaxTokens or Depth, or raise ContextLength",
			t.prompt, t.tokens, t.depth, m.context())
	}
	if t.depth == 0 {
		return nil
	}
	if !m.runner.Causal {
		return errors.New("the option Depth needs a model that continues a text")
	}
	if _, _, err := m.timeRun(ctx, sequence, m.madeUp(t.depth), 0, greedy, runner.Work{}); err != nil {
		return err
	}
	return sequence.Mark()
}

func (t trial) speed(ctx context.Context, m *Model, phase Phase, rates []float64) (Speed, error) {
	slices.Sort(rates)
	last := len(rates) - 1
	speed := Speed{Tokens: t.prompt, Median: (rates[last/2] + rates[(last+1)/2]) / 2, Lowest: rates[0], Highest: rates[last]}
	batch := m.batchCost(t.depth, t.prompt, 1)
	if phase == DecodePhase {
		speed.Tokens, batch = t.tokens, m.batchCost(t.depth+t.tokens/2, 1, 1)
	}
	err := m.withPlan(ctx, phase, func(plan backend.Plan) error {
		bytes, flops := batch.OfSteps(plan.Steps(min(batch.Rows, graph.MaxRows)))
		runsPerSecond := speed.Median / float64(batch.Rows)
		speed.BytesPerSecond, speed.FLOPsPerSecond = bytes*runsPerSecond, flops*runsPerSecond
		return nil
	})
	return speed, err
}

// madeUp returns ids from all over the vocabulary.
func (m *Model) madeUp(count int) []int {
	const stride = 7919
	ids := make([]int, count)
	for i := range ids {
		ids[i] = (i + 1) * stride % m.config.Vocabulary
	}
	return ids
}

// timeRun goes back to the sequence's mark, and then runs a prompt and some decode steps, which no token stops.
func (m *Model) timeRun(ctx context.Context, sequence *runner.Sequence, ids []int, steps int, sampling backend.Sampling, work runner.Work) (prefill, decode time.Duration, err error) {
	if err := sequence.Rewind(); err != nil {
		return 0, 0, err
	}
	start := time.Now()
	if len(m.phases()) == 1 {
		work.Keep = []string{m.output()}
		err = sequence.Feed(ctx, ids, work)
		return time.Since(start), 0, err
	}
	work.Wants = func(int) bool { return false }
	token, err := sequence.Sample(ctx, ids, work, sampling)
	if prefill = time.Since(start); err == nil {
		err = sequence.Decode(ctx, token, steps, work, sampling, func(int) bool { return true })
	}
	return prefill, time.Since(start) - prefill, err
}

// RequireWithin times the benchmark's model again, in turns with a baseline. It returns an error, with the figures,
// if the model's median speed in prefill or decode falls short of the baseline's by more than slack, such as 0.05.
func (b *Benchmark) RequireWithin(ctx context.Context, baseline *Model, slack float64) error {
	if !(slack >= 0 && slack < 1) {
		return fmt.Errorf("the slack is %v, but it must be at least 0 and below 1: 0.05 allows 5%% slower", slack)
	}
	results, err := b.trial.run(ctx, b.model, baseline)
	if err != nil {
		return err
	}
	ours, theirs := results[0], results[1]
	for phase, speed := range ours.speeds() {
		if want := theirs.speeds()[phase].Median; speed.Median < (1-slack)*want {
			ours.Limits = b.Limits
			return fmt.Errorf("%v is %.1f%% slower than the baseline's, and %.3g%% is allowed\nmodel on %v\nbaseline on %v",
				Phase(phase), 100*(1-speed.Median/want), 100*slack, ours, theirs)
		}
	}
	return nil
}

func (b *Benchmark) String() string {
	rows := []string{"phase\ttokens\ttokens/s\tlowest\thighest\t" + ratesHeading}
	for phase, s := range b.speeds() {
		if s.Tokens > 0 {
			rows = append(rows, fmt.Sprintf("%v\t%d\t%.1f\t%.1f\t%.1f\t%s", Phase(phase), s.Tokens, s.Median, s.Lowest, s.Highest,
				b.Limits.rates(s.BytesPerSecond, s.FLOPsPerSecond)))
		}
	}
	runs := "one run"
	if b.trial.repeats > 1 {
		runs = fmt.Sprintf("the median of %d runs", b.trial.repeats)
	}
	return fmt.Sprintf("%v, %s at depth %d\n%s", b.Device, runs, b.trial.depth, table(rows))
}
