package webgpu

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend/contract"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/internal/gputest"
)

func TestLargeModelsTakeFewPromptsOnMatrices(t *testing.T) {
	if !gputest.OnCurrent(t) {
		return
	}
	t.Setenv(EmulateVariable, "1")
	d, err := newDevice(open(t).gpu, "discrete-gpu")
	require.NoError(t, err)
	const values = 64 * 256 * 8 // in the programs below

	for name, c := range map[string]struct {
		format    weights.Type
		path      string
		alone     bool
		fewValues float64
		few       int
	}{
		"a small model":      {format: weights.BF16, path: "fast", fewValues: 50 * values, few: 10},
		"a larger one":       {format: weights.BF16, path: "fast", fewValues: 3 * values, few: 3},
		"a very large one":   {format: weights.BF16, path: "fast", fewValues: 1, few: 1},
		"quantised":          {format: weights.Q4K, path: "fast", fewValues: 1, few: 6},
		"on a path of f32":   {format: weights.BF16, path: "exact", fewValues: 1, few: 10},
		"with split factors": {format: weights.BF16, path: "wide", fewValues: 1, few: 10},
		"for a prompt alone": {format: weights.BF16, path: "fast", alone: true, fewValues: 1, few: 10},
	} {
		program := productSweep("matvec", c.format, 2, 256, []int{8}, nil).program(t)
		program.Together, d.platform.FewValues = !c.alone, c.fewValues
		p := &plan{device: d, program: program, path: pathNamed(t, c.path)}
		assert.False(t, p.sizeOf(c.few, 1).manyRows, name)
		assert.True(t, p.sizeOf(c.few+1, 1).manyRows, name)
	}

	t.Run("with a path's tunings", func(t *testing.T) {
		place := kernelpath.Place{Kernel: "matmul_coop", Phase: "prefill", Rows: []int{11, 32}}
		path, err := pathNamed(t, "fast").Tune([]kernelpath.Tuning{{Place: place, Constants: map[string]float64{"AHEAD": 3}}})
		require.NoError(t, err)
		program := productSweep("matvec", weights.BF16, 2, 256, []int{8}, nil).program(t)
		program.Together, d.platform.FewValues = true, 1
		p := &plan{device: d, program: program, path: path}
		s, err := p.newSchedule(p.sizeOf(2, 1))
		require.NoError(t, err)
		assert.Equal(t, map[string]float64{"AHEAD": 3}, s.constants(s.steps[len(s.steps)-1]))
	})

	t.Run("and get the same results", func(t *testing.T) {
		twin, err := newDevice(d.gpu, d.gpu.Type)
		require.NoError(t, err)
		twin.platform.FewValues = 1
		check(t, twin, contract.Named(cases(), "lanes/attention lanes/window*"), pathNamed(t, "fast"), "matmul_coop")
	})
}
