package arch

import (
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Store hands a checkpoint's weights to an architecture, and keeps count of them.
// A fault ends the build, so use it within Attempt.
type Store struct {
	set          *weights.Set
	architecture string
	replace      func(Weight) *weights.Tensor

	used   []Weight
	byName map[string]*weights.Tensor // of used
	known  map[string]bool            // used, or knowingly left out
}

// NewStore returns a store of a source's weights, for the architecture of that name.
func NewStore(source Source, architecture string) *Store {
	return &Store{
		set: source.Weights, architecture: architecture, replace: source.Replace,
		byName: map[string]*weights.Tensor{}, known: map[string]bool{},
	}
}

// Get returns a weight that must have the given shape.
func (s *Store) Get(name string, kind Kind, shape ...int) *weights.Tensor {
	return s.use(name, s.stored(name, shape...), kind)
}

// Used lists the weights that have been handed out.
func (s *Store) Used() []Weight { return slices.Clone(s.used) }

// CheckUnused refuses a checkpoint with tensors that nothing reads, since the config then describes another model.
func (s *Store) CheckUnused(ignores func(name string) bool) error {
	unused := s.unused(ignores)
	if len(unused) == 0 {
		return nil
	}
	return fmt.Errorf("%s holds tensors that a %s model with this config does not use: %s; "+
		"check that config.json belongs to these weights", s.set.Source, s.architecture, some(unused))
}

func (s *Store) unused(ignores func(name string) bool) []string {
	return slices.DeleteFunc(s.set.Names(), func(name string) bool { return s.known[name] || ignores(name) })
}

// stored returns a tensor as the checkpoint has it. Axes of length one do not count, since formats differ in keeping them.
func (s *Store) stored(name string, shape ...int) *weights.Tensor {
	if !s.set.Has(name) {
		fail("%s lacks the tensor %s, which a %s model with this config needs; "+
			"check that the download is whole and that config.json belongs to it", s.set.Source, name, s.architecture)
	}
	t, err := s.set.Get(name)
	check(err)
	if !slices.Equal(squeezed(t.Shape), squeezed(shape)) {
		fail("%s: tensor %s has shape %v, but the config needs %v", s.set.Source, name, t.Shape, shape)
	}
	s.known[name] = true
	return t.Reshaped(shape...)
}

func squeezed(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(length int) bool { return length == 1 })
}

// use lets the caller of Build replace a weight, and lists it.
func (s *Store) use(fullName string, t *weights.Tensor, kind Kind) *weights.Tensor {
	if earlier := s.byName[fullName]; earlier != nil {
		return earlier
	}
	w := Weight{Name: fullName, Tensor: t, Kind: kind}
	if s.replace != nil {
		w.Tensor = s.replace(w)
		if !slices.Equal(squeezed(w.Tensor.Shape), squeezed(t.Shape)) {
			fail("weight %s has shape %v, so a tensor of shape %v cannot replace it", fullName, t.Shape, w.Tensor.Shape)
		}
		w.Tensor = w.Tensor.Reshaped(t.Shape...)
	}
	s.used, s.byName[fullName] = append(s.used, w), w.Tensor
	return w.Tensor
}
