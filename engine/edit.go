package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/edit"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Change is what an Edit does to the values that it reaches: From, Plus, ProjectOut or Zero.
type Change struct{ change edit.Change }

// String writes the change much as it was made.
func (c Change) String() string { return c.change.String() }

// Zero sets values to zero.
func Zero() Change { return Change{edit.Zero()} }

// Plus adds a vector, which has the shape of a row or of a row's last axes.
func Plus(vector *tensor.Tensor) Change { return Change{edit.Plus(vector)} }

// ProjectOut takes away the part along a direction of the last axis, whatever its length. [heads, size] gives each
// head a direction of its own.
func ProjectOut(direction *tensor.Tensor) Change { return Change{edit.ProjectOut(direction)} }

// From takes values from a source. A *Trace serves every prompt, and Traces has one for each. A *Tensor is the source
// of one name only: a row for all positions, [positions, ...], or [prompts, positions, ...], in which one prompt serves
// all. A call with as many prompts as [positions, ...] has rows refuses it, since those could be either.
//
// A source must be as long as its prompt, unless the edit has Positions. A negative one counts from the end of each.
// A trace that lacks those rows, but was made with as many Positions, gives its rows in order.
// A tensor has a row for each of the Positions, or for each of the prompt's.
func From(source any) Change {
	switch source := source.(type) {
	case *tensor.Tensor:
		return Change{edit.FromTensor(source)}
	case *Trace:
		if source != nil {
			return Change{edit.FromTrace(source.current())}
		}
	case []*Trace:
		return From(Traces(source))
	case Traces:
		traces, err := source.current()
		if err != nil {
			return Change{edit.Faulty(fmt.Errorf("the source: %w", err))}
		}
		return Change{edit.FromEach(traces)}
	case nil:
	default:
		return Change{edit.Faulty(fmt.Errorf("a source is a *Trace, Traces or a *Tensor, not %s", call.TypeOf(source)))}
	}
	return Change{edit.Faulty(errors.New("the source is nil"))}
}

// Edit changes each tensor that matches a pattern, on the device and with no callback. Its own options, Layers, Heads,
// Positions, PositionsEach and InPhase, limit it. A negative position counts back from the end of the prompt, so it
// never reaches a generated token. Edits and patches apply in order, and a trace sees what they leave.
//
// For Load and With.
func Edit(pattern string, change Change, options ...Option) Option {
	own := &call.Settings{Editing: true}
	fault := cmp.Or(change.change.Check(), take(own, "Edit", options))
	e := edit.Edit{
		Change: change.change, Positions: own.Positions, PositionsEach: own.PositionsEach, Heads: own.Heads, Phase: own.Phase,
	}
	return option("Edit", fault, func(s *call.Settings) {
		s.Changes = append(slices.Clip(s.Changes), model.Placed(pattern, own.Layers, e.Place, e.String()))
	})
}

// Heads limits a change to some heads, of tensors whose rows are [heads, size]; -1 is the last.
//
// For Edit, PatchEach and Attribute.
func Heads(heads ...int) Option {
	heads = slices.Clone(heads)
	return Option{"Heads", func(s *call.Settings) error {
		fault := unless(s.Heads == nil, "it is given twice: list all the heads in one, as in Heads(6, 9)")
		s.Heads = heads
		return cmp.Or(listed(heads), fault)
	}}
}

// InPhase limits an edit to the prompt, with PrefillPhase, or to the tokens that are generated, with DecodePhase.
// A call that runs no decode step, such as Measure, warns of the latter.
//
// For Edit.
func InPhase(phase Phase) Option {
	return Option{"InPhase", func(s *call.Settings) error {
		fault := unless(s.Phase == nil, "it is given twice: leave it out for both phases")
		s.Phase = &phase
		return cmp.Or(phase.Check(), fault)
	}}
}
