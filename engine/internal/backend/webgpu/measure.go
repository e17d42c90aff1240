package webgpu

import (
	"context"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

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

// MeasureMatrices finds how fast the device multiplies cooperative matrices, or zero if it has none.
func (d *Device) MeasureMatrices(ctx context.Context) (flopsPerSecond float64, err error) {
	if !d.gpu.Features.Has(shader.Matrices) {
		return 0, nil
	}
	const teams, chains = 8, 4
	groups, turns := 2048, 512
	if !d.gpu.Hardware {
		groups, turns = 8, 64
	}
	k := shader.Builtin("measure_coop")
	values := d.facts(k)
	values["GROUPS"], values["TURNS"] = shader.Of(groups), shader.Of(turns)
	module, err := k.Specialise(values, nil, false)
	if err != nil {
		return 0, err
	}
	p := &pipeline{Module: module}
	if err := d.compile([]*pipeline{p}); err != nil {
		return 0, err
	}
	defer d.release([]*pipeline{p})
	tile := d.gpu.MatrixTile
	times, err := d.timePasses(ctx, p, map[string]int{"factors": 2 * chains * tile * tile, "sums": 4 * tile * tile})
	if err != nil {
		return 0, err
	}
	return float64(groups*teams*turns*chains) * float64(2*tile*tile*tile) / times[0].Seconds(), nil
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
	clock := d.gpu.Clock()
	times := slices.Repeat([]time.Duration{time.Hour}, len(all))
	for i := 0; i < 5*len(all) && err == nil; i++ {
		pass, grids := i/5, make([][3]uint32, len(all))
		grids[pass] = all[pass]
		var c gpu.Commands
		before := c.Stamp()
		c.Launch(group, grids)
		after := c.Stamp()
		err = d.gpu.Do(&c, func(data []byte) error {
			times[pass] = min(times[pass], clock.Between(data, before, after))
			return ctx.Err()
		})
	}
	return times, err
}
