package webgpu

import (
	"flag"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/contract"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

var cases = sync.OnceValue(contract.Cases)

func open(tb testing.TB) *Device {
	tb.Helper()
	d, err := Open(Options{AllowSoftware: true})
	if err != nil && os.Getenv("CI") == "" {
		tb.Skip(err)
	}
	require.NoError(tb, err)
	return d
}

func pathNamed(tb testing.TB, id string) *kernelpath.Path {
	tb.Helper()
	path, err := kernelpath.Named(id)
	require.NoError(tb, err)
	return path
}

func use(tb testing.TB, path *kernelpath.Path, step kernelpath.Step, k *shader.Kernel) *kernelpath.Path {
	tb.Helper()
	path, err := path.Use(step, k)
	require.NoError(tb, err)
	return path
}

// inFloats is the default path as it is where there are no cooperative matrices.
func inFloats(tb testing.TB) *kernelpath.Path {
	tb.Helper()
	return set(tb, pathNamed(tb, "fast"), "arithmetic", "f32")
}

func optionsFor(path *kernelpath.Path) contract.Options {
	return contract.Options{HalfCache: path.Cache == weights.F16, HalfActivations: path.Activations == weights.F16}
}

// some is all the cases that fit a pattern in a full run and on a real GPU. Otherwise it is those that fit a narrower one,
// because a software driver takes a fifth of a second to compile each shape.
func some(d *Device, pattern, narrower string) []*contract.Case {
	if os.Getenv("DOPPLERNB_TEST_FULL") == "" && !d.gpu.Hardware {
		pattern = narrower
	}
	return contract.Named(cases(), pattern)
}

// check runs cases, and requires that the kernels named were among those that ran.
func check(t *testing.T, d *Device, cases []*contract.Case, path *kernelpath.Path, kernels ...string) {
	t.Helper()
	require.NotEmpty(t, cases)
	options, ran := optionsFor(path), map[string]bool{}
	options.Ran = func(steps []backend.Step) {
		for _, step := range steps {
			ran[step.Kernel] = true
		}
	}
	contract.Run(t, d.On(path), cases, options)
	if strings.Contains(flag.Lookup("test.run").Value.String(), "/") {
		return // the command line picks among the cases
	}
	for _, kernel := range kernels {
		assert.True(t, ran[kernel], "%s never ran", kernel)
	}
}

// The kernels that only a platform or a path picks, each under the op that it replaces.
var alternatives = map[string][]string{
	"linear":        {"matvec", "matvec_row", "matmul_tiled", "matmul_16x16", "matmul_direct"},
	"attention":     {"attention_online", "attention_tiled", "attention_streaming", "attention_chunked", "attention_small"},
	"expert_linear": {"expert_linear", "expert_tiled"},
}

func TestContract(t *testing.T) {
	others := slices.Concat(alternatives["linear"], alternatives["attention"], alternatives["expert_linear"],
		[]string{"matmul_qkv", "matmul_gated", "multiply", "multiply_tiled", "sample", "measure", "largest"})
	// TestArithmetic has those that need a feature.
	isOther := func(name string) bool { return slices.Contains(others, name) || shader.Builtin(name).Features != 0 }
	check(t, open(t), cases(), inFloats(t), slices.DeleteFunc(shader.Builtins(), isOther)...)
}

// multiplying is the cases of the kernels for the op multiply.
const multiplying = "primitive/multiply* primitive/through primitive/held"

// retuned returns a twin of a device, on the platform of a GPU, but for one constant of a kernel.
func retuned(t *testing.T, d *Device, kernel, constant, value string) *Device {
	t.Helper()
	twin, err := newDevice(d.gpu, "discrete-gpu")
	require.NoError(t, err)
	twin.platform.Tuning[kernel][constant] = value
	return twin
}

func TestMultiply(t *testing.T) {
	chosen := contract.Named(cases(), multiplying)
	plain := retuned(t, open(t), "multiply_tiled", "SIDE_T", "16")
	t.Run("large tiles", func(t *testing.T) { check(t, plain, chosen, inFloats(t), "multiply_tiled") })
	t.Run("slices", func(t *testing.T) {
		twin := retuned(t, open(t), "multiply_tiled", "SIDE_T", "8")
		check(t, twin, some(twin, multiplying, "primitive/multiply"), inFloats(t), "multiply_tiled")
	})
	plain.platform.Few, plain.platform.Many = nil, nil
	t.Run("plain", func(t *testing.T) { check(t, plain, contract.Named(chosen, "*/multiply*"), inFloats(t), "multiply") })
}

func TestDerivatives(t *testing.T) { contract.Derivatives(t, open(t).On(pathNamed(t, "exact"))) }

func TestBehaviour(t *testing.T) {
	contract.Behaviour(t, open(t).On(pathNamed(t, "fast")), optionsFor(pathNamed(t, "fast")))
}

func TestEveryKernel(t *testing.T) {
	d := open(t)
	chosen := map[string][]*contract.Case{
		"linear":        some(d, "linear/*", "linear/f32* linear/bf16*"),
		"expert_linear": contract.Covering(cases(), "expert_linear"),
		"attention":     some(d, "attention/*", "attention/*ring* attention/*packed* attention/*_6*"),
	}
	for op, kernels := range alternatives {
		for _, kernel := range kernels {
			t.Run(kernel, func(t *testing.T) {
				check(t, d, chosen[op], use(t, pathNamed(t, "exact"), kernelpath.Step{Op: op}, shader.Builtin(kernel)), kernel)
			})
		}
	}
}

func TestEveryPath(t *testing.T) {
	d := open(t)
	for id, pattern := range map[string]string{"exact": "model/*", "f16": "*", "fused": "model/*", "weights-f32": "model/*"} {
		// That case magnifies the difference between a value and its f16, which f16 storage has lost beforehand.
		chosen := slices.DeleteFunc(some(d, pattern, "model/awkward"), func(c *contract.Case) bool { return c.Name == "round_half/edges" })
		if id == "f16" { // this one's results lie below f16's normal numbers, so that storage cannot hold their digits
			chosen = slices.DeleteFunc(chosen, func(c *contract.Case) bool { return c.Name == "range/weights_mixed" })
		}
		t.Run(id, func(t *testing.T) { check(t, d, chosen, pathNamed(t, id)) })
	}
}

// Where there is only a software driver, the kernels and tuning that a real GPU gets are checked on it too.
func TestHardwarePlatform(t *testing.T) {
	d := open(t)
	if d.gpu.Hardware {
		t.Skip("the other tests use this platform")
	}
	twin, err := newDevice(d.gpu, "discrete-gpu")
	require.NoError(t, err)
	require.Equal(t, "gpu", twin.platform.ID)
	t.Run("behaviour", func(t *testing.T) {
		contract.Behaviour(t, twin.On(pathNamed(t, "fast")), optionsFor(pathNamed(t, "fast")))
	})
	check(t, twin, some(d, "fusion/* model/* norm/* experts/* lanes/*", "model/a* lanes/attention lanes/none_long"), inFloats(t),
		"matvec_qkv", "matvec_gated", "matmul_tiled", "matmul_qkv", "matmul_gated", "attention_online", "attention_tiled")
}

// The device refuses a kernel that passes any of its limits.
func TestOnlyTheGuaranteedLimits(t *testing.T) {
	raw, err := gpu.OpenGuaranteed(open(t).gpu.Adapter)
	require.NoError(t, err)
	d, err := newDevice(raw, "integrated-gpu")
	require.NoError(t, err)
	require.Equal(t, "small", d.platform.ID)
	chosen := some(d, "attention/* fusion/* model/* norm/* experts/* recurrent/* primitive/* lanes/* picture/decoder", "model/aligned")
	check(t, d, chosen, pathNamed(t, "fast"), "matvec", "matmul_tiled", "matmul_gated", "attention_online")
}

// The tiles that a GPU takes for long prompts, which the cases' short batches and small sizes would not meet.
func TestLargeTiles(t *testing.T) {
	d := open(t)
	twin, err := newDevice(d.gpu, "discrete-gpu")
	require.NoError(t, err)
	twin.platform.SomeRows = 0
	check(t, twin, some(d, "attention/* fusion/* model/*", "model/aligned"), inFloats(t), "matmul_tiled", "matmul_qkv", "matmul_gated", "attention_tiled")
	for name, constants := range map[string]map[string]any{
		"two slices": {"SLICES": 2.0},
		"one slice":  {"SIDE_T": 16.0},
	} {
		t.Run(name, func(t *testing.T) {
			path := inFloats(t)
			for op, kernel := range map[string]string{"o_proj": "matmul_tiled", "qkv_proj": "matmul_qkv", "ffn_gate_up": "matmul_gated"} {
				path = use(t, path, kernelpath.Step{Op: op, Constants: constants}, shader.Builtin(kernel))
			}
			check(t, twin, some(d, "fusion/*", "model/awkward"), path, "matmul_tiled", "matmul_qkv", "matmul_gated")
		})
	}
}

// Teams add up their sums in one way or another as their sizes fall against a subgroup's.
func TestTeamsOfAnySize(t *testing.T) {
	twin, err := newDevice(open(t).gpu, "discrete-gpu")
	require.NoError(t, err)
	chosen := contract.Named(cases(), "linear/bf16_37x2304 fusion/norm_qkv_bf16 fusion/norm_gate_up_bf16")
	for name, constants := range map[string]map[string]any{
		"a lane alone":                 {"LANES": 1.0, "COLUMNS": 3.0},
		"more columns than lanes":      {"LANES": 2.0, "COLUMNS": 5.0},
		"an odd number of lanes":       {"LANES": 21.0, "COLUMNS": 3.0},
		"several subgroups":            {"LANES": 160.0, "COLUMNS": 4.0, "TEAMS": 2.0},
		"teams that leave little room": {"TEAMS": 8.0},
	} {
		t.Run(name, func(t *testing.T) {
			path := inFloats(t)
			for _, step := range [][2]string{{"linear", "matvec"}, {"qkv_proj", "matvec_qkv"}, {"ffn_gate_up", "matvec_gated"}} {
				path = use(t, path, kernelpath.Step{Op: step[0], Constants: constants}, shader.Builtin(step[1]))
			}
			check(t, twin, chosen, path, "matvec", "matvec_qkv", "matvec_gated")
		})
	}
}
