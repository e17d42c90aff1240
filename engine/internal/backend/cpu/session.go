package cpu

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

type session struct {
	device    *device
	caches    map[string]*cache
	snapshot  map[string]*cache // nil until one is taken
	buffers   [][]float32
	worker    worker
	allocated int64 // its share of the device's count
}

// cache keeps each head's slots together, as attention reads them.
type cache struct {
	*graph.Cache
	ledger.Extent
	data  []float32 // [heads, slots, D]
	slots int
}

func (c *cache) heads() int { return c.Shape[0] }
func (c *cache) width() int { return c.Shape[1] }

// runs yields the slots [from, to) of one head, as the first slot and the rows of each stretch that is unbroken in memory.
func (c *cache) runs(head, from, to int) iter.Seq2[int, vector.Matrix] {
	return func(yield func(int, vector.Matrix) bool) {
		for slot := from; slot < to; {
			place := slot % c.slots
			count := min(to-slot, c.slots-place)
			if !yield(slot, vector.Dense(c.data[(head*c.slots+place)*c.width():][:count*c.width()], c.width())) {
				return
			}
			slot += count
		}
	}
}

// exchange calls visit with the cache's and a [slots, heads, D] tensor's views of each head's slots from first on.
func (c *cache) exchange(first int, tensor []float32, visit func(cached, plain []float32)) {
	rows := vector.Dense(tensor, c.heads()*c.width())
	for head := range c.heads() {
		for slot, run := range c.runs(head, first, first+rows.Rows) {
			for i := range run.Rows {
				visit(run.Row(i), rows.Row(slot - first + i)[head*c.width():][:c.width()])
			}
		}
	}
}

// grow makes room for so many slots. A ring has its full size before it wraps, so no slot changes place.
func (c *cache) grow(keys int) {
	const fewest = 64
	if c.slots >= c.Capacity(keys) {
		return
	}
	slots := c.Capacity(max(keys, c.slots+c.slots/2, fewest))
	data, old := make([]float32, c.heads()*slots*c.width()), c.slots*c.width()
	for head := range c.heads() {
		copy(data[head*slots*c.width():], c.data[head*old:][:old])
	}
	c.data, c.slots = data, slots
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
	if s.caches == nil {
		s.caches = map[string]*cache{}
	}
	s.caches[declared.Name] = c
	c.grow(batch.Keys())
	c.exchange(batch.Start, x, func(cached, plain []float32) { copy(cached, plain) })
	return nil
}

// buffer returns count values of any content from the buffer with that index.
func (s *session) buffer(index, count int) []float32 {
	for len(s.buffers) <= index {
		s.buffers = append(s.buffers, nil)
	}
	if len(s.buffers[index]) < count {
		s.buffers[index] = make([]float32, aligned(count))
	}
	return s.buffers[index][:count]
}

// account brings the device's count up to date with what the session holds.
func (s *session) account() {
	count := len(s.worker.buffer)
	for _, buffer := range s.buffers {
		count += len(buffer)
	}
	for _, caches := range []map[string]*cache{s.caches, s.snapshot} {
		for _, c := range caches {
			count += len(c.data)
		}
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
	s.snapshot = copyRings(s.caches)
	return nil
}

func (s *session) Restore() error {
	if s.snapshot == nil {
		return errors.New("the session has no snapshot")
	}
	defer s.account()
	maps.Copy(s.caches, copyRings(s.snapshot))
	return nil
}

func copyRings(caches map[string]*cache) map[string]*cache {
	rings := map[string]*cache{}
	for name, c := range caches {
		if c.Window > 0 {
			ring := *c
			ring.data = slices.Clone(c.data)
			rings[name] = &ring
		}
	}
	return rings
}

func (s *session) Close() {
	*s = session{device: s.device, allocated: s.allocated}
	s.account()
}
