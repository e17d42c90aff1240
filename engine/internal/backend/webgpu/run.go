package webgpu

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/threads"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// run is one batch on its way through a schedule, and through a wider one if it overflows.
type run struct {
	queue
	batch  *backend.Batch
	extent extent

	painting *painting // if the program is pictorial
	painted  float64   // of its work

	submitted int
	commands  gpu.Commands
	work      float64                   // in commands
	arrivals  []func(data []byte) error // what to do with the reads in commands

	// What the host has seen and answered, so that a second try calls back for nothing twice.
	observed map[*graph.Node]bool
	answers  map[*graph.Node][]float32
	shelves  map[*graph.Node]*shelved
}

// mostRead is how much a submission reads before it is sent, so that the host unpacks while the device works on.
const mostRead = 4 << 20

func (p *plan) sessionOf(s backend.Session) (*session, error) {
	own, ok := s.(*session)
	if !ok || own.device != p.device {
		return nil, errors.New("the session belongs to another device")
	}
	return own, nil
}

func extentOf(batch *backend.Batch) extent {
	e := extent{keys: batch.Keys(), states: batch.States()}
	for axis := range graph.Axes {
		e.counts[axis] = batch.Length(axis)
	}
	for _, row := range batch.Rows {
		e.span = max(e.span, row.End-row.First)
	}
	return e
}

// Run computes one batch.
func (p *plan) Run(ctx context.Context, session backend.Session, batch *backend.Batch) error {
	s, err := p.sessionOf(session)
	if err != nil {
		return err
	}
	if err := errors.Join(ctx.Err(), ledger.Check(p.program, batch)); err != nil {
		return err
	}
	if batch.Start == 0 {
		s.forget()
	}
	if err := s.record(p.program, batch); err != nil {
		return err
	}
	r := &run{
		queue: queue{session: s}, batch: batch, extent: extentOf(batch),
		observed: map[*graph.Node]bool{}, answers: map[*graph.Node][]float32{}, shelves: map[*graph.Node]*shelved{},
	}
	size := p.sizeOf(len(batch.Rows), len(batch.Picks))
	s.wideCaches = s.wideCaches && batch.Start > 0
	for {
		size.wideCaches = s.wideCaches
		if r.schedule, err = p.schedule(ctx, size); err != nil {
			return err
		}
		var fault *overflow
		if err := r.attempt(ctx); !errors.As(err, &fault) {
			return err
		}
		s.wideCaches, size.wideActivations = s.wideCaches || fault.inCache(), true
		if batch.Warn != nil {
			batch.Warn(fault.Error())
		}
		if err := s.undoStates(r.schedule); err != nil {
			return err
		}
	}
}

// prepare readies all that the schedule needs for a batch, but for its grids and bind groups.
func (s *session) prepare(ctx context.Context, sched *schedule, batch *backend.Batch, e extent) error {
	if err := s.reserveMemories(ctx, sched, demand{batch.Start, batch.Reach(), e.states, batch.Lanes > 0}); err != nil {
		return err
	}
	if sched.hasHalves && sched.plan.program.States() != nil {
		if err := s.copyMemories(s.undo, s.memories, recurrent); err != nil {
			return err
		}
	}
	if err := s.reserveTensors(sched, e); err != nil {
		return err
	}
	return s.begin(sched, batch, e)
}

func (s *session) undoStates(sched *schedule) error {
	if sched.plan.program.States() == nil {
		return nil
	}
	return s.copyMemories(s.memories, s.undo, recurrent)
}

func (r *run) ready(ctx context.Context) ([]*gpu.Group, grids, error) {
	if err := r.session.prepare(ctx, r.schedule, r.batch, r.extent); err != nil {
		return nil, nil, err
	}
	grids, err := r.session.measure(r.schedule, r.extent)
	if err != nil {
		return nil, nil, err
	}
	groups, err := r.session.bind(r.schedule)
	return groups, grids, err
}

