package webgpu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// This file runs a held step with other constants. Nil constants are the ones that it has.

// fit returns the step's pipelines for some constants, or says why they are no use, without compiling.
func (h *Held) fit(constants map[string]float64) ([]*pipeline, error) {
	sched, d := h.blank(), h.session.device.gpu
	launches, err := h.add(sched, h.step(), constants)
	if err != nil {
		return nil, err
	}
	for _, l := range launches {
		if l.pipeline.WorkgroupBytes > d.WorkgroupBytes || l.pipeline.Invocations() > d.Invocations {
			return nil, fmt.Errorf("its workgroups are too large for %s", d.Name)
		}
		if _, err := l.pipeline.Grids(h.extent.values(l.rows)); err != nil {
			return nil, err
		}
	}
	return sched.pipelines, nil
}

// Fits reports whether the kernel's header and the device's limits allow some constants.
func (h *Held) Fits(constants map[string]float64) bool {
	_, err := h.fit(constants)
	return err == nil
}

// Compile compiles the step for several sets of constants side by side, and reports which of them it could.
// The device keeps the programs among its idle ones.
func (h *Held) Compile(ctx context.Context, candidates []map[string]float64) []bool {
	d := h.session.device
	compiles := func(candidates ...map[string]float64) bool {
		var all []*pipeline
		for _, constants := range candidates {
			pipelines, err := h.fit(constants)
			if err != nil {
				return false
			}
			all = append(all, pipelines...)
		}
		if ctx.Err() != nil || d.compile(all) != nil {
			return false
		}
		d.release(all)
		return true
	}
	together, done := compiles(candidates...), make([]bool, len(candidates))
	for i, constants := range candidates {
		done[i] = together || len(candidates) > 1 && compiles(constants)
	}
	return done
}

// lineUp gives use the commands that launch each candidate for some steps.
func (h *Held) lineUp(
	candidates []map[string]float64, steps []*step, use func(q *queue, launch func(*gpu.Commands, int)) error,
) error {
	s, sched := h.session, h.blank()
	launches := make([][]*launch, len(candidates))
	for i, constants := range candidates {
		for _, step := range steps {
			more, err := h.add(sched, step, constants)
			if err != nil {
				return err
			}
			launches[i] = append(launches[i], more...)
		}
	}
	if err := s.device.compile(sched.pipelines); err != nil {
		return err
	}
	defer s.device.release(sched.pipelines)
	grids, err := s.measure(sched, h.extent)
	if err = errors.Join(err, s.clearStatus()); err != nil {
		return err
	}
	groups, err := s.bind(sched)
	defer s.unbind(sched)
	if err != nil {
		return err
	}
	q := &queue{session: s, schedule: sched}
	defer q.abandon()
	return use(q, func(c *gpu.Commands, candidate int) {
		for _, l := range launches[candidate] {
			c.Launch(groups[l.index], grids.of(l))
		}
	})
}

// Written is a tensor that a step has written.
type Written struct {
	Values []float32
	Width  int // of a row
	Halves bool
}

// Results launches the step once, on what it was held with, and returns what it writes, by the operands' names.
// A value that it leaves unwritten is NaN. The first call must come before any Race.
func (h *Held) Results(constants map[string]float64) (map[string]Written, error) {
	outputs := maps.Clone(h.step().operands)
	maps.DeleteFunc(outputs, func(_ string, o operand) bool { return !o.output })
	where := func(name string) gpu.Range {
		return h.used(outputs[name], h.session.resolve(h.sched, &launch{operands: outputs}, name))
	}
	for name, o := range outputs {
		if err := h.reset(name, o, where(name)); err != nil {
			return nil, err
		}
	}
	err := h.lineUp([]map[string]float64{constants}, []*step{h.step()}, func(q *queue, launch func(*gpu.Commands, int)) error {
		var c gpu.Commands
		launch(&c, 0)
		return errors.Join(q.submit(&c, func(_, _ []byte) error { return nil }), q.land(0))
	})
	results := map[string]Written{}
	for name, o := range outputs {
		if err != nil {
			break
		}
		var data []byte
		data, err = h.read(where(name))
		results[name] = h.decode(o, data)
	}
	return results, err
}

