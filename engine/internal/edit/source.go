package edit

import (
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
	"github.com/dopplernb/dopplernb/engine/tensor"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

// rowSource gives the rows that an edit puts in place. Positions are as the user gave them, and nil for all.
type rowSource interface {
	// fits refuses a prompt with which the source does not line up.
	fits(prompt, length int, positions []int) error
	// row gives that for a place of a prompt that fits, which is positions[which]. It is nil past the source's end.
	row(at runner.Place, positions []int, which int) []float32
	// passesPrompt reports whether it has rows for tokens that are generated.
	passesPrompt() bool
	// prompts is the number for which it has rows of their own, or zero.
	prompts() int
}

// traceSource has a tensor of one trace, or of one for each prompt.
type traceSource struct {
	Change
	records []*runner.Record
	byKey   bool
}

func newTraceSource(n *graph.Node, c Change) (*traceSource, error) {
	s := &traceSource{Change: c, records: make([]*runner.Record, len(c.traces)), byKey: n.ByKey()}
	for i, t := range c.traces {
		if t == nil {
			continue
		}
		record, err := t.Find(n.Name)
		if err == nil && (record.Layout == runner.ByPixel || record.Shape.Width(0) != n.Width(t.Length())) {
			err = fmt.Errorf("it has rows of %v, but the model's are %v", record.Shape, n.At(t.Length()))
		}
		if err != nil {
			return nil, fmt.Errorf("source %d: %w", i, err)
		}
		s.records[i] = record
	}
	return s, nil
}

func (s *traceSource) of(prompt int) (*trace.Trace, *runner.Record) {
	if !s.each {
		prompt = 0
	}
	return s.traces[prompt], s.records[prompt]
}

func (s *traceSource) prompts() int {
	if s.each {
		return len(s.traces)
	}
	return 0
}

func (s *traceSource) passesPrompt() bool {
	return slices.ContainsFunc(s.traces, func(t *trace.Trace) bool { return t != nil && t.Length() > t.Prompt })
}

// rowAt is the index of a position among a record's rows, or -1.
func rowAt(record *runner.Record, position int) int {
	if 0 <= position && position < len(record.Positions) && record.Positions[position] == position {
		return position
	}
	return slices.Index(record.Positions, position)
}

// lacking returns the first of some positions for which a trace has no row. A negative one counts from its own prompt's end.
func lacking(t *trace.Trace, record *runner.Record, positions []int) (position int, found bool) {
	for _, position := range positions {
		if rowAt(record, resolve(position, t.Prompt)) < 0 {
			return position, true
		}
	}
	return 0, false
}

// LineUp refuses a source of one length for a prompt of another, unless positions line them up.
func LineUp(byKey bool, length, sourceLength int, positions []int) error {
	switch {
	case length == sourceLength:
	case byKey:
		return fmt.Errorf("it has %s, but its source has %d, so their keys do not line up",
			quantity.Counted(length, "token"), sourceLength)
	case positions == nil:
		return fmt.Errorf("it has %s, but its source has %d: line them up with Positions or PositionsEach",
			quantity.Counted(length, "token"), sourceLength)
	}
	return nil
}

func (s *traceSource) fits(prompt, length int, positions []int) error {
	t, record := s.of(prompt)
	if err := LineUp(s.byKey, length, t.Prompt, positions); err != nil {
		return err
	}
	if positions == nil {
		if position, found := lacking(t, record, runner.Span(0, length)); found {
			return fmt.Errorf("its source has no row at position %d: give the edit the trace's Positions", position)
		}
		return nil
	}
	// Rows that were traced at other positions are taken in order.
	inOrder := len(record.Positions) == len(positions) && len(positions) < t.Length() && !s.byKey
	if position, found := lacking(t, record, positions); found && !inOrder {
		return fmt.Errorf("its source has no row at position %d", position)
	}
	return nil
}

func (s *traceSource) row(at runner.Place, positions []int, which int) []float32 {
	t, record := s.of(at.Prompt)
	index := rowAt(record, at.Position)
	if positions != nil {
		index = rowAt(record, resolve(positions[which], t.Prompt))
		if _, found := lacking(t, record, positions); found {
			index = which
		}
	}
	if index < 0 {
		return nil
	}
	return record.Row(index)
}

// tensorSource is [positions, ...], or [prompts, positions, ...] with one for each prompt or one for all.
type tensorSource struct {
	values      []float32
	each        int // prompts, or zero
	rows, width int
	oneAxis     bool // before those of a row
}

func newTensorSource(n *graph.Node, x *tensor.Tensor) (*tensorSource, error) {
	shape := x.Shape()
	leading := shape[:len(shape)-len(n.Shape)]
	if len(leading) > 2 || x.Len() == 0 || !slices.Equal(shape[len(leading):], n.Shape) {
		return nil, fmt.Errorf("a tensor of shape %v is not its rows of %v, for each position or for each prompt's", shape, n.Shape)
	}
	s := &tensorSource{values: x.Floats(), rows: leading[len(leading)-1], width: n.Width(0)}
	s.oneAxis = len(leading) == 1
	if !s.oneAxis && leading[0] > 1 {
		s.each = leading[0]
	}
	return s, nil
}

func (s *tensorSource) prompts() int       { return s.each }
func (s *tensorSource) passesPrompt() bool { return false }

// fitsCount refuses as many rows as there are prompts, which may have been meant as one for each.
func (s *tensorSource) fitsCount(prompts int) error {
	if !s.oneAxis || s.rows != prompts {
		return nil
	}
	return fmt.Errorf("the source's %d rows could be prompts or positions: make it [prompts, positions, ...], "+
		"with x.Unsqueeze(1) for a row for each prompt, or x.Unsqueeze(0) for the same positions in all", s.rows)
}

func (s *tensorSource) fits(_, length int, positions []int) error {
	if positions == nil {
		return LineUp(false, length, s.rows, nil)
	}
	if s.rows != len(positions) && (s.rows != length || slices.Max(positions) >= length) {
		return fmt.Errorf("the edit has %s, but the source has rows for %d: "+
			"give it one for each of those, or for each of the prompt's, as [prompts, positions, ...]",
			quantity.Counted(len(positions), "position"), s.rows)
	}
	return nil
}

func (s *tensorSource) row(at runner.Place, positions []int, which int) []float32 {
	if len(positions) != s.rows { // it has a row for each of the prompt's
		which = at.Position
	}
	if s.each > 0 {
		which += at.Prompt * s.rows
	}
	return s.values[which*s.width:][:s.width]
}
