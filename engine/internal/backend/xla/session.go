package xla

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gomlx/gopjrt/pjrt"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

type session struct {
	device   *device
	stores   map[string]*store
	held     map[string]*pjrt.Buffer
	snapshot map[string]saved // nil until one is taken
	depth    int              // the slots that caches have room for, unless they are rings and have fewer
}

// layout is all of a cache or a recurrent state but its values.
type layout struct {
	ledger.Extent
	shape   []int // a cache's is [capacity, heads, D], and a state's starts with its lanes
	rewinds bool  // by starting earlier, so that a snapshot leaves it out
}

type store struct {
	layout
	buffer *pjrt.Buffer
}

// saved is a store on the host.
type saved struct {
	layout
	data []float32
}

func size(shape []int) int { return graph.Shape(shape).Width(0) }

func cacheShape(cache *graph.Cache, depth int) []int {
	return slices.Concat([]int{cache.Capacity(depth)}, cache.Shape)
}

func stateShape(state *graph.State, lanes int) []int { return slices.Concat([]int{lanes}, state.Shape) }

// fit returns the store of that name, with that shape. One that has fewer rows grows, which is rare
// enough to do by way of the host. A ring has its full size before it wraps, so no slot changes place.
func (s *session) fit(name string, shape []int, rewinds bool) (*store, error) {
	old := s.stores[name]
	if old != nil && slices.Equal(old.shape, shape) {
		return old, nil
	}
	grown := saved{layout{shape: shape, rewinds: rewinds}, make([]float32, size(shape))}
	if old != nil && slices.Equal(old.shape[1:], shape[1:]) && old.shape[0] < shape[0] {
		data, err := download(old.buffer, size(old.shape))
		if err != nil {
			return nil, err
		}
		copy(grown.data, data)
		grown.Extent = old.Extent
	}
	err := s.put(name, grown)
	return s.stores[name], err
}

func (s *session) put(name string, value saved) error {
	buffer, err := pjrt.ArrayToBuffer(s.device.client, value.data, value.shape...)
	if err != nil {
		return fmt.Errorf("making room for %s: %w", name, err)
	}
	s.drop(name)
	s.stores[name] = &store{value.layout, buffer}
	s.device.allocated.Add(4 * int64(len(value.data)))
	return nil
}

func (s *session) drop(name string) {
	if old := s.stores[name]; old != nil {
		destroy(old.buffer)
		s.device.allocated.Add(-4 * int64(size(old.shape)))
		delete(s.stores, name)
	}
}

// holdZeros gives a value to whatever a program takes for held, if it has none.
func (s *session) holdZeros(program *graph.Program) error {
	for _, n := range program.Nodes {
		if op, ok := n.Op.(graph.Held); ok && s.held[op.Name] == nil {
			buffer, err := pjrt.ArrayToBuffer(s.device.client, make([]float32, n.Width(0)), n.Shape...)
			if err != nil {
				return fmt.Errorf("making room for %s: %w", op.Name, err)
			}
			s.hold(op.Name, buffer)
		}
	}
	return nil
}

func (s *session) hold(name string, buffer *pjrt.Buffer) {
	if old := s.held[name]; old != nil {
		destroy(old)
	}
	if s.held == nil {
		s.held = map[string]*pjrt.Buffer{}
	}
	s.held[name] = buffer
}

// forget drops every store, since attention costs as much as a cache's capacity, however little of it is used.
func (s *session) forget() {
	for name := range s.stores {
		s.drop(name)
	}
	s.depth = 0
}

func (s *session) ReadCache(cache *graph.Cache, from, to int) ([]float32, error) {
	held := s.stores[cache.Name]
	if held == nil {
		return nil, fmt.Errorf("nothing has been written to %s", cache.Name)
	}
	if err := held.Check(cache, from, to); err != nil {
		return nil, err
	}
	data, err := download(held.buffer, size(held.shape))
	if err != nil {
		return nil, err
	}
	width := size(held.shape[1:])
	rows := make([]float32, 0, (to-from)*width)
	for slot := from; slot < to; slot++ {
		rows = append(rows, data[slot%held.shape[0]*width:][:width]...)
	}
	return rows, nil
}

// Fork goes by way of the host.
func (s *session) Fork(from backend.Lane, slots int, to []backend.Lane) error {
	for name, held := range s.stores {
		data, err := download(held.buffer, size(held.shape))
		if err != nil {
			return err
		}
		width := size(held.shape[1:])
		for _, lane := range to {
			if held.rewinds {
				copy(data[lane.First*width:], data[from.First*width:][:slots*width])
			} else {
				copy(data[lane.Index*width:], data[from.Index*width:][:width])
			}
		}
		if err := s.put(name, saved{held.layout, data}); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) Snapshot() error {
	snapshot := map[string]saved{}
	for name, held := range s.stores {
		if held.rewinds {
			continue
		}
		data, err := download(held.buffer, size(held.shape))
		if err != nil {
			return err
		}
		snapshot[name] = saved{held.layout, data}
	}
	s.snapshot = snapshot
	return nil
}

func (s *session) Restore() error {
	if s.snapshot == nil {
		return errors.New("the session has no snapshot")
	}
	for name, value := range s.snapshot {
		if err := s.put(name, value); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) Close() {
	s.forget()
	for _, buffer := range s.held {
		destroy(buffer)
	}
	s.snapshot, s.held = nil, nil
}
