package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/compare"
	"github.com/dopplernb/dopplernb/engine/internal/model"
)

// Subject is one side of a comparison: a *Model, a *VAE or a *Trace.
type Subject interface {
	// Names lists the tensors that it has.
	Names() []string
	subject() (compare.Subject, error)
}

var errNilSubject = errors.New("one side of the comparison is nil")

func (m *Model) subject() (side compare.Subject, err error) {
	side.Model, err = m.held()
	return side, err
}

func (v *VAE) subject() (side compare.Subject, err error) {
	side.Model, err = v.held()
	return side, err
}

func (t *Trace) subject() (compare.Subject, error) {
	if t == nil {
		return compare.Subject{}, errNilSubject
	}
	return compare.Subject{Trace: t.current()}, nil
}

// Compare runs a prompt and then some decode steps through two models, and lines their tensors up by name. Either may
// be a trace, such as tools/trace_transformers.py writes; the prompt is then nil, or gives the trace's own tokens.
//
// The candidate runs twice: freely, for the error that accumulates, and with each tensor put back to the reference's
// value, for the error of each op alone. Fused kernels run as they always do. Decode steps are fed the reference's
// greedy tokens, or a trace's last ones. Attention scores and probabilities, head_out and a connector's tensors are
// compared only if Keep, a patch or a trace has them.
//
// Two models also take many prompts, as TraceAll does. Those run in the batches of LogitsAll and of GenerateAll.
//
// For VAEs the prompt is a picture or latents, as for VAE.Trace, and an error is relative to its tensor's largest value.
//
// It fails only if nothing could be concluded. Runs that differ give a Comparison that is not OK.
func Compare(ctx context.Context, reference, candidate Subject, prompt any, options ...Option) (*Comparison, error) {
	var sides []compare.Subject
	var models []*model.Model
	s := &call.Settings{}
	for _, one := range []Subject{reference, candidate} {
		if one == nil {
			return nil, errNilSubject
		}
		side, err := one.subject()
		if err != nil {
			return nil, err
		}
		if side.Model != nil {
			models = append(models, side.Model)
			s.Listener = side.Model.Listener
		}
		sides = append(sides, side)
	}
	if err := take(s, "Compare", options); err != nil {
		return nil, err
	}
	r, err := holding(models, func() (*compare.Result, error) {
		if s.Differentiated == nil {
			return compare.Run(ctx, sides[0], sides[1], conversations(prompt), s)
		}
		traces, err := gradientSides(ctx, sides, prompt, s)
		if err != nil {
			return nil, err
		}
		ofTraces := &call.Settings{Tolerance: s.Tolerance, Steps: s.Steps, NameMap: s.NameMap}
		return compare.Run(ctx, traces[0], traces[1], nil, ofTraces)
	})
	if err != nil {
		return nil, err
	}
	c := &Comparison{Tolerance: r.Tolerance, KL: r.KL, Top1: r.Top1, Notes: r.Notes, Unchecked: r.Unchecked}
	c.Tensors = convert(r.Tensors, func(d compare.Difference) Difference { return Difference(d) })
	c.First, c.Suggestions = r.Missing, r.Suggestions
	if r.First != nil {
		c.First, c.Phase, c.Kernel = r.First.Name, r.First.Phase, r.First.Kernel
	}
	c.OK = c.First == ""
	return c, nil
}

// Comparison says where two runs part. OK is the verdict, First names the first tensor at fault, with its Phase and
// Kernel and Suggestions of its cause, Tensors has every tensor's error, and KL and Top1 measure the effect
// on logits.
type Comparison struct {
	OK        bool
	First     string // the first tensor at fault; empty if OK
	Phase     Phase  // First's
	Kernel    string // the one that computed First
	Tolerance float64
	// Suggestions names the usual mistakes that account for all of First's error: a constant factor, a missing bias or
	// +1, a transposed or permuted axis, another RoPE, norm, activation, window or scale of attention.
	// It is empty if none does.
	Suggestions []string

	Tensors []Difference // in the model's order: prefill's, then decode's
	// KL is the mean divergence of the candidate's next-token distribution from the reference's, in nats, and
	// Top1 the share of positions at which both have the same likeliest token. They are NaN with no logits to compare.
	KL, Top1 float64
	Notes    []string
	// Unchecked lists the reference's tensors that the candidate lacks. If its output is one, that is First and the
	// comparison is not OK, unless Keep has chosen what to compare.
	Unchecked []string
}

// Difference is a tensor's error: the worst over its tokens, each relative to the largest value in the reference's row.
type Difference struct {
	Name   string
	Layer  int // -1 outside the layers
	Phase  Phase
	Kernel string

	Accumulated float64 // in a free run
	Alone       float64 // with the reference's values as inputs
	Tolerance   float64 // for Alone
	// OK says that Alone is within tolerance and nothing is NaN.
	// The accumulated error has to be within tolerance too at an output of the model, and at the last tensor.
	OK bool
}

// Require fails, with the table of faults, unless the comparison is OK.
func (c *Comparison) Require() error {
	if c.OK {
		return nil
	}
	return errors.New(c.String())
}

// String gives the verdict, and the first faults or else the largest errors.
func (c *Comparison) String() string {
	const most = 8
	var text strings.Builder
	shown := slices.Clone(c.Tensors)
	if slices.Contains(c.Unchecked, c.First) {
		fmt.Fprintf(&text, "the reference's output, %s, has no counterpart in the candidate: give it one, "+
			"or choose what to compare with Keep\n", c.First)
	}
	if !slices.ContainsFunc(shown, func(d Difference) bool { return !d.OK }) {
		fmt.Fprintf(&text, "the runs agree at all %d tensors, of which these are furthest apart\n", len(c.Tensors))
		slices.SortStableFunc(shown, func(a, b Difference) int { return cmp.Compare(b.Alone, a.Alone) })
	} else {
		shown = slices.DeleteFunc(shown, func(d Difference) bool { return d.OK })
		fmt.Fprintf(&text, "the runs part at %s, in %v", c.First, c.Phase)
		if c.Kernel != "" {
			fmt.Fprintf(&text, ", kernel %s", c.Kernel)
		}
		fmt.Fprintf(&text, "; %d of %d tensors are out of tolerance\n", len(shown), len(c.Tensors))
		for _, suggestion := range c.Suggestions {
			fmt.Fprintf(&text, "this fits the numbers: %s\n", suggestion)
		}
	}
	rows := []string{"tensor\tphase\talone\ttolerance\taccumulated\tkernel"}
	for _, d := range shown[:min(most, len(shown))] {
		rows = append(rows, fmt.Sprintf("%s\t%v\t%.2e\t%.3g\t%.2e\t%s", d.Name, d.Phase, d.Alone, d.Tolerance, d.Accumulated, d.Kernel))
	}
	text.WriteString(table(rows))
	if i := slices.IndexFunc(shown[:min(most, len(shown))], func(d Difference) bool { return !d.OK && d.Alone <= d.Tolerance }); i >= 0 {
		fmt.Fprintf(&text, "\n%s is within tolerance alone, and is listed for the error that accumulated on the way to it", shown[i].Name)
	}
	if !math.IsNaN(c.Top1) {
		fmt.Fprintf(&text, "\nlogits: KL %.3g nats, the same top token at %.1f%% of positions", c.KL, 100*c.Top1)
	}
	for _, note := range c.Notes {
		text.WriteString("\n" + note)
	}
	return text.String()
}
