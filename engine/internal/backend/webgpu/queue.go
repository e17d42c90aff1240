package webgpu

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// queue is a run's submissions in flight. Each ends by reading the status, and so the host learns when it is done.
type queue struct {
	session  *session
	schedule *schedule
	flying   []flight
}

type flight struct {
	mapping  *gpu.Mapping
	readback *gpu.Buffer
	status   int // its offset
	land     func(data []byte, status []byte) error
}

// ErrLoopsCut is wrapped by the error for a kernel whose loops a software driver ended early.
var ErrLoopsCut = errors.New("ran past the 65,535 loop iterations")

// overflow is the report that a value did not fit in f16.
type overflow struct {
	node *graph.Node
}

func (o *overflow) inCache() bool { return graph.Is[graph.Append](o.node) }

func (o *overflow) Error() string {
	if op, ok := o.node.Op.(graph.Append); ok {
		return op.Cache.Name + " overflowed f16 or is NaN, so the step was redone with an f32 cache"
	}
	return o.node.String() + " overflowed f16 or is NaN, so the step was redone in f32"
}

// submit starts commands. land will be given what they read.
func (q *queue) submit(c *gpu.Commands, land func(data, status []byte) error) error {
	s := q.session
	f := flight{status: c.Read(gpu.Range{Buffer: s.control("status"), Size: statusBytes}), land: land}
	if i := slices.IndexFunc(s.readbacks, func(b *gpu.Buffer) bool { return b.Size >= c.ReadSize() }); i >= 0 {
		f.readback = s.readbacks[i]
		s.readbacks = slices.Delete(s.readbacks, i, i+1)
	}
	var err error
	if f.readback == nil {
		if f.readback, err = s.device.gpu.NewReadback(max(c.ReadSize(), min(capacityFor(c.ReadSize()), s.device.gpu.BindingLimit))); err != nil {
			return err
		}
	}
	if f.mapping, err = s.device.gpu.Submit(c, f.readback); err != nil {
		s.recycle(f.readback)
		return err
	}
	q.flying = append(q.flying, f)
	return nil
}

// recycle keeps the few largest readback buffers, in rising order.
func (s *session) recycle(readback *gpu.Buffer) {
	const most = 4
	at, _ := slices.BinarySearchFunc(s.readbacks, readback.Size, func(b *gpu.Buffer, size int) int { return b.Size - size })
	if s.readbacks = slices.Insert(s.readbacks, at, readback); len(s.readbacks) > most {
		s.readbacks[0].Free()
		s.readbacks = s.readbacks[1:]
	}
}

// land waits for the oldest submissions until no more than that many are in flight.
func (q *queue) land(leave int) error {
	for len(q.flying) > leave {
		if err := q.landOldest(); err != nil {
			return err
		}
	}
	return nil
}

func (q *queue) landOldest() error {
	f := q.flying[0]
	q.flying = q.flying[1:]
	defer q.session.recycle(f.readback)
	return f.mapping.Use(func(data []byte) error {
		status := data[f.status:][:statusBytes]
		if f.land == nil {
			return nil
		}
		if mark := binary.LittleEndian.Uint32(status[4:]); mark != 0 {
			step, n := q.schedule.marked(mark)
			return fmt.Errorf("kernel %s at %s %w that %s allows an invocation, so its result is wrong: "+
				"use a shorter input, or a kernel that shares the work more widely", step.kernel.Name, n, ErrLoopsCut, q.session.device.gpu.Name)
		}
		return f.land(data, status)
	})
}

// fault returns the overflow that a status reports, if any.
func (q *queue) fault(status []byte) error {
	mark := binary.LittleEndian.Uint32(status)
	if mark == 0 {
		return nil
	}
	if err := q.schedule.stagedOverflow(mark); err != nil {
		return err
	}
	_, n := q.schedule.marked(mark)
	return &overflow{node: n}
}

// abandon waits for whatever is still in flight, and looks at none of it.
func (q *queue) abandon() {
	for len(q.flying) > 0 {
		q.flying[0].land = nil
		_ = q.landOldest() // the run has failed or ended already
	}
}
