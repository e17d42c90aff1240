package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/metric"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/nn"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Metric gives a number for each prompt, from its logits at the last position. It is computed on the device.
// A list of ids has one for each prompt, or one for all: it is never the tokens of one answer, which Score takes.
type Metric struct{ metric metric.Metric }

// String writes the metric much as it was made.
func (x Metric) String() string { return x.metric.String() }

func about(kind metric.Kind, lists ...[]int) Metric {
	return Metric{metric.Metric{Kind: kind, IDs: convert(lists, slices.Clone), Factor: 1}}
}

// Logit is the logit of a token.
func Logit(ids []int) Metric { return about(metric.Logit, ids) }

// LogitDifference is the right token's logit less the wrong one's.
func LogitDifference(right, wrong []int) Metric { return about(metric.LogitDifference, right, wrong) }

// LogProbability is the logarithm of a token's probability.
func LogProbability(ids []int) Metric { return about(metric.LogProbability, ids) }

// Loss is the mean cross-entropy of each next token, over the whole prompt, in nats.
func Loss() Metric { return about(metric.Loss) }

// KL is the divergence of the next token's distribution from a reference's, Σ p log(p / q) with the reference as p, in
// nats. The reference is a *Model, which is run on the same prompts, or logits: as traces, as LogitsAll gives them, or
// as one *Tensor [prompts, positions, vocabulary]. There is one for each prompt, or one for all.
//
// A prompt's logits are [tokens, vocabulary]; [1, vocabulary], for its last position; or [vocabulary], for any.
// A trace must be as long as its prompt, unless At lines them up.
func KL(reference any) Metric {
	x := about(metric.Divergence).metric
	switch reference := reference.(type) {
	case *Model:
		x.Reference.Model, x.Fault = reference.held()
	case []*tensor.Tensor:
		x.Reference.Logits = slices.Clone(reference)
	case *tensor.Tensor:
		x.Reference.Tensor = reference
		x.Fault = unless(reference != nil, "KL's reference: %w", call.ErrNilTensor)
	case *Trace:
		return KL(Traces{reference})
	case []*Trace:
		return KL(Traces(reference))
	case Traces:
		x.Reference.Traces, x.Fault = reference.current()
	default:
		x.Fault = fmt.Errorf("KL's reference is a *Model, a *Tensor, a []*Tensor, a *Trace or Traces, not %s",
			call.TypeOf(reference))
	}
	return Metric{x}
}

// MetricOf is a module's one value for the row of a tensor, such as a probe's score of "layer.6.layer_out".
func MetricOf(name string, function nn.Module, weights nn.Weights) Metric {
	x := about(metric.Module).metric
	x.Tensor = name
	x.Module, x.Fault = newModule(function, weights)
	return Metric{x}
}

// Times returns the metric multiplied by a factor. Training lowers a metric, so Times(-1) has it raise one.
func (x Metric) Times(factor float64) Metric {
	x.metric.Factor *= factor
	return x
}

// At returns the metric as it is read at another position: one for all prompts, or one for each. -1 is the last.
func (x Metric) At(positions ...int) Metric {
	x.metric.Positions = append([]int{}, positions...)
	return x
}

// measuring is within for a call with a metric, whose reference is kept in place too.
func measuring[T any](m *Model, x Metric, in string, options []Option, work func(*call.Settings) (T, error)) (T, error) {
	return holding(referencesOf(x.metric), func() (T, error) { return within(m, in, options, work) })
}

func referencesOf(x metric.Metric) []*model.Model {
	if x.Reference.Model == nil {
		return nil
	}
	return []*model.Model{x.Reference.Model}
}

func vector(values []float32, err error) (*tensor.Tensor, error) {
	if err != nil {
		return nil, err
	}
	return runner.Adopt(values, len(values)), nil
}

// Measure returns a metric's value for each prompt, [prompts]. The prompts are as for TraceAll.
func (m *Model) Measure(ctx context.Context, prompts any, x Metric, options ...Option) (*tensor.Tensor, error) {
	return measuring(m, x, "Measure", options, func(s *call.Settings) (*tensor.Tensor, error) {
		return vector(metric.Measure(ctx, m.model, conversations(prompts), x.metric, s))
	})
}