func (r *run) attempt(ctx context.Context) error {
	defer r.abandon()
	s, sched := r.session, r.schedule
	r.commands, r.arrivals, r.work, r.painted = gpu.Commands{}, nil, 0, 0
	var groups []*gpu.Group
	var grids grids
	var err error
	if sched.plan.program.Rows == graph.Pixels {
		r.painting, err = s.paint(sched, r.batch.Height, r.batch.Width)
	} else {
		groups, grids, err = r.ready(ctx)
	}
	if err != nil {
		return err
	}
	for i, step := range sched.steps {
		switch {
		case r.painting == nil && r.extent.counts[step.results[0].Rows] == 0:
			continue
		case step.op == "held":
		case step.op == "hold" && sched.hasHalves: // a second try needs the old value, so any overflow has to show first
			if err = r.flush(0); err == nil {
				r.deviceStep(i, step, groups, grids)
			}
		case step.kernel == nil:
			err = r.hostStep(i, step)
		case r.painting != nil:
			err = r.pictureStep(ctx, i)
		case s.tap.stops(sched, step):
			return r.stop(i)
		default:
			r.deviceStep(i, step, groups, grids)
		}
		for _, n := range step.results {
			switch {
			case err != nil || sched.plan.program.Kept[n] == nil:
			case r.batch.Shelve != nil:
				err = r.shelve(n)
			case r.batch.Observe != nil:
				err = r.observe(n)
			}
		}
		if err == nil {
			err = r.pace(ctx)
		}
		if err != nil {
			return err
		}
	}
	if err := r.flush(0); err != nil {
		return err
	}
	return ctx.Err()
}

// due reports whether the commands so far are enough for a submission.
func (r *run) due() bool {
	// The first ones are small, so that the device starts early, and the later ones large, since it idles between them.
	const doublings = 6
	most := math.Ldexp(r.session.device.platform.WorkPerSubmit, min(r.submitted-doublings, 0))
	return r.work > most || r.commands.ReadSize() > mostRead
}

// pace submits the commands so far if they are due, which is also when a run can be stopped.
func (r *run) pace(ctx context.Context) error {
	if !r.due() {
		return nil
	}
	return errors.Join(r.flush(r.session.device.platform.Ahead), ctx.Err())
}

func (r *run) deviceStep(index int, step *step, groups []*gpu.Group, grids grids) {
	r.count(float64(step.work(r.extent) * r.extent.counts[step.axis()]))
	r.timed(func() {
		for _, l := range step.launches {
			r.commands.Launch(groups[l.index], grids.of(l))
		}
	}, func(elapsed time.Duration) { r.batch.Timed(index, elapsed) })
}

// timed adds commands. If the batch is being timed, report will be told how long they took.
func (r *run) timed(add func(), report func(time.Duration)) {
	if r.batch.Timed == nil {
		add()
		return
	}
	before := r.commands.Stamp()
	add()
	after := r.commands.Stamp()
	d := r.session.device
	clock := d.gpu.Clock()
	if clock.OnHost && r.batch.Warn != nil && !d.toldOfClock.Swap(true) {
		r.batch.Warn(d.gpu.Name + " has no timestamps that work, so the host times each step, and a round trip to the device is part of its time")
	}
	r.arrivals = append(r.arrivals, func(data []byte) error {
		report(clock.Between(data, before, after))
		return nil
	})
}

// count adds a launch's work to the submission's. Even the least counts for some, which bounds their number.
func (r *run) count(work float64) {
	const mostLaunches = 1024
	r.work += max(work, r.session.device.platform.WorkPerSubmit/mostLaunches)
}

// work is roughly the floating-point operations that a step takes for one row.
func (s *step) work(e extent) int {
	if s.rowWork > 0 {
		return s.rowWork
	}
	n := s.results[0]
	perRow := 16 * n.Width(e.keys)
	for name, o := range s.operands {
		switch {
		case (name == "k_cache" || name == "v_cache") && s.op != kernelpath.RoPEAppend:
			perRow += 4 * e.span * s.shapes["H"].(int) * o.width
		case name == "w" && s.op == "expert_linear":
			perRow += 2 * n.Width(0) * o.width
		case o.weight != nil && name != "table":
			perRow += 2 * o.weight.Rows() * o.width
		}
	}
	if s.narrows() {
		const faster = 4
		return perRow / faster
	}
	return perRow
}

