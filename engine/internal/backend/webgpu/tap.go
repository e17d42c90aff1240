package webgpu

import (
	"errors"
	"maps"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Tap is a device whose sessions can be stopped just before a step. It is for one goroutine.
type Tap struct {
	*Device
	wanted func(*schedule, *step) bool
	held   *Held
	// ballast is copied to fill a GPU's cache.
	ballast [2]*gpu.Buffer
}

// Held is a step that is about to run, with all that it reads in place. It lasts until its session is used again.
type Held struct {
	session *session
	sched   *schedule
	extent  extent
	index   int
	// before holds the caches and states that the step writes, as they were.
	before map[string][]byte
}

var errHeld = errors.New("the run was stopped at a step")

// Tap returns the device with sessions that Hold can stop.
func (d *Device) Tap() *Tap { return &Tap{Device: d} }

// NewSession allocates nothing.
func (t *Tap) NewSession() backend.Session {
	s := t.Device.NewSession().(*session)
	s.tap = t
	return s
}

// HoldKernel stops play, which runs batches in one of the tap's sessions, at the first step with that kernel which
// computes a wanted node. It returns nil if there is none.
func (t *Tap) HoldKernel(source string, wanted func(*graph.Node) bool, play func() error) (*Held, error) {
	return t.hold(func(_ *schedule, s *step) bool {
		return s.kernel.Source == source && slices.ContainsFunc(s.nodes, wanted)
	}, play)
}

func (t *Tap) hold(wanted func(*schedule, *step) bool, play func() error) (*Held, error) {
	t.wanted, t.held = wanted, nil
	defer func() { t.wanted = nil }()
	if err := play(); !errors.Is(err, errHeld) {
		return nil, err
	}
	return t.held, nil
}

// stops accepts a nil tap.
func (t *Tap) stops(sched *schedule, s *step) bool {
	return t != nil && t.wanted != nil && t.wanted(sched, s)
}

// stop ends a run once the steps before one are done.
func (r *run) stop(index int) error {
	if err := r.flush(0); err != nil {
		return err
	}
	r.session.tap.held = &Held{session: r.session, sched: r.schedule, extent: r.extent, index: index, before: map[string][]byte{}}
	return errHeld
}

func (h *Held) step() *step { return h.sched.steps[h.index] }

// blank returns the held schedule with no launches, for others to be added that use the same buffers.
func (h *Held) blank() *schedule {
	s := *h.sched
	s.launches, s.pipelines, s.weights = nil, nil, nil
	s.types, s.slots = maps.Clone(s.types), maps.Clone(s.slots)
	return &s
}

// add gives a blank schedule the launches of the held step, with the weights and caches of a step like it.
// Trial constants that are not nil replace its tuning.
func (h *Held) add(to *schedule, like *step, trial map[string]float64) ([]*launch, error) {
	s, c := *h.step(), *h.step().call
	s.call, s.launches, s.trial, c.operands = &c, nil, trial, maps.Clone(c.operands)
	for name, o := range like.operands {
		if o.node == nil || o.lasts() {
			c.operands[name] = o
		}
	}
	s.results = slices.Clone(s.results)
	for i, n := range like.results {
		if graph.Is[graph.Append](n) {
			s.results[i] = n
		}
	}
	err := to.addLaunches(h.index, &s)
	return s.launches, err
}

// lasts reports whether an operand is a cache or a state, which holds more than one batch has written.
func (o operand) lasts() bool {
	return o.state != nil || o.node != nil && graph.Is[graph.Append](o.node)
}

// used is the part of an operand's buffer that the held batch gives a meaning to.
func (h *Held) used(o operand, r gpu.Range) gpu.Range {
	if o.node == nil {
		return r
	}
	rows := h.extent.counts[o.node.Rows]
	if o.lasts() {
		rows = h.extent.keys
	}
	const widestLoad = 32
	r.Size = min(r.Size, roundUp(h.sched.types[o.node].RowBytes(rows*o.node.Width(h.extent.keys)), widestLoad))
	return r
}

func (h *Held) read(r gpu.Range) (data []byte, err error) {
	var c gpu.Commands
	c.Read(r)
	err = h.session.device.gpu.Do(&c, func(read []byte) error {
		data = slices.Clone(read[:r.Size])
		return nil
	})
	return data, err
}

// Rows is the number that the held step computes.
func (h *Held) Rows() int { return h.extent.counts[h.step().axis()] }
