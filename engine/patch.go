package engine

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Site says where a patch is being applied.
type Site struct {
	Name  string
	Layer int // -1 outside the layers
	Phase Phase
	Start int // the position of the first row
}

// change is a Patch or an Add.
type change struct {
	pattern string
	edit    func(*tensor.Tensor, Site) *tensor.Tensor
	vector  *weights.Tensor
}

// Patch replaces each tensor that matches a pattern with what edit returns, which must have the same shape.
// x is the tensor as Trace gives it, for one run of tokens: a part of the prompt, or one generated token.
// Patches stack, in order. For Load and With.
func Patch(pattern string, edit func(x *tensor.Tensor, at Site) *tensor.Tensor) Option {
	return option("Patch", inVariant, func(s *settings) error {
		if edit == nil {
			return errors.New("the function is nil")
		}
		s.changes = append(slices.Clip(s.changes), change{pattern: pattern, edit: edit})
		return nil
	})
}

// Add adds a vector to every row of each tensor that matches a pattern. Unlike Patch it runs on the device, at full speed.
// The vector has the shape of a row, or of a row's last axes. For Load and With.
func Add(pattern string, vector *tensor.Tensor) Option {
	return option("Add", inVariant, func(s *settings) error {
		if vector == nil {
			return errNilTensor
		}
		data, shape := weights.Encode(weights.F32, vector.Floats()), vector.Shape()
		for len(shape) > 1 && shape[0] == 1 { // one row of a trace will do
			shape = shape[1:]
		}
		name := fmt.Sprintf("vector %v %x", shape, sha256.Sum256(data)) // so that equal vectors share a plan
		s.changes = append(slices.Clip(s.changes), change{pattern: pattern, vector: weights.FromBytes(name, weights.F32, data, shape...)})
		return nil
	})
}

// placeChanges finds the tensors that the model's changes apply to.
func (m *Model) placeChanges() ([]runner.Change, error) {
	var placed []runner.Change
	var additions []graph.Change
	for _, c := range m.changes {
		names, err := m.match(c.pattern)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			one := runner.Change{Change: graph.Change{Name: name, Vector: c.vector}}
			if c.vector == nil {
				one.Edit = c.apply
			} else {
				additions = append(additions, one.Change)
			}
			placed = append(placed, one)
		}
	}
	if additions != nil { // a vector that does not fit is refused now, not at the first run
		if _, err := m.graph.Specialise(graph.Request{Changes: additions}); err != nil {
			return nil, fmt.Errorf("Add: %w", err)
		}
	}
	return placed, nil
}

func (c change) apply(phase Phase, rows runner.Rows) error {
	record := rows.Record()
	record.Data = slices.Clone(record.Data) // the user may keep x, and tensors never change
	x := toTensor(record)
	y := c.edit(x, Site{Name: rows.Name, Layer: rows.Node.Layer, Phase: phase, Start: rows.Slots[0]})
	switch {
	case y == x:
		return nil
	case y == nil:
		return fmt.Errorf("the patch of %s returned nil: return x to leave it as it is", rows.Name)
	case !slices.Equal(y.Shape(), x.Shape()) && rows.Node.Rows == graph.Pixels:
		return fmt.Errorf("the patch of %s returned shape %v for shape %v", rows.Name, y.Shape(), x.Shape())
	case !slices.Equal(y.Shape(), x.Shape()):
		return fmt.Errorf("the patch of %s returned shape %v for shape %v, in %v at position %d: x holds only the tokens from at.Start on that are run together",
			rows.Name, y.Shape(), x.Shape(), phase, rows.Slots[0])
	}
	copy(rows.Data, fromTensor(rows.Name, y, record.ByKey).Data)
	return nil
}
