package engine

import (
	"context"
	"errors"
	"iter"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/generate"
	"github.com/dopplernb/dopplernb/engine/internal/iterator"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// TraceAll is Trace for many prompts, which run in batches. They are a []string, a [][]int or, through the chat
// template, a [][]Message, of any lengths.
func (m *Model) TraceAll(ctx context.Context, prompts any, pattern string, options ...Option) (Traces, error) {
	return within(m, "TraceAll", options, func(s *call.Settings) (Traces, error) {
		return wrapTraces(trace.All(ctx, m.model, conversations(prompts), pattern, s))
	})
}

// TraceEach gives the traces of TraceAll one by one and in order, and holds only a batch of them at a time.
// The prompts may also come from an iterator, such as strings.Lines(corpus).
//
// In a program, an error ends the sequence.
func (m *Model) TraceEach(ctx context.Context, prompts any, pattern string, options ...Option) iter.Seq2[*Trace, error] {
	errLeft := errors.New("the loop was left")
	return func(yield func(*Trace, error) bool) {
		more := true
		_, err := within(m, "TraceEach", options, func(s *call.Settings) (any, error) {
			return nil, trace.Each(ctx, m.model, conversations(prompts), pattern, s, func(_ int, t *trace.Trace) error {
				if more = yield(newTrace(t), nil); !more {
					return errLeft
				}
				return nil
			})
		})
		if err != nil && more {
			yield(nil, err)
		}
	}
}

// LogitsAll is Logits for many prompts, which are as for TraceAll.
func (m *Model) LogitsAll(ctx context.Context, prompts any, options ...Option) ([]*tensor.Tensor, error) {
	return predicting(m, "LogitsAll", options, func(s *call.Settings) ([]*tensor.Tensor, error) {
		traces, err := trace.All(ctx, m.model, conversations(prompts), arch.Logits, s)
		if err != nil {
			return nil, err
		}
		return convert(traces, func(t *trace.Trace) *tensor.Tensor { return t.Records[0].Tensor() }), nil
	})
}

// GenerateAll is Generate for many prompts, which are as for TraceAll. They are decoded side by side, and each ends by
// itself. A Seed gives each the draws that it would get alone, so equal prompts need SeedEach, or no seed, to differ.
//
// In a program, a call that fails or is cancelled on the way returns what it has with the error: nil for a prompt that
// was not begun.
func (m *Model) GenerateAll(ctx context.Context, prompts any, options ...Option) ([]*Generation, error) {
	return predicting(m, "GenerateAll", options, func(s *call.Settings) ([]*Generation, error) {
		generated, err := generate.All(ctx, m.model, conversations(prompts), s)
		return convert(generated, newGeneration), err
	})
}

// ChatAll is GenerateAll through the chat template, for users' messages as a []string or for a [][]Message.
func (m *Model) ChatAll(ctx context.Context, prompts any, options ...Option) ([]*Generation, error) {
	return predicting(m, "ChatAll", options, func(s *call.Settings) ([]*Generation, error) {
		generated, err := generate.ChatAll(ctx, m.model, conversations(prompts), s)
		return convert(generated, newGeneration), err
	})
}

// conversations is conversation for a slice or an iterator of them.
func conversations(prompts any) any {
	if listed, ok := prompts.([][]Message); ok {
		return convert(listed, messages)
	}
	if each := iterator.Of[[]Message](prompts); each != nil {
		return iter.Seq[[]chat.Message](func(yield func([]chat.Message) bool) {
			each(func(one []Message) bool { return yield(messages(one)) })
		})
	}
	return prompts
}
