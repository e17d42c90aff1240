package webgpu

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// calibrate times the device's clock against the host's, because the binding does not give its period.
func (d *Device) calibrate() (time.Duration, error) {
	// Of a few readings, the one with the shortest round trip is the surest.
	read := func() (ticks uint64, at time.Time, err error) {
		shortest := time.Hour
		for i := 0; i < 4 && err == nil; i++ {
			var c gpu.Commands
			offset, start := c.Stamp(), time.Now()
			err = d.gpu.Do(&c, func(data []byte) error {
				if took := time.Since(start); took < shortest {
					shortest, at, ticks = took, start.Add(took/2), binary.LittleEndian.Uint64(data[offset:])
				}
				return nil
			})
		}
		return ticks, at, err
	}
	first, start, err := read()
	if err != nil {
		return 0, err
	}
	time.Sleep(100 * time.Millisecond)
	last, end, err := read()
	if err == nil && last <= first {
		err = fmt.Errorf("the clock of %s does not run, so its kernels cannot be timed", d.gpu.Name)
	}
	return time.Duration(float64(end.Sub(start)) * (1 << 30) / float64(max(last-first, 1))), err
}

// Measure finds how fast the device reads memory that is not in its cache, and how fast it multiplies in f32.
func (d *Device) Measure(ctx context.Context) (bytesPerSecond, flopsPerSecond float64, err error) {
	bytes, groups, turns := min(d.gpu.BindingLimit, 512<<20), 4096, 1024
	if !d.gpu.Hardware {
		bytes, groups, turns = 64<<20, 32, 256
	}
	view := shader.Tensor{Type: weights.F32, Width: bytes / 4, Stride: bytes / 4}
	k := shader.Builtin("measure")
	module, err := k.Specialise(shader.Values{"N": shader.Of(bytes / 4), "GROUPS": shader.Of(groups), "TURNS": shader.Of(turns)},
		map[string]shader.Tensor{"x": view, "y": view}, false)
	if err != nil {
		return 0, 0, err
	}
	p := &pipeline{Module: module}
	if err := d.compile([]*pipeline{p}); err != nil {
		return 0, 0, err
	}
	defer d.release([]*pipeline{p})
	times, err := d.timePasses(ctx, p, map[string]int{"x": bytes, "y": gpu.Alignment})
	if err != nil {
		return 0, 0, err
	}
	return float64(bytes) / times[0].Seconds(), float64(groups*256*turns*64*2) / times[1].Seconds(), nil
}

// timePasses gives the shortest of a few runs of each pass, on zeroed buffers of the sizes given.
func (d *Device) timePasses(ctx context.Context, p *pipeline, sizes map[string]int) ([]time.Duration, error) {
	var ranges []gpu.Range
	for _, b := range p.Bindings {
		buffer, err := d.gpu.NewBuffer(sizes[b.Name])
		if err != nil {
			return nil, err
		}
		defer buffer.Free() //nolint:gocritic // all are needed until the end
		ranges = append(ranges, buffer.Whole())
	}
	group, err := d.gpu.Bind(p.program, ranges, nil)
	if err != nil {
		return nil, err
	}
	defer group.Free()
	all, err := p.Grids(nil)
	if err != nil {
		return nil, err
	}
	tick, err := d.tick()
	times := slices.Repeat([]time.Duration{time.Hour}, len(all))
	for i := 0; i < 5*len(all) && err == nil; i++ {
		pass, grids := i/5, make([][3]uint32, len(all))
		grids[pass] = all[pass]
		var c gpu.Commands
		before := c.Stamp()
		c.Launch(group, grids)
		after := c.Stamp()
		err = d.gpu.Do(&c, func(data []byte) error {
			times[pass] = min(times[pass], between(data, before, after, tick))
			return ctx.Err()
		})
	}
	return times, err
}

// between is the time from one stamp in a submission's data to another.
func between(data []byte, before, after int, tick time.Duration) time.Duration {
	ticks := binary.LittleEndian.Uint64(data[after:]) - binary.LittleEndian.Uint64(data[before:])
	return time.Duration(float64(ticks) * float64(tick) / (1 << 30))
}