func (r *run) hostStep(index int, step *step) error {
	n, start := step.results[0], time.Now()
	data := r.answers[n]
	if op, ok := n.Op.(graph.Input); ok {
		if runs := r.batch.Shelved[op.Name]; runs != nil {
			return r.unshelve(n, runs)
		}
		data = r.batch.Inputs[op.Name]
	} else if data == nil {
		err := r.fetch(n.Inputs[0], func(values []float32) error {
			data, start = values, time.Now()
			return r.batch.Edit(n, values)
		})
		if err == nil {
			err = r.flush(0)
		}
		if err != nil {
			return err
		}
		if r.schedule.hasHalves {
			r.answers[n] = slices.Clone(data)
		}
	}
	if r.batch.Timed != nil {
		r.batch.Timed(index, time.Since(start))
	}
	return r.write(n, data)
}

func (r *run) observe(n *graph.Node) error {
	if !r.observed[n] {
		err := r.fetch(n, func(values []float32) error {
			r.observed[n] = true
			err := r.batch.Observe(n, values)
			if r.batch.Force {
				r.answers[n] = slices.Clone(values)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if !r.batch.Force {
		return nil
	}
	if err := r.flush(0); err != nil {
		return err
	}
	return r.write(n, r.answers[n])
}

// fetch has a node's values, as they are after the commands so far, handed to use when they arrive.
func (r *run) fetch(n *graph.Node, use func([]float32) error) error {
	if r.painting != nil {
		return r.readPicture(n, use)
	}
	r.read(n, use)
	return nil
}

// read is fetch for the rows of tokens.
func (r *run) read(n *graph.Node, use func([]float32) error) {
	format, count := r.schedule.types[n], r.extent.counts[n.Rows]*n.Width(r.extent.keys)
	offset := r.commands.Read(gpu.Range{Buffer: r.session.scratch[r.schedule.slots[n]], Size: format.RowBytes(count)})
	r.arrivals = append(r.arrivals, func(data []byte) error {
		values := make([]float32, count)
		decode(format, data[offset:], values)
		return use(values)
	})
}

// write replaces a node's values. A write goes ahead of any commands not yet submitted, so those are submitted first.
func (r *run) write(n *graph.Node, values []float32) error {
	if r.work > 0 || r.arrivals != nil {
		if err := r.flush(r.session.device.platform.Ahead); err != nil {
			return err
		}
	}
	if r.painting != nil {
		return r.writePicture(n, values)
	}
	return r.session.scratch[r.schedule.slots[n]].Write(0, encode(r.schedule.types[n], values))
}

// decode undoes encode.
func decode(format weights.Type, data []byte, values []float32) {
	if format != weights.F32 {
		weights.Decode(format, data, values)
		return
	}
	// The time goes into the first touch of each page, which several threads get through sooner.
	const share = 1 << 20
	to := asBytes(values)
	threads.Shared().Each(context.Background(), (len(to)+share-1)/share, func(_, turn int) {
		copy(to[turn*share:min((turn+1)*share, len(to))], data[turn*share:])
	})
}

// encode gives values as they are stored, in whole words.
func encode(format weights.Type, values []float32) []byte {
	if format == weights.F32 {
		return asBytes(values)
	}
	data := weights.Encode(format, values)
	return append(data, make([]byte, len(data)%4)...)
}

// flush submits the commands so far, and waits until no more than that many submissions are in flight.
func (r *run) flush(leave int) error {
	commands, arrivals := r.commands, r.arrivals
	r.commands, r.arrivals, r.work, r.submitted = gpu.Commands{}, nil, 0, r.submitted+1
	err := r.submit(&commands, func(data, status []byte) error {
		err := r.fault(status)
		for i := 0; i < len(arrivals) && err == nil; i++ {
			err = arrivals[i](data)
		}
		return err
	})
	if err != nil {
		return err
	}
	return r.land(leave)
}
