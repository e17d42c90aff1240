package edit

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
	"github.com/dopplernb/dopplernb/engine/tensor"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

type kind int

const (
	unmade kind = iota
	zero
	plus
	projectOut
	from
)

// Change is what an edit does to the values that it reaches.
type Change struct {
	kind   kind
	tensor *tensor.Tensor
	traces []*trace.Trace // one for all prompts, or with each, one for each
	each   bool
	shelf  *runner.Shelf
	fault  error
}

// Zero makes them zero.
func Zero() Change { return Change{kind: zero} }

// Plus adds a vector.
func Plus(vector *tensor.Tensor) Change { return withTensor(plus, vector) }

// ProjectOut takes away their part along a direction.
func ProjectOut(direction *tensor.Tensor) Change { return withTensor(projectOut, direction) }

// FromTensor takes them from a row, from a row for each position, or from those for each prompt.
func FromTensor(x *tensor.Tensor) Change { return withTensor(from, x) }

// FromTrace takes every prompt's from one trace.
func FromTrace(t *trace.Trace) Change { return Change{kind: from, traces: []*trace.Trace{t}} }

// FromEach takes each prompt's from its own trace. One is nil only if its prompt will not run.
func FromEach(traces []*trace.Trace) Change { return Change{kind: from, traces: traces, each: true} }

// FromShelf takes each prompt's from rows that are on the device, at the same positions.
func FromShelf(shelf *runner.Shelf) Change { return Change{kind: from, shelf: shelf} }

// Faulty is a change that is refused when it is used.
func Faulty(err error) Change { return Change{kind: from, fault: err} }

func withTensor(k kind, x *tensor.Tensor) Change {
	if x == nil {
		return Faulty(call.ErrNilTensor)
	}
	// An infinity may be meant, as in a mask of the logits.
	if i := slices.IndexFunc(x.Floats(), func(value float32) bool { return math.IsNaN(float64(value)) }); i >= 0 {
		return Faulty(fmt.Errorf("value %d of the tensor %v is NaN", i, x.Shape()))
	}
	return Change{kind: k, tensor: x}
}

// String writes the change much as it was made.
func (c Change) String() string {
	var argument string
	switch {
	case c.fault != nil:
		return "a faulty Change: " + c.fault.Error()
	case c.kind == unmade:
		return "an empty Change"
	case c.tensor != nil:
		argument = fmt.Sprint("a tensor ", c.tensor.Shape())
	case c.traces != nil:
		argument = quantity.Counted(len(c.traces), "trace")
	}
	makers := [...]string{zero: "Zero", plus: "Plus", projectOut: "ProjectOut", from: "From"}
	return makers[c.kind] + "(" + argument + ")"
}

// Check refuses a change that was made from nothing.
func (c Change) Check() error {
	if c.kind == unmade {
		return errors.New("the Change is empty: make it with From, Plus, ProjectOut or Zero")
	}
	return c.fault
}

func (p *placed) placeChange() error {
	if err := p.readChange(); err != nil || p.source == nil {
		return err
	}
	if lists, own := len(p.PositionsEach), p.source.prompts(); lists > 0 && own > 0 && lists != own {
		return fmt.Errorf("PositionsEach has %s, but the source is for %s",
			quantity.Counted(lists, "list"), quantity.Counted(own, "prompt"))
	}
	return nil
}

func (p *placed) readChange() (err error) {
	switch {
	case p.kind == zero || p.shelf != nil:
		return nil
	case p.traces != nil:
		p.source, err = newTraceSource(p.node, p.Change)
		return err
	}
	shape, rank := graph.Shape(p.tensor.Shape()), len(p.node.Shape)
	oneRow := len(shape) <= rank || len(shape) == rank+1 && shape[0] == 1
	if p.kind == from && !oneRow {
		p.source, err = newTensorSource(p.node, p.tensor)
		return err
	}
	for len(shape) > rank && shape[0] == 1 { // one row of a trace will do
		shape = shape[1:]
	}
	if p.kind != projectOut && slices.Equal(shape, []int{p.node.Width(0)}) { // and so will one laid flat
		shape = p.node.Shape
	}
	if len(shape) == 0 || len(shape) > rank || !slices.Equal(shape, p.node.Shape[rank-len(shape):]) {
		return fmt.Errorf("a tensor of shape %v does not fit its rows of %v", p.tensor.Shape(), p.node.Shape)
	}
	values := p.tensor.Floats()
	if p.kind == projectOut {
		err = normalise(values, shape.Last())
	}
	p.constant = identified(values, shape...)
	return err
}

// normalise gives each run of that size a length of one.
func normalise(values []float32, size int) error {
	for run := range slices.Chunk(values, size) {
		var squares float64
		for _, value := range run {
			squares += float64(value) * float64(value)
		}
		length := math.Sqrt(squares)
		if length == 0 || math.IsNaN(length) || math.IsInf(length, 0) {
			return fmt.Errorf("a direction cannot have a length of %v", length)
		}
		for i, value := range run {
			run[i] = float32(float64(value) / length)
		}
	}
	return nil
}
