// Package compare runs a prompt through two models in step, or through one beside a trace, and finds where they part.
package compare

import (
	"cmp"
	"context"
	"errors"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
)

// Subject is one side of a comparison: a model, which has been entered, or a trace.
type Subject struct {
	Model *model.Model
	Trace *trace.Trace
}

// side is a subject with what it runs.
type side struct {
	Subject
	prompt runner.Prompt
	graph  *graph.Graph // the model's, for that prompt

	aliases, owns map[string]string // from a given model's names to the comparison's, and back
}

// pairing is a comparison under way. One side is given: a trace if there is one, else the reference.
// The other is tested against it.
type pairing struct {
	reference, candidate *side
	given, tested        *side
	models               []*side // the reference first

	prompt, steps int // the rows that run in prefill, and in decode after them
	many          *many
	names         []string
	shapes        map[string]graph.Shape
	notes         []string
	unchecked     []string
	missing       string

	wanted      map[string][][]float32 // the given side's rows, by name and position
	differences map[place]*Difference
	kernels     *kernels
	rounding    *rounding
	evidence    *evidence
	tolerance   float64 // of a tensor alone, in f32
	failure     error   // of the cpu backend, in taking rounding out of a row
	choice      choice
}

// place is a tensor or a cache in one phase.
type place struct {
	phase graph.Phase
	name  string
}

// Run compares two subjects. An error means that nothing could be concluded.
func Run(ctx context.Context, reference, candidate Subject, value any, s *call.Settings) (_ *Result, err error) {
	p := &pairing{reference: &side{Subject: reference}, candidate: &side{Subject: candidate}}
	p.given, p.tested = p.reference, p.candidate
	if reference.Trace == nil && candidate.Trace != nil {
		p.given, p.tested = p.tested, p.given
	}
	for _, one := range []*side{p.reference, p.candidate} {
		if one.Model == nil {
			continue
		}
		if one.Model, err = one.Model.Having(ctx, s.Keep); err != nil {
			return nil, err
		}
		p.models = append(p.models, one)
	}
	if _, several := prompt.List(value); several {
		if value, err = p.readMany(ctx, value, s); err != nil {
			return nil, err
		}
	}
	if (p.given.rows() == graph.Pixels) != (p.tested.rows() == graph.Pixels) {
		return nil, errors.New("a VAE can be compared only with another, or with a trace of one")
	}
	if err := p.settlePrompt(ctx, value, s); err != nil {
		return nil, err
	}
	if err := p.settleSteps(s.Steps); err != nil {
		return nil, err
	}
	if err := p.settleNames(s); err != nil {
		return nil, err
	}
	if err := p.settleShapes(); err != nil {
		return nil, err
	}
	p.tolerance = call.First(FloatTolerance, s.Tolerance)
	if err := cmp.Or(p.run(ctx, s.Listener), p.failure); err != nil {
		return nil, err
	}
	return p.conclude(s.Tolerance)
}

func (s *side) rows() graph.Axis {
	if s.Model != nil {
		return s.Model.Graph.Rows
	}
	return s.Trace.Rows
}

func (s *side) names() []string {
	if s.Model != nil {
		return s.graph.Names()
	}
	return s.Trace.Names()
}

// tokens returns the ids that the side runs, as a trace has them.
func (s *side) tokens() []int {
	if s.Model != nil {
		return trace.New(s.Model, s.prompt).Tokens
	}
	return s.Trace.Tokens
}

// shape is that of a row of one of the side's tensors, with graph.Keys for an axis of keys.
func (s *side) shape(name string) graph.Shape {
	if s.Model != nil {
		return s.prompt.Shape(s.graph.Node(s.own(name)))
	}
	record, _ := s.Trace.Find(name) // it is one of names
	if record.Layout == runner.ByKey {
		return graph.Shape{record.Shape[0], graph.Keys}
	}
	return record.Shape
}
