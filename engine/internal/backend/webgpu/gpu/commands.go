package gpu

import "cmp"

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
	s := submission{Commands: c, readback: readback}
	if c.stamps > 0 {
		var err error
		if s.ticks, err = d.newTicks(c.stamps); err != nil {
			return nil, err
		}
		defer s.ticks.Free()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := s.check(); err != nil {
		return nil, err
	}
	if err := d.driver.submit(s); err != nil {
		return nil, err
	}
	if c.read == 0 {
		return nil, nil
	}
	return readback.startMap(c.read)
}

// submission is commands with the buffers that they need on the way to the host.
type submission struct {
	*Commands
	readback *Buffer
	ticks    *Buffer // for the timestamps, if there are any
}

// target is the buffer that a copy writes.
func (s submission) target(c *command) *Buffer {
	if c.to == nil {
		return s.readback
	}
	return c.to
}

// tickCopies moves the timestamps to their places in the readback.
func (s submission) tickCopies() []command {
	var copies []command
	for _, c := range s.list {
		if c.stamp {
			copies = append(copies, command{from: Range{Buffer: s.ticks, Offset: 8 * len(copies), Size: 8}, offset: c.offset})
		}
	}
	return copies
}

// check finds what was freed, which no runtime could survive, and what is mapped, at which the linked one aborts.
func (s submission) check() error {
	for i := range s.list {
		c := &s.list[i]
		var err error
		switch {
		case c.group != nil:
			err = c.group.check()
		case c.stamp:
			err = s.readback.check()
		default:
			err = cmp.Or(c.from.Buffer.check(), s.target(c).check())
		}
		if err != nil {
			return err
		}
	}
	return nil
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
