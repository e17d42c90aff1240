package webgpu

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// memory is what a session carries from batch to batch under one name: a cache or a recurrent state.
type memory struct {
	ledger.Extent
	buffer *gpu.Buffer
	format weights.Type
	width  int // values in a slot, or in one lane's state
	kind   memoryKind
}

type memoryKind int

const (
	appended memoryKind = iota
	ring
	recurrent
)

// leastSlots spares a new cache its first few doublings.
const leastSlots = 256

func freeAll(memories map[string]*memory) {
	for _, m := range memories {
		m.buffer.Free()
	}
	clear(memories)
}

func (s *session) memory(name string) *memory {
	if s.memories[name] == nil {
		s.memories[name] = &memory{}
	}
	return s.memories[name]
}

// forget empties every cache and state, and keeps their room.
func (s *session) forget() {
	for _, m := range s.memories {
		m.Extent = ledger.Extent{}
	}
}

// record notes that a batch is about to be written, unless what it continues is not there.
func (s *session) record(program *graph.Program, batch *backend.Batch) error {
	for _, cache := range program.Caches() {
		m := s.memory(cache.Name)
		if width := cache.Shape.Width(0); width != m.width {
			m.width, m.Extent = width, ledger.Extent{}
		}
		if err := m.Append(cache, batch); err != nil {
			return err
		}
	}
	for _, state := range program.States() {
		if err := s.memory(state.Name).Continue(state, batch); err != nil {
			return err
		}
	}
	return nil
}

// removal is the copies that take caches to larger buffers, and the buffers that they leave.
type removal struct {
	copies  gpu.Commands
	retired []*gpu.Buffer
	bytes   int
}

// mostRetired bounds the memory that is held twice while caches grow.
const mostRetired = 32 << 20

// finish runs the copies, and frees what they read.
func (r *removal) finish(s *session) error {
	if r.retired == nil {
		return nil
	}
	var err error
	if r.bytes < mostRetired {
		_, err = s.device.gpu.Submit(&r.copies, nil)
	} else { // the device lets go of a buffer only when its copy is done
		r.copies.Read(gpu.Range{Buffer: r.retired[0], Size: 4})
		err = s.device.gpu.Do(&r.copies, func([]byte) error { return nil })
	}
	for _, buffer := range r.retired {
		buffer.Free()
	}
	if *r = (removal{}); err != nil {
		freeAll(s.memories)
	}
	return err
}

// demand is what a batch needs of the memories.
type demand struct {
	start  int // the slots before it are kept
	keys   int
	states int
	final  bool // no more will be needed
}

// reserveMemories gives each cache the schedule's type, and each memory room.
func (s *session) reserveMemories(ctx context.Context, sched *schedule, d demand) error {
	var moving removal
	for _, step := range sched.steps {
		for _, n := range step.results {
			err := s.reserveMemory(ctx, sched, n, d, &moving)
			if err != nil || moving.bytes >= mostRetired {
				if err = errors.Join(err, moving.finish(s)); err != nil {
					return err
				}
			}
		}
	}
	return moving.finish(s)
}

func (s *session) reserveMemory(ctx context.Context, sched *schedule, n *graph.Node, d demand, moving *removal) error {
	keys := d.keys
	var m *memory
	var need, want int
	format := weights.F32
	if op, ok := n.Op.(graph.Append); ok {
		m, format = s.memories[op.Cache.Name], sched.types[n]
		m.kind = appended
		if op.Cache.Window > 0 {
			m.kind = ring
		}
		need = op.Cache.Capacity(keys) * format.RowBytes(m.width)
		want = op.Cache.Capacity(max(leastSlots, keys+keys/8)) * format.RowBytes(m.width)
		if d.final || capacityFor(need) < capacityFor(want) && keys >= leastSlots && capacityFor(need) <= 32<<20 {
			want = need // doubling is headroom enough
		}
	} else if state := n.State(); state != nil {
		m, need = s.memories[state.Name], 4*d.states*state.Size()
		m.kind, m.width, want = recurrent, state.Size(), need
	}
	if m == nil || m.buffer != nil && m.buffer.Size >= need && m.format == format {
		return nil
	}
	if need > s.device.gpu.BindingLimit {
		return fmt.Errorf("at %d tokens a cache of layer %d passes the %d MB that %s can bind", keys, n.Layer, s.device.gpu.BindingLimit>>20, s.device.gpu.Name)
	}
	buffer, err := s.device.gpu.NewBuffer(min(capacityFor(want), s.device.gpu.BindingLimit))
	if err != nil {
		return err
	}
	switch {
	case d.start == 0 || m.buffer == nil:
	case m.format == format:
		moving.copies.Copy(m.buffer.Whole(), buffer, 0)
	default:
		err = s.convert(ctx, m, buffer, format)
	}
	if err != nil {
		buffer.Free()
		return err
	}
	if m.buffer != nil {
		moving.retired, moving.bytes = append(moving.retired, m.buffer), moving.bytes+m.buffer.Size
	}
	m.buffer, m.format = buffer, format
	s.generation++
	return nil
}

