package webgpu

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"unsafe"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

type session struct {
	device *Device
	tap    *Tap // nil unless a run may be stopped at a step

	memories   map[string]*memory // caches and recurrent states, by name
	saved      map[string]*memory // the snapshot
	undo       map[string]*memory // recurrent states as they were before a batch that may overflow
	wideCaches bool               // a cache overflowed f16 since slot 0

	scratch    map[slot]*gpu.Buffer // with the controls, each under its binding's name
	readbacks  []*gpu.Buffer        // idle ones
	bound      map[*schedule]*binding
	generation int             // counts the changes of buffers, after which bind groups must be looked at again
	counts     [graph.Axes]int // of the last batch in which a kernel could ask for the lengths of its arrays
}

// binding is a schedule's bind groups in one session.
type binding struct {
	generation int
	groups     []*gpu.Group // by launch, or by piece of a painting
	painting   *painting
}

// The layouts of library/batch.wgsl and library/status.wgsl.
const (
	rowWords     = 8
	statusTokens = 62
	statusBytes  = 4 * (2 + statusTokens)
	marksPerStep = 4
)

// NewSession allocates nothing.
func (d *Device) NewSession() backend.Session {
	return &session{
		device: d, memories: map[string]*memory{}, saved: map[string]*memory{}, undo: map[string]*memory{},
		scratch: map[slot]*gpu.Buffer{}, bound: map[*schedule]*binding{},
	}
}

// Close frees all that the session holds.
func (s *session) Close() {
	for schedule := range s.bound {
		s.unbind(schedule)
	}
	for _, memories := range []map[string]*memory{s.memories, s.saved, s.undo} {
		freeAll(memories)
	}
	for _, buffer := range s.scratch {
		buffer.Free()
	}
	for _, buffer := range s.readbacks {
		buffer.Free()
	}
	clear(s.scratch)
	s.readbacks = nil
}

// capacityFor is the size of buffer to hold that many bytes. The WebGPU library rounds small ones up to a power of two anyway.
func capacityFor(bytes int) int {
	const exact = 32 << 20
	if bytes > exact {
		return roundUp(bytes, 1<<20)
	}
	return 1 << bits.Len(uint(max(bytes, gpu.Alignment)-1))
}

// reserve makes a scratch buffer large enough, and reports whether it is new.
func (s *session) reserve(key slot, bytes int) (bool, error) {
	if old := s.scratch[key]; old != nil && old.Size >= bytes {
		return false, nil
	}
	s.scratch[key].Free()
	delete(s.scratch, key)
	s.generation++
	buffer, err := s.device.gpu.NewBuffer(max(roundUp(bytes, 16), min(capacityFor(bytes), s.device.gpu.BindingLimit)))
	if err == nil {
		s.scratch[key] = buffer
	}
	return true, err
}

func (s *session) control(name string) *gpu.Buffer { return s.scratch[slot{kernel: name}] }

// write fills a control buffer ahead of the next submission.
func (s *session) write(name string, words []uint32) error {
	if _, err := s.reserve(slot{kernel: name}, 4*len(words)); err != nil {
		return err
	}
	return s.control(name).Write(0, asBytes(words))
}

func asBytes[T float32 | uint32](words []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 4*len(words))
}

// extent is the run-time sizes of a batch.
type extent struct {
	counts     [graph.Axes]int
	keys, span int
	states     int // of each name
}

func (e extent) values(rows graph.Axis) shader.Values {
	return shader.Values{"T": shader.Of(e.counts[rows]), "KEYS": shader.Of(e.keys), "SPAN": shader.Of(e.span)}
}

// begin writes what kernels know of a batch, and clears the status.
func (s *session) begin(sched *schedule, batch *backend.Batch, e extent) error {
	if sched.hasSequences {
		if err := s.write("ends", rowTable(batch, batch.Ends)); err != nil {
			return err
		}
	}
	if sched.hasLanes {
		var lanes []int
		for _, row := range batch.Rows {
			lanes = append(lanes, row.Lane)
		}
		if err := s.write("lanes", rowTable(batch, lanes)); err != nil {
			return err
		}
	}
	return errors.Join(s.writeBatch(e), s.write("rows", rowTable(batch, batch.Picks)), s.clearStatus())
}

