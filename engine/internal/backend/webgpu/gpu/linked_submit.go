package gpu

import (
	"errors"

	"github.com/cogentcore/webgpu/wgpu"
)

func (d *linked) submit(s submission) error {
	e := &encoder{submission: s}
	work, err := e.encode(d.device)
	if e.queries != nil {
		defer e.queries.Release()
	}
	if err != nil {
		return err
	}
	defer work.Release()
	d.queue.Submit(work)
	return nil
}

type encoder struct {
	submission
	raw     *wgpu.CommandEncoder
	pass    *wgpu.ComputePassEncoder
	queries *wgpu.QuerySet
	stamped uint32
}

// encode checks every error on the way, because one that reached Submit would abort the process.
func (e *encoder) encode(device *wgpu.Device) (work *wgpu.CommandBuffer, err error) {
	if e.stamps > 0 {
		descriptor := &wgpu.QuerySetDescriptor{Type: wgpu.QueryTypeTimestamp, Count: uint32(e.stamps)}
		if e.queries, err = device.CreateQuerySet(descriptor); err != nil {
			return nil, err
		}
	}
	if e.raw, err = device.CreateCommandEncoder(nil); err != nil {
		return nil, err
	}
	defer e.raw.Release()
	if err = e.addAll(e.list); err != nil {
		return nil, err
	}
	if e.stamps > 0 {
		if err = e.raw.ResolveQuerySet(e.queries, 0, e.stamped, rawBuffer(e.ticks.raw), 0); err != nil {
			return nil, err
		}
		if err = e.addAll(e.tickCopies()); err != nil {
			return nil, err
		}
	}
	return e.raw.Finish(nil)
}

func (e *encoder) addAll(list []command) (err error) {
	for i := 0; i < len(list) && err == nil; i++ {
		err = e.add(&list[i])
	}
	return errors.Join(err, e.endPass())
}

func (e *encoder) add(c *command) error {
	if c.group != nil {
		if e.pass == nil {
			e.pass = e.raw.BeginComputePass(nil)
		}
		e.pass.SetPipeline(c.group.program.raw.(*linkedProgram).pipelines[c.pass])
		e.pass.SetBindGroup(0, c.group.raw.(*wgpu.BindGroup), nil)
		e.pass.DispatchWorkgroups(c.grid[0], c.grid[1], c.grid[2])
		return nil
	}
	if err := e.endPass(); err != nil {
		return err
	}
	if c.stamp {
		e.stamped++
		return e.raw.WriteTimestamp(e.queries, e.stamped-1)
	}
	from, to := rawBuffer(c.from.Buffer.raw), rawBuffer(e.target(c).raw)
	return e.raw.CopyBufferToBuffer(from, uint64(c.from.Offset), to, uint64(c.offset), uint64(c.from.Size))
}

func (e *encoder) endPass() error {
	if e.pass == nil {
		return nil
	}
	pass := e.pass
	e.pass = nil
	defer pass.Release()
	return pass.End()
}
