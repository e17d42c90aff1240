package webgpu

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

func TestASweepOfConstantsKeepsFewPrograms(t *testing.T) {
	d, err := newDevice(open(t).gpu, "cpu")
	require.NoError(t, err)
	d.pipelines.mostIdle = 4
	k, err := shader.Parse("fill", "//! grid 1\noverride VALUE: f32;\n@compute @workgroup_size(1) fn main() { y_set(0u, 0u, VALUE); }")
	require.NoError(t, err)
	fill := func(value float64) {
		results, err := d.Launch(t.Context(), k, map[string]float64{"VALUE": value}, 1, map[string]*weights.Tensor{"y": weights.FromFloats("y", []float32{-1}, 1)})
		require.NoError(t, err)
		assert.Equal(t, []float32{float32(value)}, results["y"])
	}

	fill(0)
	var held *pipeline
	for _, held = range d.pipelines.pipelines {
		require.NoError(t, d.compile([]*pipeline{held}))
	}
	for value := range 24 {
		fill(float64(1 + value%12))
		assert.LessOrEqual(t, len(d.pipelines.programs), 5)
		assert.LessOrEqual(t, len(d.pipelines.pipelines), 5)
	}
	assert.Same(t, held.program, d.pipelines.programs[held.Source].program, "one that is in use stays")
	fill(0)
}

func TestOnlyOneRowGetsTheWidestTeams(t *testing.T) {
	twin, err := newDevice(open(t).gpu, "discrete-gpu")
	require.NoError(t, err)
	for rows, lanes := range map[int]float64{1: 128, 8: 32} {
		program := productSweep("matvec_gated", weights.BF16, rows, 1024, []int{8, 8}, nil).program(t)
		plan, err := twin.On(inFloats(t)).Compile(t.Context(), program)
		require.NoError(t, err)
		steps := plan.Steps(rows, 1)
		plan.Close()
		assert.Equal(t, "matvec_gated", steps[len(steps)-1].Kernel)
		assert.InDelta(t, lanes, steps[len(steps)-1].Constants["LANES"], 0, "for %d rows", rows)
	}
}