// convert copies a cache to a buffer of another type by way of the host. It happens once after an overflow.
func (s *session) convert(ctx context.Context, m *memory, to *gpu.Buffer, format weights.Type) error {
	values, err := s.read(m.buffer, m.format, min(m.buffer.Size/m.format.BlockBytes(), to.Size/format.BlockBytes()))
	if err != nil {
		return err
	}
	data := weights.Encode(format, values)
	return to.Upload(ctx, []gpu.Piece{{Size: len(data), Fill: func(dst []byte) { copy(dst, data) }}})
}

func (s *session) read(buffer *gpu.Buffer, format weights.Type, count int) ([]float32, error) {
	var c gpu.Commands
	c.Read(gpu.Range{Buffer: buffer, Size: format.RowBytes(count)})
	values := make([]float32, count)
	return values, s.device.gpu.Do(&c, func(data []byte) error {
		weights.Decode(format, data, values)
		return nil
	})
}

// ReadCache returns the slots [from, to) of a cache.
func (s *session) ReadCache(cache *graph.Cache, from, to int) ([]float32, error) {
	m := s.memory(cache.Name)
	if err := m.Check(cache, from, to); err != nil || from == to {
		return nil, err
	}
	held, err := s.read(m.buffer, m.format, cache.Capacity(to)*m.width)
	if err != nil {
		return nil, err
	}
	values := make([]float32, 0, (to-from)*m.width)
	for slot := from; slot < to; slot++ {
		at := slot
		if cache.Window > 0 {
			at %= cache.Window + graph.MaxRows
		}
		values = append(values, held[at*m.width:][:m.width]...)
	}
	return values, nil
}

// Fork goes by way of a spare buffer, since WebGPU copies nothing within one.
func (s *session) Fork(from backend.Lane, slots int, to []backend.Lane) error {
	part := func(m *memory, lane backend.Lane) gpu.Range {
		if m.kind == recurrent {
			return gpu.Range{Buffer: m.buffer, Offset: 4 * m.width * lane.Index, Size: 4 * m.width}
		}
		size := m.format.RowBytes(m.width)
		return gpu.Range{Buffer: m.buffer, Offset: size * lane.First, Size: roundUp(size*slots, 4)}
	}
	held := slices.DeleteFunc(slices.Collect(maps.Values(s.memories)), func(m *memory) bool { return m.End == 0 })
	for _, m := range held {
		if _, err := s.reserve(slot{kernel: "fork"}, part(m, from).Size); err != nil {
			return err
		}
	}
	var c gpu.Commands
	for _, m := range held {
		source, spare := part(m, from), s.control("fork")
		c.Copy(source, spare, 0)
		for _, lane := range to {
			c.Copy(gpu.Range{Buffer: spare, Size: source.Size}, m.buffer, part(m, lane).Offset)
		}
	}
	_, err := s.device.gpu.Submit(&c, nil)
	return err
}

// Snapshot saves the rings and recurrent states.
func (s *session) Snapshot() error { return s.copyMemories(s.saved, s.memories, ring) }

// Restore puts them back.
func (s *session) Restore() error { return s.copyMemories(s.memories, s.saved, ring) }

// copyMemories copies those of that kind or a later one, into buffers of the same size where there are such.
func (s *session) copyMemories(to, from map[string]*memory, least memoryKind) error {
	var c gpu.Commands
	for name, m := range to {
		if source := from[name]; m.kind >= least && (source == nil || source.buffer == nil) {
			m.Extent = ledger.Extent{}
		}
	}
	for name, m := range from {
		if m.kind < least || m.buffer == nil {
			continue
		}
		twin := *m
		if old := to[name]; old != nil && old.buffer != nil && old.buffer.Size == m.buffer.Size {
			twin.buffer = old.buffer
		} else {
			var err error
			if twin.buffer, err = s.device.gpu.NewBuffer(m.buffer.Size); err != nil {
				freeAll(to) // half a copy must not pass for a whole one
				s.generation++
				return err
			}
			if old != nil {
				old.buffer.Free()
			}
			s.generation++
		}
		to[name] = &twin
		c.Copy(m.buffer.Whole(), twin.buffer, 0)
	}
	_, err := s.device.gpu.Submit(&c, nil)
	return err
}