// reset puts a cache or a state back as it was held, and fills any other output with NaN.
func (h *Held) reset(name string, o operand, r gpu.Range) (err error) {
	if !o.lasts() {
		return r.Buffer.Write(r.Offset, bytes.Repeat([]byte{0xff}, r.Size))
	}
	if h.before[name] == nil {
		if h.before[name], err = h.read(r); err != nil {
			return err
		}
	}
	return r.Buffer.Write(r.Offset, h.before[name])
}

func (h *Held) decode(o operand, data []byte) Written {
	format, width := weights.F32, o.width
	if o.node != nil {
		format, width = h.sched.types[o.node], o.node.Width(h.extent.keys)
	}
	count := len(data) / format.RowBytes(width) * width
	if !o.lasts() {
		count = min(count, h.extent.counts[o.node.Rows]*width)
	}
	w := Written{Values: make([]float32, count), Width: width, Halves: format == weights.F16}
	weights.Decode(format, data, w.Values)
	return w
}

// siblings lists up to that many steps with the held one's pipelines, such as the same op in each layer.
func (h *Held) siblings(most int) []*step {
	var steps []*step
	same := func(a, b *launch) bool { return a.pipeline == b.pipeline }
	for _, s := range h.sched.steps[h.index:] {
		if len(steps) < most && slices.EqualFunc(s.launches, h.step().launches, same) {
			steps = append(steps, s)
		}
	}
	return steps
}

// Course is how long a race is.
type Course struct {
	Steps  int // the most that a candidate runs in each round, each with its own weights and caches
	Rounds int
	Least  time.Duration // there are more rounds until this much time has passed
}

// Race times candidates in turns, and gives each one's time for a step in each round. The device is never left idle,
// since a GPU then drops its clock to a fraction.
func (h *Held) Race(ctx context.Context, candidates []map[string]float64, course Course) ([][]time.Duration, error) {
	const mostRounds, inFlight = 400, 2
	evict, err := h.session.tap.evictor()
	if err != nil {
		return nil, err
	}
	steps, clock := h.siblings(course.Steps), h.session.device.gpu.Clock()
	times := make([][]time.Duration, len(candidates))
	err = h.lineUp(candidates, steps, func(q *queue, launch func(*gpu.Commands, int)) error {
		start := time.Now()
		for round := 0; round < course.Rounds || time.Since(start) < course.Least && round < mostRounds; round++ {
			for turn := range candidates {
				i := (turn + round) % len(candidates)
				var c gpu.Commands
				evict(&c)
				before := c.Stamp()
				launch(&c, i)
				after := c.Stamp()
				err := q.submit(&c, func(data, _ []byte) error {
					times[i] = append(times[i], max(1, clock.Between(data, before, after)/time.Duration(len(steps))))
					return nil
				})
				if err = errors.Join(err, q.land(inFlight), ctx.Err()); err != nil {
					return err
				}
			}
		}
		return q.land(0)
	})
	return times, err
}

// evictor returns what pushes the weights out of a GPU's cache, as the rest of a model does between two of its steps.
func (t *Tap) evictor() (evict func(*gpu.Commands), err error) {
	if !t.gpu.Hardware {
		return func(*gpu.Commands) {}, nil
	}
	for i := range t.ballast {
		if t.ballast[i] == nil {
			if t.ballast[i], err = t.gpu.NewBuffer(min(64<<20, t.gpu.BindingLimit)); err != nil {
				return nil, err
			}
		}
	}
	return func(c *gpu.Commands) { c.Copy(t.ballast[0].Whole(), t.ballast[1], 0) }, nil
}

// Free releases what the tap's races took.
func (t *Tap) Free() {
	for i, buffer := range t.ballast {
		buffer.Free()
		t.ballast[i] = nil
	}
}
