package gpu

import (
	"encoding/binary"
	"slices"
	"time"
)

// Clock reads the stamps of a device's submissions.
type Clock struct {
	// OnHost says that the device's timestamps do not work, so that the host waits at each stamp and notes its own time.
	OnHost bool

	nanoseconds float64 // in a tick
}

// Between is the time from one stamp in a submission's data to another.
func (c Clock) Between(data []byte, before, after int) time.Duration {
	ticks := binary.LittleEndian.Uint64(data[after:]) - binary.LittleEndian.Uint64(data[before:])
	return time.Duration(float64(ticks) * c.nanoseconds)
}

// Clock gives the device's clock, which it tries out at the first call.
func (d *Device) Clock() Clock { return d.clock() }

// chooseClock times the device's clock against the host's, if the runtime does not give its period.
// wgpu 22, which the binding links on Linux on Arm, refuses the timestamps of a device that lists them.
func (d *Device) chooseClock() Clock {
	host := Clock{OnHost: true, nanoseconds: 1}
	if !d.timestamps {
		return host
	}
	first, err := d.readClock()
	if err != nil {
		return host
	}
	if tick := d.driver.tickNanoseconds(); tick > 0 {
		return Clock{nanoseconds: tick}
	}
	time.Sleep(100 * time.Millisecond)
	last, err := d.readClock()
	if err != nil || last.ticks <= first.ticks {
		return host
	}
	return Clock{nanoseconds: float64(last.at.Sub(first.at)) / float64(last.ticks-first.ticks)}
}

// reading is both clocks at one moment.
type reading struct {
	ticks uint64
	at    time.Time
}

// longestReading is how long a timestamp may take to arrive before the host's clock is taken instead.
const longestReading = 5 * time.Second

// readClock keeps, of a few readings, the one with the shortest round trip, which is the surest.
func (d *Device) readClock() (reading, error) {
	var c Commands
	c.Stamp()
	readback, err := d.NewReadback(c.read)
	if err != nil {
		return reading{}, err
	}
	defer readback.Free()
	var best reading
	shortest := time.Hour
	for range 4 {
		start := time.Now()
		mapping, err := d.submit(&c, readback)
		if err != nil {
			return reading{}, err
		}
		mapping.patience = longestReading
		err = mapping.Use(func(data []byte) error {
			if took := time.Since(start); took < shortest {
				shortest, best = took, reading{ticks: binary.LittleEndian.Uint64(data), at: start.Add(took / 2)}
			}
			return nil
		})
		if err != nil {
			return reading{}, err
		}
	}
	return best, nil
}

// stampOnHost runs the commands up to the last stamp, and waits at each. It writes the times to ticks,
// and returns the commands that are left: those after that stamp, and the copies of the times to the readback.
func (d *Device) stampOnHost(c *Commands, readback, ticks *Buffer) (*Commands, error) {
	rest := &Commands{read: c.read}
	var times []byte
	var now time.Duration
	list := c.list
	for range c.stamps {
		at := slices.IndexFunc(list, func(c command) bool { return c.stamp })
		took, err := d.timeOnHost(list[:at], readback, ticks)
		if err != nil {
			return nil, err
		}
		now += took
		rest.Copy(Range{Buffer: ticks, Offset: len(times), Size: 8}, nil, list[at].offset)
		times = binary.LittleEndian.AppendUint64(times, uint64(now))
		list = list[at+1:]
	}
	rest.list = append(rest.list, list...)
	return rest, ticks.Write(0, times)
}

// timeOnHost runs commands and waits for them, and so for all earlier ones. The time includes a submission's round trip.
func (d *Device) timeOnHost(list []command, readback, source *Buffer) (time.Duration, error) {
	fence, err := d.NewReadback(8)
	if err != nil {
		return 0, err
	}
	defer fence.Free()
	c := Commands{list: slices.Clip(list)}
	c.Copy(Range{Buffer: source, Size: 8}, fence, 0)
	start := time.Now()
	if _, err := d.submit(&c, readback); err != nil {
		return 0, err
	}
	err = fence.lend(fence.Size, func([]byte) error { return nil })
	return time.Since(start), err
}
