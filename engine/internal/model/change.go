package model

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/module"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Site says where a patch is being applied.
type Site struct {
	Name  string
	Layer int
	Phase graph.Phase
	Start int

	Rows, PromptLength, Prompt int
}

// Change is an intervention at the tensors that match a pattern: a function of the user's, a vector to add, an edit,
// or a module.
type Change struct {
	pattern string
	edit    func(*tensor.Tensor, Site) *tensor.Tensor
	vector  *weights.Tensor
	place   Placer
	layers  []int  // to which place is limited, or nil
	does    string // what place does
	module  *module.Module
	warned  *atomic.Bool // that edit is shown a prompt in pieces
}

// Placer returns an edit's changes at some of a graph's tensors. id sets it apart from the model's other changes.
type Placer func(g *graph.Graph, names []string, id string) ([]runner.Change, error)

// Placed returns the change that a Placer makes, in some layers or with nil in all. does describes it.
func Placed(pattern string, layers []int, place Placer, does string) Change {
	return Change{pattern: pattern, layers: layers, place: place, does: does}
}

// String says where the change is, and what it does.
func (c Change) String() string {
	where, does := c.pattern, c.does
	if c.layers != nil {
		where += fmt.Sprint(" in the layers ", c.layers)
	}
	switch {
	case c.edit != nil:
		does = "Patch"
	case c.module != nil:
		does = "Splice"
	case c.vector != nil:
		does = "Add"
	}
	return where + ": " + does
}

// Spliced returns the change that puts a module in.
func Spliced(pattern string, m *module.Module) Change { return Change{pattern: pattern, module: m} }

// Patch returns the change that a user's function makes.
func Patch(pattern string, edit func(*tensor.Tensor, Site) *tensor.Tensor) Change {
	return Change{pattern: pattern, edit: edit, warned: &atomic.Bool{}}
}

// Addition returns the change that adds a vector.
func Addition(pattern string, vector *tensor.Tensor) Change {
	data, shape := weights.Encode(weights.F32, vector.Floats()), vector.Shape()
	for len(shape) > 1 && shape[0] == 1 { // one row of a trace will do
		shape = shape[1:]
	}
	name := fmt.Sprintf("vector %v %x", shape, sha256.Sum256(data)) // so that equal vectors share a plan
	return Change{pattern: pattern, vector: weights.FromBytes(name, weights.F32, data, shape...)}
}

// placeChanges finds the tensors that the model's changes apply to, in turn, and splices its modules into its form.
// What does not fit is refused now, and not at the first run.
func (m *Model) placeChanges() (placed []runner.Change, err error) {
	for i, c := range m.Changes {
		matched, err := m.match(c.pattern, m.Graph.Names())
		if err == nil {
			matched, err = m.inLayers(matched, c.pattern, c.layers)
		}
		if err == nil {
			err = m.CheckHeadInputs(matched)
		}
		switch {
		case err != nil:
		case c.module != nil:
			placed, err = m.splice(c.module, matched, placed)
		default:
			var own []runner.Change
			own, err = c.at(m.Graph, matched, strconv.Itoa(i))
			placed = append(placed, own...)
		}
		if err != nil {
			return nil, err
		}
	}
	return placed, nil
}

func (m *Model) splice(own *module.Module, tensors []string, placed []runner.Change) (_ []runner.Change, err error) {
	g := m.Graph
	for _, name := range tensors {
		if g, placed, err = own.Splice(g, placed, name); err != nil {
			return nil, fmt.Errorf("the option Splice: at %s: %w", name, err)
		}
	}
	m.Form = m.with(g, fmt.Sprint(" module ", own.ID, tensors))
	return placed, nil
}

// at returns the change at some tensors of a graph.
func (c Change) at(g *graph.Graph, tensors []string, id string) (placed []runner.Change, err error) {
	if c.place != nil {
		if placed, err = c.place(g, tensors, id); err != nil {
			return nil, fmt.Errorf("the option Edit: %w", err)
		}
		return placed, nil
	}
	for _, name := range tensors {
		one := runner.Change{Change: graph.Change{Name: name, Vector: c.vector}}
		if c.edit != nil {
			one.Edit = c.apply
		}
		if err := g.Check(graph.Request{Changes: []graph.Change{one.Change}}); err != nil {
			return nil, fmt.Errorf("the option Add: %w", err)
		}
		placed = append(placed, one)
	}
	return placed, nil
}

// Bypassed reports whether a tensor is a norm that the heads' own inputs go round.
func (m *Model) Bypassed(name string) bool {
	return m.headInputs && names.Stage(name) == "post_input_norm" && graph.Is[graph.Norm](m.Graph.Node(name))
}

// CheckHeadInputs refuses to change such a tensor, or to take a gradient by it.
func (m *Model) CheckHeadInputs(tensors []string) error {
	if i := slices.IndexFunc(tensors, m.Bypassed); i >= 0 {
		return fmt.Errorf("q_in, k_in and v_in are normed apart, so they would miss the change at %s, "+
			"and its gradient would miss them: use one or the other", tensors[i])
	}
	return nil
}

func (c Change) apply(phase graph.Phase, rows runner.Rows, listener runner.Listener) error {
	if rows.Split && listener.OnWarning != nil && !c.warned.Swap(true) {
		listener.Warn(fmt.Sprintf("the patch of %s is given this prompt's %d rows in pieces, so x's last row is not always "+
			"the prompt's: at.Row(position) finds a position's row, and -1 is the prompt's last", rows.Name, rows.PromptLength))
	}
	record := rows.Record
	if record.Layout != runner.ByPixel { // which Tensor copies
		record.Data = slices.Clone(record.Data) // the user may keep x, and tensors never change
	}
	x, start := record.Tensor(), rows.Positions[0]
	y := c.edit(x, Site{
		Name: rows.Name, Layer: rows.Node.Layer, Phase: phase,
		Start: start, Rows: len(rows.Positions), PromptLength: rows.PromptLength, Prompt: rows.Prompt,
	})
	switch {
	case y == x:
		return nil
	case y == nil:
		return fmt.Errorf("the patch of %s returned nil: return x to leave it as it is", rows.Name)
	case slices.Equal(y.Shape(), x.Shape()):
		copy(rows.Data, runner.RecordOf(rows.Name, y, rows.Layout).Data)
		return nil
	}
	err := fmt.Errorf("the patch of %s returned shape %v for shape %v", rows.Name, y.Shape(), x.Shape())
	if rows.Layout == runner.ByPixel {
		return err
	}
	return fmt.Errorf("%w, in %v at position %d: x holds only the tokens from at.Start on that are run together",
		err, phase, start)
}