// writeBatch writes the Batch of library/batch.wgsl, once for each kind of rows.
func (s *session) writeBatch(e extent) error {
	const stride = gpu.Alignment / 4
	uniforms := make([]uint32, graph.Axes*stride)
	for axis, count := range e.counts {
		copy(uniforms[axis*stride:], []uint32{uint32(count), uint32(e.keys), 2})
	}
	return s.write("batch", uniforms)
}

// rowTable is the array of Row in library/batch.wgsl.
func rowTable(batch *backend.Batch, picks []int) []uint32 {
	rows := make([]uint32, rowWords*max(len(batch.Rows), len(picks)))
	for i, row := range batch.Rows {
		for j, word := range []int{row.Position[0], row.Position[1], row.Position[2], row.Token, batch.Slot(i), row.First, row.End} {
			rows[rowWords*i+j] = uint32(word)
		}
	}
	for i, pick := range picks {
		rows[rowWords*i+rowWords-1] = uint32(pick)
	}
	return rows
}

func (s *session) clearStatus() error { return s.write("status", make([]uint32, statusBytes/4)) }

// reserveTensors sizes the scratch buffers of a schedule's nodes, and its table of step marks.
func (s *session) reserveTensors(sched *schedule, e extent) error {
	used, grown := map[slot]bool{}, 0
	for _, key := range sched.slots {
		if used[key] {
			continue
		}
		used[key] = true
		bytes := key.rowBytes * e.counts[key.rows]
		if key.perKey {
			bytes *= e.keys
		}
		fresh, err := s.reserve(key, bytes)
		if err != nil {
			return err
		}
		if fresh {
			grown += bytes
		}
	}
	if grown > 0 {
		s.trim(used, grown)
	}
	return s.reserveMarks(sched)
}

// trim gives back the large buffers that only other plans use, once a plan has had to allocate a fair share as much.
// Two plans that take turns would otherwise free each other's for ever.
func (s *session) trim(used map[slot]bool, grown int) {
	const large, fairShare = 8 << 20, 16
	var idle []slot
	bytes := 0
	for key, buffer := range s.scratch {
		if key.kernel == "" && !used[key] && buffer.Size > large {
			idle, bytes = append(idle, key), bytes+buffer.Size
		}
	}
	if grown < bytes/fairShare {
		return
	}
	for _, key := range idle {
		s.scratch[key].Free()
		delete(s.scratch, key)
	}
}

func (s *session) reserveMarks(sched *schedule) error {
	fresh, err := s.reserve(slot{kernel: "step_mark"}, (len(sched.steps)+1)*gpu.Alignment)
	if err != nil || !fresh {
		return err
	}
	marks := make([]uint32, s.control("step_mark").Size/4)
	for i := 0; i < len(marks); i += gpu.Alignment / 4 {
		marks[i] = math.MaxUint32 - uint32(i/(gpu.Alignment/4)*marksPerStep)
	}
	return s.write("step_mark", marks)
}

// marked turns a report in the status back into a step and one of its results.
func (sched *schedule) marked(mark uint32) (*step, *graph.Node) {
	index := int(math.MaxUint32 - mark)
	step := sched.sampler
	if index/marksPerStep < len(sched.steps) {
		step = sched.steps[index/marksPerStep]
	}
	if step.results == nil {
		return step, step.nodes[0]
	}
	return step, step.results[index%marksPerStep]
}

// grids holds the workgroup counts of each pipeline's passes, for each kind of rows.
type grids map[gridKey][][3]uint32

type gridKey struct {
	pipeline *pipeline
	rows     graph.Axis
}

func (g grids) of(l *launch) [][3]uint32 { return g[gridKey{l.pipeline, l.rows}] }

