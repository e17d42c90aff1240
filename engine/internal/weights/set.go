package weights

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Set is the named tensors of a model. Once filled, it is safe for concurrent use.
type Set struct {
	// Source names the file or folder, for messages.
	Source string
	// Metadata holds the strings in the headers of safetensors files.
	Metadata map[string]string
	// ExpandedBytes is what the tensors of Expanded types take once they are decoded.
	ExpandedBytes int

	entries map[string]entry
	files   []*File
	whole   bool // a training checkpoint gives all its tensors, and not only the model's
}

// entry is a tensor, or the reason why one that is stored cannot be used.
type entry struct {
	tensor *Tensor
	array  *array // nil unless the tensor is from safetensors or PyTorch
	err    error
}

// NewSet returns a set of tensors, each under its Name.
func NewSet(source string, tensors ...*Tensor) *Set {
	s := &Set{Source: source, Metadata: map[string]string{}, entries: map[string]entry{}}
	for _, t := range tensors {
		s.Put(t)
	}
	return s
}

// Put adds t under its Name, in place of any tensor of that name.
func (s *Set) Put(t *Tensor) { s.entries[t.Name] = entry{tensor: t} }

// refuse lists a name for which Get returns err.
func (s *Set) refuse(name string, err error) { s.entries[name] = entry{err: err} }

// Names returns every tensor's name, sorted, with those that Get refuses for their type.
func (s *Set) Names() []string { return slices.Sorted(maps.Keys(s.entries)) }

// Has reports whether Names lists name.
func (s *Set) Has(name string) bool {
	_, ok := s.entries[name]
	return ok
}

// Get returns a tensor. It fails for a missing name, and for a type that no weight has, such as I64.
func (s *Set) Get(name string) (*Tensor, error) {
	e, ok := s.entries[name]
	if !ok {
		return nil, fmt.Errorf("%s has no tensor %s", s.Source, name)
	}
	if e.err != nil {
		return nil, e.err
	}
	return e.tensor, nil
}

// Close unmaps the set's files. No slice from a tensor's Bytes may be used afterwards.
func (s *Set) Close() error {
	var err error
	for _, file := range s.files {
		err = errors.Join(err, file.close())
	}
	return err
}
