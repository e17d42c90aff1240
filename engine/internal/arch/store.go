package arch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/suggest"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Store hands a checkpoint's weights to an architecture, and keeps count of them.
// A fault ends the build, so use it within Attempt.
type Store struct {
	set          *weights.Set
	architecture string
	usersFamily  bool
	replace      func(Weight) *weights.Tensor

	used   []Weight
	byName map[string]int  // indices in used, by names and aliases
	known  map[string]bool // used, or knowingly left out
}

// NewStore returns a store of a source's weights, for the architecture of that name.
func NewStore(source Source, architecture string) *Store {
	return &Store{
		set: source.Weights, architecture: architecture, usersFamily: source.Family != nil, replace: source.Replace,
		byName: map[string]int{}, known: map[string]bool{},
	}
}

// Get returns a weight that must have the given shape.
func (s *Store) Get(name string, kind Kind, shape ...int) *weights.Tensor {
	return s.use(Weight{Name: name, Tensor: s.stored(name, shape...), Kind: kind}, nil).Tensor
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
		Fail("%s lacks the tensor %s, which a %s model with this config needs; %s",
			s.set.Source, name, s.architecture, s.advice(name))
	}
	t, err := s.set.Get(name)
	check(err)
	if !slices.Equal(squeezed(t.Shape), squeezed(shape)) {
		Fail("%s: tensor %s has shape %v, but the %s needs %v", s.set.Source, name, t.Shape, s.asker(), shape)
	}
	s.known[name] = true
	return t.Reshaped(shape...)
}

func (s *Store) asker() string {
	if s.usersFamily {
		return "family"
	}
	return "config"
}

// advice is for a tensor that is missing.
func (s *Store) advice(name string) string {
	switch {
	case !s.usersFamily:
		return "check that the download is whole and that config.json belongs to it"
	case strings.HasSuffix(name, "lm_head.weight"):
		return `if the head is the embedding table, give Config("tie_word_embeddings", true)`
	}
	return "a family names it without the prefix and the layer, and the nearest are " + some(suggest.Near(name, s.set.Names()))
}

func squeezed(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(length int) bool { return length == 1 })
}

// use lists a weight, once an adapter's whole tensor, if there is one, and then the caller of Build have replaced it.
func (s *Store) use(w Weight, whole *weights.Tensor) Weight {
	if i, ok := s.byName[w.Name]; ok {
		return s.used[i]
	}
	if stored, err := s.set.Get(w.Name); err == nil && w.Kind == Matrix && stored != w.Tensor {
		w.Transposed = stored.Transposed() == w.Tensor // equal derivations are one tensor
	}
	if whole != nil {
		w.base, w.Tensor = s.offer(w), whole
	}
	shape, replaced := w.Tensor.Shape, s.offer(w)
	if !slices.Equal(squeezed(replaced.Shape), squeezed(shape)) {
		Fail("weight %s has shape %v, so a tensor of shape %v cannot replace it", w.Name, shape, replaced.Shape)
	}
	w.Tensor = replaced.Reshaped(shape...)
	if w.base == replaced { // the caller's own tensor beats both
		w.base = nil
	}
	for _, name := range append([]string{w.Name}, w.Aliases...) {
		s.byName[name] = len(s.used)
	}
	s.used = append(s.used, w)
	return w
}

func (s *Store) offer(w Weight) *weights.Tensor {
	if s.replace == nil {
		return w.Tensor
	}
	return s.replace(w)
}

// noteDeltas records what adapters add to a weight that is in use.
func (s *Store) noteDeltas(name string, deltas []delta) {
	i, ok := s.byName[name]
	if !ok {
		panic("arch: " + name + " is adapted before it is loaded")
	}
	s.used[i].deltas = deltas
}

// Stated is a config.json as its family reads it, with the preset's spellings, constants and defaults.
type Stated struct {
	// Find returns a key as the family spells it, and its value, which is nil if it is null or absent.
	Find func(key string) (string, any)
	// Classes are transformers' for the family, the usual one first.
	Classes []string
	// Constants and Defaults are the preset's, with those that it inherits.
	Constants, Defaults map[string]any
}

// ReadStated reads a config.json for those who write one, or its like in another format.
func ReadStated(source Source) (stated Stated, err error) {
	err = Attempt(func() {
		s, p := readSettings(source)
		stated = Stated{Find: s.find, Classes: p.Detection.Architectures, Constants: p.Constants, Defaults: p.Defaults}
	})
	return stated, err
}
