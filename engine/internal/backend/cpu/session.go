package cpu

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

type session struct {
	memory
	device    *device
	snapshot  memory // empty until one is taken
	held      map[string][]float32
	buffers   []scratch
	spare     scratch // for an op's own use
	worker    worker
	allocated int64 // its share of the device's count
}

// memory is what outlives a batch, by name.
type memory struct {
	caches map[string]*cache
	states map[string]state
}

func newMemory() memory { return memory{map[string]*cache{}, map[string]state{}} }

// forget empties every cache and state, and keeps their room.
func (m memory) forget() {
	for _, c := range m.caches {
		c.Extent = ledger.Extent{}
	}
	for name, s := range m.states {
		s.Extent = ledger.Extent{}
		m.states[name] = s
	}
}

// copyTo gives another memory copies of what cannot be rewound: rings and states.
func (m memory) copyTo(other memory) {
	for name, c := range m.caches {
		if c.Window > 0 {
			ring := *c
			ring.data = slices.Clone(c.data)
			other.caches[name] = &ring
		}
	}
	for name, s := range m.states {
		s.data = slices.Clone(s.data)
		other.states[name] = s
	}
}

func (m memory) values() (count int) {
	for _, c := range m.caches {
		count += len(c.data)
	}
	for _, s := range m.states {
		count += len(s.data)
	}
	return count
}

// append writes a batch's rows x to a cache.
func (s *session) append(declared *graph.Cache, batch *backend.Batch, x []float32) error {
	c := s.caches[declared.Name]
	if c == nil || c.Window != declared.Window || !slices.Equal(c.Shape, declared.Shape) {
		c = &cache{Cache: declared}
	}
	if err := c.Append(declared, batch); err != nil {
		return err
	}
	s.caches[declared.Name] = c
	c.grow(batch.Reach())
	width := len(x) / len(batch.Rows)
	for i := range batch.Rows {
		c.exchange(batch.Slot(i), x[i*width:][:width], func(cached, plain []float32) { copy(cached, plain) })
	}
	return nil
}

func (s *session) Fork(from backend.Lane, slots int, to []backend.Lane) error {
	for _, lane := range to {
		for _, c := range s.caches {
			for head := 0; head < c.heads() && c.End > 0; head++ {
				own := c.data[head*c.slots*c.width():][:c.End*c.width()]
				copy(own[lane.First*c.width():], own[from.First*c.width():][:slots*c.width()])
			}
		}
		for _, state := range s.states {
			if state.End > 0 {
				copy(state.data[lane.Index*state.size:], state.data[from.Index*state.size:][:state.size])
			}
		}
	}
	return nil
}

// buffer returns count values of any content from the buffer with that index.
func (s *session) buffer(index, count int) []float32 {
	for len(s.buffers) <= index {
		s.buffers = append(s.buffers, nil)
	}
	return s.buffers[index].floats(count)
}

// account brings the device's count up to date with what the session holds.
func (s *session) account() {
	count := s.values() + s.snapshot.values() + len(s.spare)
	for _, values := range s.held {
		count += len(values)
	}
	for _, buffer := range s.buffers {
		count += len(buffer)
	}
	s.device.allocated.Add(4*int64(count) - s.allocated)
	s.allocated = 4 * int64(count)
}

func (s *session) ReadCache(declared *graph.Cache, from, to int) ([]float32, error) {
	c := s.caches[declared.Name]
	if c == nil {
		return nil, fmt.Errorf("nothing has been written to %s", declared.Name)
	}
	if err := c.Check(declared, from, to); err != nil {
		return nil, err
	}
	out := make([]float32, (to-from)*c.heads()*c.width())
	c.exchange(from, out, func(cached, plain []float32) { copy(plain, cached) })
	return out, nil
}

func (s *session) Snapshot() error {
	defer s.account()
	s.snapshot = newMemory()
	s.copyTo(s.snapshot)
	return nil
}

func (s *session) Restore() error {
	if s.snapshot.caches == nil {
		return errors.New("the session has no snapshot")
	}
	defer s.account()
	s.snapshot.copyTo(s.memory)
	return nil
}

func (s *session) Close() {
	*s = session{memory: newMemory(), held: map[string][]float32{}, device: s.device, allocated: s.allocated}
	s.account()
}
