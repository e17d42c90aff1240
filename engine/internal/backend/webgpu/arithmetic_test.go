package webgpu

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/contract"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/internal/gputest"
)

var (
	coopProducts   = []string{"matmul_coop", "matmul_qkv_coop", "matmul_gated_coop"}
	packedProducts = []string{"matvec_packed", "matvec_qkv_packed", "matvec_gated_packed"}
)

func set(tb testing.TB, path *kernelpath.Path, key string, value any) *kernelpath.Path {
	tb.Helper()
	path, err := path.Set(key, value)
	require.NoError(tb, err)
	return path
}

// imitable is some for cooperative matrices. A software driver would take hours to imitate them for every case, so
// even a full run leaves that to a real GPU.
func imitable(d *Device, pattern, narrower string) []*contract.Case {
	if !d.gpu.Hardware {
		pattern = narrower
	}
	return contract.Named(cases(), pattern)
}

// stepsOf gives those of a case's prefill for many rows.
func stepsOf(t *testing.T, d *Device, path *kernelpath.Path, name string) []backend.Step {
	t.Helper()
	plan, err := d.On(path).Compile(t.Context(), contract.Named(cases(), name)[0].Program(graph.Prefill))
	require.NoError(t, err)
	defer plan.Close()
	return plan.Steps(200, 1)
}

func TestArithmetic(t *testing.T) {
	if !gputest.OnCurrent(t) {
		return
	}
	t.Setenv(EmulateVariable, "1")
	d, fast := open(t), pathNamed(t, "fast")
	require.True(t, d.gpu.Features.Has(shader.Matrices|shader.PackedDot), "%s has %v", d.gpu.Name, d.gpu.Features)
	rounds := func(step backend.Step) bool { return step.Rounds }

	t.Run("contract", func(t *testing.T) {
		chosen := imitable(d, "*", "linear/f32_130* linear/q6_k* range/* attention/rising* attention/capped* attention/packed* "+
			"experts/f16* model/aligned picture/range* picture/decoder picture/*groups2 "+multiplying)
		check(t, d, chosen, fast, slices.Concat(coopProducts, []string{"expert_coop", "attention_coop", "conv2d_coop", "multiply_coop"})...)
	})

	t.Run("only a path that says so rounds", func(t *testing.T) {
		assert.True(t, slices.ContainsFunc(stepsOf(t, d, fast, "model/aligned"), rounds))
		assert.False(t, slices.ContainsFunc(stepsOf(t, d, pathNamed(t, "exact"), "model/aligned"), rounds))
		released, err := kernelpath.Parse([]byte(`{"formatVersion": 1, "id": "fast", "activationDtype": "f32", "kvDtype": "f16",
			"fuse": true, "decode": {"steps": [{"op": "linear", "kernel": "auto"}]}}`))
		require.NoError(t, err)
		assert.False(t, slices.ContainsFunc(stepsOf(t, d, released, "model/aligned"), rounds))
	})

	t.Run("a model with experts splits its products", func(t *testing.T) {
		for _, step := range stepsOf(t, d, fast, "experts/f16_2of7") {
			assert.False(t, step.Rounds, step.Kernel)
			assert.Equal(t, strings.HasSuffix(step.Kernel, "_coop"), step.Constants["TERMS"] == 2, step.Kernel)
		}
	})

	t.Run("weights that f16 cannot hold keep f32", func(t *testing.T) {
		named := use(t, fast, kernelpath.Step{Op: "linear"}, shader.Builtin("matmul_coop"))
		for _, path := range []*kernelpath.Path{fast, named} {
			for _, name := range []string{"range/weights_tiny", "range/weights_huge", "range/weights_mixed"} {
				step := stepsOf(t, d, path, name)[1]
				assert.False(t, step.Rounds)
				assert.Contains(t, step.Note, "f16 cannot hold weight.1")
			}
		}
		assert.True(t, stepsOf(t, d, fast, "range/rows")[1].Rounds)
	})

	// No step of these rounds, so the suite holds them to f32's tolerance.
	t.Run("split", func(t *testing.T) {
		split := set(t, set(t, fast, "arithmetic", "split"), "kvDtype", "f32")
		assert.False(t, slices.ContainsFunc(stepsOf(t, d, split, "model/aligned"), rounds))
		chosen := imitable(d, "linear/* range/* fusion/* model/*", "linear/f32_130* linear/q6_k* range/rows model/aligned")
		check(t, d, chosen, split, coopProducts...)
	})

	t.Run("packed", func(t *testing.T) {
		twin, err := newDevice(d.gpu, "discrete-gpu")
		require.NoError(t, err)
		twin.platform.Coop, twin.platform.PackedValues = nil, 0
		for _, format := range weights.Types() {
			assert.Equal(t, format.BlockValues() > 1, shader.HasRuns(format, 256), format)
		}
		chosen := some(d, "linear/*q* model/mixed* model/*q4_k*", "linear/*q*_37x* linear/q8_0_64* linear/q6_k* model/mixed*")
		check(t, twin, chosen, set(t, fast, "kvDtype", "f32"), packedProducts...)
	})

	if d.gpu.Hardware { // the tiles of long batches, which the cases would not meet
		for _, side := range []string{"64", "128"} {
			t.Run("multiplying in tiles of "+side, func(t *testing.T) {
				twin := retuned(t, d, "multiply_coop", "TILE_T", side)
				check(t, twin, contract.Named(cases(), multiplying), fast, "multiply_coop")
			})
		}
	}

	// What a GPU's tuning takes, in small: a software driver needs a second to compile each multiplication of matrices.
	t.Run("tilings", func(t *testing.T) {
		side := float64(d.gpu.MatrixTile)
		for name, constants := range map[string]map[string]any{
			"slices": {"TILE_T": side, "TILE_N": 2 * side, "TEAMS_T": 1.0, "TEAMS_N": 2.0, "SLICES": 4.0, "DEPTH": 4 * side, "AHEAD": 1.0},
			"ahead":  {"TILE_T": 2 * side, "TILE_N": side, "TEAMS_T": 1.0, "TEAMS_N": 1.0, "SLICES": 1.0, "DEPTH": side, "AHEAD": 3.0},
		} {
			path := use(t, fast, kernelpath.Step{Op: "linear", Constants: constants}, shader.Builtin("matmul_coop"))
			t.Run(name, func(t *testing.T) {
				check(t, d, imitable(d, "linear/*", "linear/f16_10x1030 linear/f32_130x37"), path, "matmul_coop")
			})
		}
	})
}