// measure works out a batch's grids, and sizes the scratch memory that kernels ask for.
func (s *session) measure(sched *schedule, e extent) (grids, error) {
	g := grids{}
	var values [graph.Axes]shader.Values
	for _, l := range sched.launches {
		key := gridKey{l.pipeline, l.rows}
		if g[key] != nil {
			continue
		}
		if values[l.rows] == nil {
			values[l.rows] = e.values(l.rows)
		}
		var err error
		if g[key], err = l.pipeline.Grids(values[l.rows]); err != nil {
			return nil, err
		}
		if err = s.tellSizes(sched, l, e, values[l.rows]); err != nil {
			return nil, err
		}
		sizes, err := l.pipeline.scratchBytes(values[l.rows])
		for key, bytes := range sizes {
			if err == nil {
				_, err = s.reserve(key, bytes)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return g, nil
}

// scratchBytes is the memory that a kernel's header asks for.
func (p *pipeline) scratchBytes(values shader.Values) (map[slot]int, error) {
	sizes := map[slot]int{}
	for _, b := range p.Bindings {
		if p.Kernel.HasScratch(b.Name) {
			words, err := p.Scratch(b.Name, values)
			if err != nil {
				return nil, err
			}
			sizes[slot{kernel: "scratch " + b.Name}] = 4 * words
		}
	}
	return sizes, nil
}

// binding returns what the session has for a schedule. A new one is the time to drop those of closed plans.
func (s *session) binding(sched *schedule) *binding {
	if s.bound[sched] == nil {
		for other := range s.bound {
			if other.plan.closed() {
				s.unbind(other)
			}
		}
		s.bound[sched] = &binding{generation: -1}
	}
	return s.bound[sched]
}

// bind returns a schedule's bind groups, of which it builds only those whose buffers have changed.
// The sampler's is left out until its buffers exist.
func (s *session) bind(sched *schedule) ([]*gpu.Group, error) {
	b := s.binding(sched)
	if b.groups == nil {
		b.groups = make([]*gpu.Group, len(sched.launches))
	}
	for i := 0; i < len(sched.launches) && b.generation != s.generation; i++ {
		l := sched.launches[i]
		if l.step == len(sched.steps) && s.control("seen") == nil {
			continue
		}
		var err error
		if b.groups[i], err = s.bindLaunch(l, b.groups[i], func(name string) gpu.Range { return s.fitted(sched, l, name) }); err != nil {
			return nil, err
		}
	}
	b.generation = s.generation
	return b.groups, nil
}

// bindLaunch returns a launch's bind group, in place of old, which may be nil.
func (s *session) bindLaunch(l *launch, old *gpu.Group, find func(name string) gpu.Range) (*gpu.Group, error) {
	ranges := make([]gpu.Range, len(l.pipeline.Bindings))
	for i, binding := range l.pipeline.Bindings {
		if ranges[i] = find(binding.Name); ranges[i].Buffer == nil {
			return old, fmt.Errorf("kernel %s binds %s, which this step does not have", l.pipeline.Kernel.Name, binding.Name)
		}
	}
	group, err := s.device.gpu.Bind(l.pipeline.program, ranges, old)
	if err != nil {
		return nil, l.pipeline.Blame(err)
	}
	return group, nil
}

func (s *session) unbind(sched *schedule) {
	for _, group := range s.bound[sched].groups {
		group.Free()
	}
	delete(s.bound, sched)
}

func (s *session) resolve(sched *schedule, l *launch, name string) gpu.Range {
	switch o := l.operands[name]; {
	case o.weight != nil:
		return sched.ranges[o.part()]
	case o.state != nil:
		return s.memories[o.state.Name].buffer.Whole()
	case o.node != nil:
		if op, ok := o.node.Op.(graph.Append); ok {
			return s.memories[op.Cache.Name].buffer.Whole()
		}
		return s.scratch[sched.slots[o.node]].Whole()
	case l.pipeline.Kernel.HasScratch(name):
		return s.control("scratch " + name).Whole()
	case name == "batch":
		return gpu.Range{Buffer: s.control(name), Offset: int(l.rows) * gpu.Alignment, Size: 16}
	case name == "rows" && l.rows == graph.Sequences:
		return s.control("ends").Whole()
	case name == "rows" && l.lanes:
		return s.control("lanes").Whole()
	case name == "step_mark":
		return gpu.Range{Buffer: s.control(name), Offset: l.step * gpu.Alignment, Size: 16}
	case s.control(name) != nil:
		return s.control(name).Whole()
	}
	return gpu.Range{}
}
