package gpu

import (
	"errors"

	"github.com/cogentcore/webgpu/wgpu"
)

// Commands is work for one submission. Nothing reaches the device before Submit, so it can be dropped at any time.
type Commands struct {
	list   []command
	stamps int
	read   int // bytes that go to the host
}

// command is a launch if it has a group, or else a timestamp or a copy.
type command struct {
	group *Group
	pass  int
	grid  [3]uint32

	stamp  bool
	from   Range
	to     *Buffer // nil for the submission's readback
	offset int
}

// Launch adds each pass of a program whose grid is not empty.
func (c *Commands) Launch(group *Group, grids [][3]uint32) {
	for pass, grid := range grids {
		if min(grid[0], grid[1], grid[2]) > 0 {
			c.list = append(c.list, command{group: group, pass: pass, grid: grid})
		}
	}
}

// Copy adds a copy, whose size is a multiple of four.
func (c *Commands) Copy(from Range, to *Buffer, offset int) {
	c.list = append(c.list, command{from: from, to: to, offset: offset})
}

// Read adds a copy to the host, and returns its offset in the submission's mapping. The size is rounded up to whole words.
func (c *Commands) Read(from Range) int {
	offset := c.read
	from.Size = (from.Size + 3) / 4 * 4
	c.Copy(from, nil, offset)
	c.read += (from.Size + 7) / 8 * 8
	return offset
}

// Stamp notes the time once all earlier commands are done, and returns an offset in the mapping, for the device's Clock.
func (c *Commands) Stamp() int {
	c.list = append(c.list, command{stamp: true, offset: c.read})
	c.stamps++
	c.read += 8
	return c.read - 8
}

// ReadSize is the size that the submission's readback buffer needs.
func (c *Commands) ReadSize() int { return c.read }

// Submit starts the commands. If they read anything, it goes to readback, and the result maps it.
func (d *Device) Submit(c *Commands, readback *Buffer) (*Mapping, error) {
	if c.stamps > 0 && d.Clock().OnHost {
		ticks, err := d.newTicks(c.stamps)
		if err != nil {
			return nil, err
		}
		defer ticks.Free()
		if c, err = d.stampOnHost(c, readback, ticks); err != nil {
			return nil, err
		}
	}
	return d.submit(c, readback)
}

func (d *Device) newTicks(stamps int) (*Buffer, error) {
	return d.NewBuffer((8*stamps + Alignment - 1) / Alignment * Alignment)
}

// submit leaves any stamps to the device.
func (d *Device) submit(c *Commands, readback *Buffer) (*Mapping, error) {
	e := &encoder{readback: readback}
	if c.stamps > 0 {
		var err error
		if e.ticks, err = d.newTicks(c.stamps); err != nil {
			return nil, err
		}
		defer e.ticks.Free()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	work, err := e.encode(d.raw, c)
	if e.queries != nil {
		defer e.queries.Release()
	}
	if err != nil {
		return nil, err
	}
	defer work.Release()
	d.queue.Submit(work)
	if c.read == 0 {
		return nil, nil
	}
	return readback.startMap(wgpu.MapModeRead, c.read), nil
}

type encoder struct {
	raw      *wgpu.CommandEncoder
	pass     *wgpu.ComputePassEncoder
	readback *Buffer
	ticks    *Buffer
	queries  *wgpu.QuerySet
	stamped  []int // each timestamp's offset in the readback
}

// encode checks every error on the way, because one that reached Submit would abort the process.
func (e *encoder) encode(device *wgpu.Device, c *Commands) (work *wgpu.CommandBuffer, err error) {
	if c.stamps > 0 {
		if e.queries, err = device.CreateQuerySet(&wgpu.QuerySetDescriptor{Type: wgpu.QueryTypeTimestamp, Count: uint32(c.stamps)}); err != nil {
			return nil, err
		}
	}
	if e.raw, err = device.CreateCommandEncoder(nil); err != nil {
		return nil, err
	}
	defer e.raw.Release()
	for i := 0; i < len(c.list) && err == nil; i++ {
		err = e.add(&c.list[i])
	}
	if err = errors.Join(err, e.endPass()); err == nil && c.stamps > 0 {
		err = e.raw.ResolveQuerySet(e.queries, 0, uint32(c.stamps), e.ticks.raw, 0)
	}
	for i := 0; i < len(e.stamped) && err == nil; i++ {
		err = e.add(&command{from: Range{Buffer: e.ticks, Offset: 8 * i, Size: 8}, offset: e.stamped[i]})
	}
	if err != nil {
		return nil, err
	}
	return e.raw.Finish(nil)
}

func (e *encoder) add(c *command) error {
	if c.group != nil {
		for _, r := range c.group.ranges {
			if r.Buffer.raw == nil {
				return errFreed
			}
		}
		if e.pass == nil {
			e.pass = e.raw.BeginComputePass(nil)
		}
		e.pass.SetPipeline(c.group.program.pipelines[c.pass])
		e.pass.SetBindGroup(0, c.group.raw, nil)
		e.pass.DispatchWorkgroups(c.grid[0], c.grid[1], c.grid[2])
		return nil
	}
	if err := e.endPass(); err != nil {
		return err
	}
	if c.stamp {
		e.stamped = append(e.stamped, c.offset)
		return e.raw.WriteTimestamp(e.queries, uint32(len(e.stamped)-1))
	}
	to := c.to
	if to == nil {
		to = e.readback
	}
	if c.from.Buffer == nil || c.from.Buffer.raw == nil || to.raw == nil {
		return errFreed
	}
	if c.from.Buffer.mapped || to.mapped {
		return errMapped
	}
	return e.raw.CopyBufferToBuffer(c.from.Buffer.raw, uint64(c.from.Offset), to.raw, uint64(c.offset), uint64(c.from.Size))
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

// Do runs commands, waits for them, and lends what they read to use.
func (d *Device) Do(c *Commands, use func([]byte) error) error {
	readback, err := d.NewReadback(c.ReadSize())
	if err != nil {
		return err
	}
	defer readback.Free()
	mapping, err := d.Submit(c, readback)
	if err != nil {
		return err
	}
	return mapping.Use(use)
}
