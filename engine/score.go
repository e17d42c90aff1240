package engine

import (
	"context"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/metric"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// LogProbs returns the log-probability of each of a prompt's tokens but the first, [tokens-1]:
// element i belongs to token i+1.
func (m *Model) LogProbs(ctx context.Context, prompt any, options ...Option) (*tensor.Tensor, error) {
	return predicting(m, "LogProbs", options, func(s *call.Settings) (*tensor.Tensor, error) {
		return vector(metric.LogProbs(ctx, m.model, prompt, s))
	})
}

// Perplexity is e to the mean cross-entropy of a text's tokens but the first. A text past the context runs in windows
// that overlap by half, each of which scores only its new tokens. For shorter windows, use a variant:
// m.With(ContextLength(n)).
func (m *Model) Perplexity(ctx context.Context, text any, options ...Option) (float64, error) {
	return predicting(m, "Perplexity", options, func(s *call.Settings) (float64, error) {
		return metric.Perplexity(ctx, m.model, text, s)
	})
}

// Score returns the summed log-probability of each continuation of a prompt, [choices]. The choices are a []string or
// a [][]int, and the prompt may also be a []Message.
//
// Strings are encoded together, and a space at the prompt's end goes to the choice. A token that lies across the
// boundary is an error, and a word with no space before it is a warning. Ids are used as they are given.
func (m *Model) Score(ctx context.Context, prompt, choices any, options ...Option) (*tensor.Tensor, error) {
	return predicting(m, "Score", options, func(s *call.Settings) (*tensor.Tensor, error) {
		return vector(metric.Score(ctx, m.model, conversation(prompt), choices, s))
	})
}

// ScoreAll is Score for many prompts, which are as for TraceAll. The choices are a list for each: a [][]string or a
// [][][]int.
func (m *Model) ScoreAll(ctx context.Context, prompts, choices any, options ...Option) ([]*tensor.Tensor, error) {
	return predicting(m, "ScoreAll", options, func(s *call.Settings) ([]*tensor.Tensor, error) {
		scores, err := metric.ScoreAll(ctx, m.model, conversations(prompts), choices, s)
		return convert(scores, func(own []float32) *tensor.Tensor { return runner.Adopt(own, len(own)) }), err
	})
}
