// Package ledger keeps the books that do not depend on a device: who uses a weight, which slots of a cache
// are still good, and whether a batch fits its program.
package ledger

import "sync"

// Shared holds one value for each key for as long as it has users. Its zero value is ready for use.
type Shared[K comparable, V any] struct {
	mutex   sync.Mutex
	entries map[K]*entry[V]
}

type entry[V any] struct {
	value V
	users int
}

// Acquire counts one more user of a key's value, which the first user creates.
func (s *Shared[K, V]) Acquire(key K, create func() (V, error)) (V, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	e := s.entries[key]
	if e == nil {
		value, err := create()
		if err != nil {
			return value, err
		}
		if s.entries == nil {
			s.entries = map[K]*entry[V]{}
		}
		e = &entry[V]{value: value}
		s.entries[key] = e
	}
	e.users++
	return e.value, nil
}

// Release counts one user less, and frees the value after the last.
func (s *Shared[K, V]) Release(key K, free func(V)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	e := s.entries[key]
	if e.users--; e.users == 0 {
		delete(s.entries, key)
		free(e.value)
	}
}
