package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/edit"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	prompts "github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/sweep"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Sweep is the effect on a metric of changing each of many sites in turn. A notebook shows its mean over the prompts.
type Sweep struct {
	Effect *tensor.Tensor // patched less Base: [prompts, names], and then an axis for each of By
	Base   *tensor.Tensor // [prompts]: the metric with no site changed
	Names  []string       // in the model's order
	By     []string       // "head" and "position", as they were given
	Metric string         // its name, such as "LogitDifference"

	Heads     []int    // those along the axis "head"
	Positions []int    // the first prompt's, along the axis "position"
	Pieces    []string // and their texts

	// Labels say what is true of those positions in every prompt: "3"; "-2" if they agree only from the end; or else
	// "each[0]", the first of each prompt's own. A space and the token follow, where all prompts have the same one.
	Labels []string
}

// String describes the sweep in brief.
func (s *Sweep) String() string {
	return fmt.Sprintf("a sweep of %v: its Effect is %v, for %s", names.Summary(s.Names), s.Effect.Shape(),
		strings.Join(append([]string{"prompts", "names"}, s.By...), " by "))
}

func wrapSweep(r *sweep.Result, err error) (*Sweep, error) {
	if err != nil {
		return nil, err
	}
	return &Sweep{
		Effect: runner.Adopt(r.Effect, r.Shape...), Base: runner.Adopt(r.Base, len(r.Base)),
		Names: r.Names, By: r.By, Heads: r.Heads, Positions: r.Positions, Pieces: r.Pieces, Metric: r.Metric,
		Labels: r.Labels,
	}, nil
}

// PatchEach gives each tensor that matches a pattern, in turn, its value from a source, and measures what that does.
// With By it goes head by head, or position by position. Positions and Heads limit what is patched, and not the metric.
//
// The source is a prompt for each of the prompts, which are as for TraceAll; or whatever From takes, such as ts.Mean();
// or a Change such as Zero(). Each site's run is more rows of a batch, and starts at its tensor.
func (m *Model) PatchEach(ctx context.Context, prompts, source any, pattern string, x Metric, options ...Option) (*Sweep, error) {
	return measuring(m, x, "PatchEach", options, func(s *call.Settings) (*Sweep, error) {
		return wrapSweep(sweep.Patch(ctx, m.model, conversations(prompts), sourceOf(source), pattern, x.metric, s))
	})
}

func sourceOf(source any) sweep.Source {
	if _, paired := prompts.List(conversations(source)); paired {
		return sweep.Source{Prompts: conversations(source)}
	}
	var fault error
	switch source := source.(type) {
	case Change:
		return sweep.Source{Change: source.change}
	case *tensor.Tensor, *Trace, []*Trace, Traces, nil:
		return sweep.Source{Change: From(source).change}
	case string, []int, []Message:
		fault = fmt.Errorf("the source is one prompt, but there must be one for each: "+
			"give a []%s, or this one's Trace to serve all", call.TypeOf(source))
	default:
		fault = fmt.Errorf("a sweep's source is a prompt for each prompt, a *Trace, Traces, a *Tensor or a Change, "+
			"not %s", call.TypeOf(source))
	}
	return sweep.Source{Change: edit.Faulty(fault)}
}

// By divides each tensor of a sweep into sites: by "head", by "position", or by both. Each adds an axis to the Effect.
//
// For PatchEach and Attribute.
func By(axes ...string) Option {
	axes = slices.Clone(axes)
	sorted := slices.Sorted(slices.Values(axes))
	known := slices.ContainsFunc([][]string{{sweep.ByHead}, {sweep.ByPosition}, {sweep.ByHead, sweep.ByPosition}},
		func(valid []string) bool { return slices.Equal(valid, sorted) })
	fault := unless(known, `got %q, but it takes "head", "position" or both`, axes)
	return Option{"By", func(s *call.Settings) error {
		twice := unless(s.By == nil, `it is given twice: for both axes, use By("head", "position")`)
		s.By = axes
		return cmp.Or(fault, twice)
	}}
}
