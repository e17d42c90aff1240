package trace

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

// Tracer traces the same tensors of many prompts.
type Tracer struct {
	model    *model.Model
	settings *call.Settings
	kept     []string
	rounded  bool
}

// Keeping returns the tracer of some tensors.
func Keeping(m *model.Model, kept []string, s *call.Settings) *Tracer {
	return &Tracer{model: m, settings: s, kept: kept}
}

func newTracer(ctx context.Context, m *model.Model, pattern string, s *call.Settings) (*Tracer, error) {
	m, err := m.Having(ctx, pattern)
	if err != nil {
		return nil, err
	}
	kept, err := Choose(m, runner.Prompt{}, pattern, s)
	return Keeping(m, kept, s), err
}

// All runs a slice of prompts, and keeps the tensors that match a pattern.
func All(ctx context.Context, m *model.Model, prompts any, pattern string, s *call.Settings) ([]*Trace, error) {
	t, err := newTracer(ctx, m, pattern, s)
	if err != nil {
		return nil, err
	}
	if _, err := prompt.Listed(prompts); err != nil {
		return nil, err
	}
	var total int64
	sequences, count, err := prompt.Each(ctx, t.model, prompts, s, func(sequence *runner.Sequence) error {
		bytes, err := t.Bytes(sequence)
		total += bytes
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := host.CheckMore("keeping these tensors of "+quantity.Counted(count, "prompt"), total); err != nil {
		return nil, fmt.Errorf("%w: keep fewer, or fewer tokens with Positions, or go through them with TraceEach", err)
	}
	var traces []*Trace
	err = t.Run(ctx, sequences, count, func(_ int, one *Trace) error {
		traces = append(traces, one)
		return nil
	})
	return traces, err
}

// Each is All that shows each trace in turn, and also takes an iterator.
func Each(ctx context.Context, m *model.Model, prompts any, pattern string, s *call.Settings, visit func(int, *Trace) error) error {
	t, err := newTracer(ctx, m, pattern, s)
	if err != nil {
		return err
	}
	sequences, count, err := prompt.Each(ctx, t.model, prompts, s, func(sequence *runner.Sequence) error {
		_, err := t.Bytes(sequence)
		return err
	})
	if err != nil {
		return err
	}
	return t.Run(ctx, sequences, count, visit)
}

func (t *Tracer) positions(sequence *runner.Sequence) ([]int, error) {
	return names.Resolve("position", t.settings.Of(sequence.Prompt).Positions, len(sequence.Tokens))
}

// Bytes is the size of a sequence's trace. It fails if there can be none.
func (t *Tracer) Bytes(sequence *runner.Sequence) (int64, error) {
	positions, err := t.positions(sequence)
	p, rows := sequence.Text(), cmp.Or(len(positions), len(sequence.Tokens))
	if err == nil {
		err = CheckRoom(t.model.Graph, p, t.kept, rows)
	}
	if err != nil {
		return 0, prompt.Fault(sequence.Prompt, err)
	}
	return Bytes(t.model.Graph, p, t.kept, rows), nil
}

// Run traces sequences that Bytes has passed. Their count is zero if it is not known.
func (t *Tracer) Run(
	ctx context.Context, sequences iter.Seq2[*runner.Sequence, error], count int, visit func(prompt int, t *Trace) error,
) error {
	m, s := t.model, t.settings
	if !slices.ContainsFunc(t.kept, func(name string) bool { return m.Given().Node(name) != nil }) {
		return fmt.Errorf("%s has rows only at a picture's tokens: trace one prompt, with the option Image", t.kept[0])
	}
	tally := &runner.Tally{Listener: s.Listener, Progress: runner.Progress{Task: "tracing", Unit: "prompts", Total: int64(count)}}
	recording := func(sequence *runner.Sequence) {
		positions, _ := t.positions(sequence)
		recorder := runner.NewRecorder(positions, len(sequence.Tokens))
		sequence.Wants, sequence.Observe = recorder.Wants, recorder.Observe
		sequence.Ended = func() error {
			one := New(m, sequence.Text())
			recorder.Rounded = t.rounded
			one.Collect(m.Graph, t.kept, recorder, s.Listener)
			tally.Add(1)
			return visit(sequence.Prompt, one)
		}
	}
	work := runner.Work{Keep: t.kept, OnlyPicked: s.Positions != nil || s.PositionsEach != nil}
	work.Planned = func(_ *graph.Program, steps []backend.Step) { t.rounded = t.rounded || runner.Rounds(steps) }
	return m.Runner.RunAll(ctx, runner.Prepared(sequences, recording), work, s.Listener)
}
