package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/compare"
	"github.com/dopplernb/dopplernb/engine/internal/derive"
	"github.com/dopplernb/dopplernb/engine/internal/metric"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/sweep"
)

// Gradients returns the derivative of a metric by each tensor that matches a pattern, as a trace. It is taken at the
// tensor as edits leave it. The prompt runs whole in one batch, however long it is.
func (m *Model) Gradients(ctx context.Context, prompt any, pattern string, x Metric, options ...Option) (*Trace, error) {
	return measuring(m, x, "Gradients", options, func(s *call.Settings) (*Trace, error) {
		return wrapTrace(derive.One(ctx, m.model, prompt, pattern, x.metric, s))
	})
}

// GradientsAll is Gradients for many prompts, which are as for TraceAll.
func (m *Model) GradientsAll(
	ctx context.Context, prompts any, pattern string, x Metric, options ...Option,
) (Traces, error) {
	return measuring(m, x, "GradientsAll", options, func(s *call.Settings) (Traces, error) {
		return wrapTraces(derive.All(ctx, m.model, conversations(prompts), pattern, x.metric, s))
	})
}

// Attribute estimates PatchEach to first order: a site's Effect is (source - own) · gradient. One pass forwards and
// one backwards serve all the sites.
func (m *Model) Attribute(
	ctx context.Context, prompts, source any, pattern string, x Metric, options ...Option,
) (*Sweep, error) {
	return measuring(m, x, "Attribute", options, func(s *call.Settings) (*Sweep, error) {
		return wrapSweep(sweep.Attribute(ctx, m.model, conversations(prompts), sourceOf(source), pattern, x.metric, s))
	})
}

// Integrated takes the mean gradient at so many points on the way from a tensor's own value to the source's: integrated
// gradients. A tensor's sites then sum to the effect of patching them all. It costs that many passes for each tensor.
//
// For Attribute.
func Integrated(steps int) Option {
	const most = 10_000
	fault := unless(0 < steps && steps <= most, "got %d steps, but it takes 1 to %d", steps, most)
	return option("Integrated", fault, func(s *call.Settings) { s.PathSteps = steps })
}

// HoldPatches takes what each Patch returns for a constant, so that no gradient goes through it.
// Otherwise a callback on the way back is an error.
//
// For Gradients, GradientsAll, Attribute, TrainSplice, TrainLoRA, Compare and Profile.
func HoldPatches() Option {
	return option("HoldPatches", nil, func(s *call.Settings) { s.HoldPatches = true })
}

// Backward has a comparison line up two models' gradients of a metric, from the logits back, and a profile time the
// steps that compute them. There is no decode.
//
// For Compare and Profile.
func Backward(x Metric) Option {
	return option("Backward", nil, func(s *call.Settings) { s.Differentiated = x.metric })
}

// gradientSides returns two models' gradients as the sides of a comparison, in the order in which they are computed.
func gradientSides(
	ctx context.Context, sides []compare.Subject, prompt any, s *call.Settings,
) ([]compare.Subject, error) {
	if sides[0].Model == nil || sides[1].Model == nil {
		return nil, errors.New("the option Backward compares two models: traces of gradients need no option")
	}
	x := s.Differentiated.(metric.Metric)
	return holding(referencesOf(x), func() (traces []compare.Subject, err error) {
		for _, side := range sides {
			t, err := derive.One(ctx, side.Model, prompt, cmp.Or(s.Keep, derive.Plain(side.Model)), x, s)
			if err != nil {
				return nil, err
			}
			slices.Reverse(t.Records)
			traces = append(traces, compare.Subject{Trace: t})
		}
		return traces, nil
	})
}

// gradientSteps times a prompt's way to a metric, and back to the first layer's input.
func gradientSteps(ctx context.Context, m *model.Model, prompt any, s *call.Settings) ([]profile.Step, error) {
	x := s.Differentiated.(metric.Metric)
	return holding(referencesOf(x), func() ([]profile.Step, error) {
		return profile.Time(m, func(work runner.Work) error { return derive.Timed(ctx, m, prompt, x, work, s) })
	})
}
