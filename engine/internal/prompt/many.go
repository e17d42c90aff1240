package prompt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/iterator"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

// List returns the prompts of a slice, each a string, ids or messages. It reports whether the value is such a slice.
func List(value any) (prompts []any, ok bool) {
	switch value := value.(type) {
	case []string:
		return slices.Collect(anyOf(slices.Values(value))), true
	case [][]int:
		return slices.Collect(anyOf(slices.Values(value))), true
	case [][]chat.Message:
		return slices.Collect(anyOf(slices.Values(value))), true
	}
	return nil, false
}

// stream returns the prompts of an iterator. It reports whether the value is one.
func stream(value any) (prompts iter.Seq[any], ok bool) {
	for _, of := range []func(any) iter.Seq[any]{streamOf[string], streamOf[[]int], streamOf[[]chat.Message]} {
		if prompts := of(value); prompts != nil {
			return prompts, true
		}
	}
	return nil, false
}

func streamOf[T any](value any) iter.Seq[any] { return anyOf(iterator.Of[T](value)) }

func anyOf[T any](values iter.Seq[T]) iter.Seq[any] {
	if values == nil {
		return nil
	}
	return func(yield func(any) bool) { values(func(value T) bool { return yield(value) }) }
}

// one returns one of many prompts as a sequence. Messages go through the chat template. An error names the index.
func one(ctx context.Context, m *model.Model, index int, value any, s *call.Settings) (_ *runner.Sequence, err error) {
	if m.Graph.Rows != graph.Tokens {
		return nil, fmt.Errorf("%s runs on %v, and so on one prompt at a time", m.Source, m.Graph.Rows)
	}
	if messages, ok := value.([]chat.Message); ok {
		value, err = Conversation(m, messages, s.TemplateValues)
	}
	var p runner.Prompt
	if err == nil {
		p, err = Read(ctx, m, value, s)
	}
	if err != nil {
		return nil, Fault(index, err)
	}
	return &runner.Sequence{Prompt: index, Tokens: p.Tokens}, ctx.Err()
}

// Fault names the prompt that an error is about.
func Fault(index int, err error) error { return fmt.Errorf("prompt %d: %w", index, err) }

// ErrNone is the error for a call that is given no prompts.
var ErrNone = errors.New("there are no prompts")

// Listed is List for a value that has to be some prompts.
func Listed(value any) ([]any, error) {
	prompts, ok := List(value)
	_, streams := stream(value)
	switch {
	case streams:
		return nil, errors.New("this call takes its prompts as a slice, which slices.Collect makes of an iterator")
	case !ok:
		return nil, fmt.Errorf("prompts are a []string, a [][]int or a [][]Message, not %s", call.TypeOf(value))
	case len(prompts) == 0:
		return nil, ErrNone
	}
	return prompts, nil
}

// Many returns a sequence for each prompt of a slice, once it is sure that all can run.
func Many(ctx context.Context, m *model.Model, value any, s *call.Settings) ([]*runner.Sequence, error) {
	prompts, err := Listed(value)
	if err != nil {
		return nil, err
	}
	sequences := make([]*runner.Sequence, len(prompts))
	for i, given := range prompts {
		if sequences[i], err = one(ctx, m, i, given, s); err != nil {
			return nil, err
		}
	}
	return sequences, s.CheckCount(len(prompts))
}

// Admitted is Many for prompts that nothing follows, and that the model's edits fit.
func Admitted(ctx context.Context, m *model.Model, value any, s *call.Settings) ([]*runner.Sequence, error) {
	sequences, err := Many(ctx, m, value, s)
	if err != nil {
		return nil, err
	}
	m.Runner.WarnOfKernel(s.Listener, graph.Prefill)
	m.Runner.WarnOfNoDecode(s.Listener)
	return sequences, m.Runner.Admit(len(sequences), sequences...)
}

// Each is Admitted that also takes an iterator, whose count is zero, and whose prompts are checked as they come.
// check, unless nil, is one more check of each.
func Each(
	ctx context.Context, m *model.Model, value any, s *call.Settings, check func(*runner.Sequence) error,
) (_ iter.Seq2[*runner.Sequence, error], count int, err error) {
	if check == nil {
		check = func(*runner.Sequence) error { return nil }
	}
	if prompts, ok := stream(value); ok {
		m.Runner.WarnOfKernel(s.Listener, graph.Prefill)
		m.Runner.WarnOfNoDecode(s.Listener)
		return pull(ctx, m, prompts, s, check), 0, nil
	}
	sequences, err := Admitted(ctx, m, value, s)
	for i := 0; i < len(sequences) && err == nil; i++ {
		err = check(sequences[i])
	}
	return runner.Listed(sequences), len(sequences), err
}

func pull(
	ctx context.Context, m *model.Model, prompts iter.Seq[any], s *call.Settings, check func(*runner.Sequence) error,
) iter.Seq2[*runner.Sequence, error] {
	read := func(index int, value any) (*runner.Sequence, error) {
		if s.PositionsEach != nil && index == len(s.PositionsEach) {
			return nil, fmt.Errorf("PositionsEach has %s, but there are more prompts", quantity.Counted(index, "list"))
		}
		sequence, err := one(ctx, m, index, value, s)
		if err != nil {
			return nil, err
		}
		return sequence, cmp.Or(check(sequence), m.Runner.Admit(0, sequence))
	}
	return func(yield func(*runner.Sequence, error) bool) {
		count := 0
		for value := range prompts {
			if !yield(read(count, value)) {
				return
			}
			count++
		}
		if err := cmp.Or(s.CheckCount(count), m.Runner.Admit(count)); err != nil {
			yield(nil, err)
		}
	}
}
