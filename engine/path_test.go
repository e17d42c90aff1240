package engine

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/compare"
	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// kernelsAt lists the kernels of a plan's steps that have an op, in layer order.
func kernelsAt(p *Plan, op string) []string {
	var kernels []string
	for _, step := range p.Steps {
		if slices.Contains(strings.Split(step.Op, "+"), op) {
			kernels = append(kernels, step.Kernel)
		}
	}
	return kernels
}

// requireRuns holds a path to transformers, as far as its storage types allow.
func requireRuns(t *testing.T, m *Model, fixtureName string, path *KernelPath) {
	tolerance := 1e-3
	if path.Cache == "f16" {
		tolerance = 5e-3
	}
	if path.Activations == "f16" {
		tolerance = compare.HalfTolerance
	}
	want := reference(fixture(fixtureName))
	requireNear(t, want["logits"], forced(t.Context(), must(m.With(t.Context(), Path(path))), ints(want["tokens"]), 20), tolerance, fixtureName, " on ", path.ID)
}

func TestEveryBuiltinPathRunsAndDiffers(t *testing.T) {
	m, seen := onWebGPU(t, "qwen3"), map[string]string{}
	for _, entry := range must(Paths()) {
		path := must(ReadPath(entry.ID))
		if entry.AliasOf != "" {
			require.Empty(t, path.Diff(must(ReadPath(entry.AliasOf))))
			continue
		}
		requireRuns(t, m, "qwen3", path)
		v := must(m.With(t.Context(), Path(entry.ID)))
		plans := fmt.Sprint(path.Cache, path.Weights, must(v.Plan(t.Context(), PrefillPhase)).Steps, must(v.Plan(t.Context(), DecodePhase)).Steps)
		require.Empty(t, seen[plans], "%s runs as %s does", entry.ID, seen[plans])
		seen[plans] = entry.ID
	}
	require.Contains(t, must(must(m.With(t.Context(), Path("f16"))).Plan(t.Context(), DecodePhase)).String(), "f16 storage with f32 arithmetic")
	require.ErrorContains(t, errorOf(ReadPath("exakt")), "did you mean exact")
}

// Doppler's files are not ours to commit, so this is an extra for a checkout that has them beside it.
func TestDopplersPathsRun(t *testing.T) {
	files := slices.DeleteFunc(must(filepath.Glob("../../shared/data/kernel-paths/*.json")), func(file string) bool { return strings.HasSuffix(file, "registry.json") })
	if len(files) == 0 {
		t.Skip("Doppler's paths are absent")
	}
	for _, name := range []string{"gemma2", "gpt2", "qwen3_5", "mixtral"} {
		m := onWebGPU(t, name)
		for _, file := range files {
			path := must(ReadPath(file))
			require.NoError(t, errorOf(ReadPath(path.ID)), "its id is one of ours")
			if exhaustive() || name == "gemma2" && (fullSize() || path.ID == "gemma2-q4k-fused-f32a") {
				requireRuns(t, m, name, path)
			}
		}
	}
}

func TestAPathIsEditedByOpPhaseAndLayer(t *testing.T) {
	m, exact := onWebGPU(t, "llama"), must(ReadPath("exact"))
	row := must(BuiltinKernel("matvec_row")).Set("LANES", 4)
	edited := must(must(exact.Use(row, "down_proj", []int{1}, DecodePhase)).Set("kvDtype", "f16"))
	require.Equal(t, []PathChange{{"kvDtype", "f32", "f16"}, {"decode down_proj in layers [1]", "auto", "matvec_row LANES=4"}}, exact.Diff(edited))
	require.Equal(t, "f32", exact.Cache, "the original is unchanged")

	v := must(m.With(t.Context(), Path(edited)))
	require.Equal(t, []string{"matvec", "matvec_row"}, kernelsAt(must(v.Plan(t.Context(), DecodePhase)), "down_proj"))
	require.NotContains(t, kernelsAt(must(v.Plan(t.Context(), PrefillPhase)), "down_proj"), "matvec_row")
	require.Empty(t, edited.Diff(must(v.Path())))
	requireRuns(t, m, "llama", edited)
	require.Len(t, exact.Diff(must(edited.Use(nil, "linear", nil))), 1, "auto takes the kernel out again")

	for message, err := range map[string]error{
		`no op "down_prj"; did you mean down_proj`: errorOf(exact.Use(row, "down_prj", nil)),
		"does not fit there":                       errorOf(exact.Use(row, "attention", nil)),
		"cannot count back":                        errorOf(exact.Use(row, "linear", []int{-1})),
		`no setting "kvType"`:                      errorOf(exact.Set("kvType", "f16")),
		`kvDtype is f32 or f16, not "f8"`:          errorOf(exact.Set("kvDtype", "f8")),
		"got int":                                  errorOf(m.With(t.Context(), Path(3))),
	} {
		assert.ErrorContains(t, err, message)
	}
}

func TestAPathCarriesAPipeline(t *testing.T) {
	m := onWebGPU(t, "llama")
	skip := map[string]any{"overrides": []any{map[string]any{"layers": []int{1}, "steps": []any{map[string]any{"op": "noop"}}}}}
	v := must(m.With(t.Context(), Path(must(must(ReadPath("exact")).Set("pipeline", skip)))))
	want := must(m.Unembed(t.Context(), reference(fixture("llama"))["layer.0.layer_out"]))
	requireNear(t, want, must(v.Logits(t.Context(), text)), 1e-3)
	requireNear(t, want, must(must(v.With(t.Context(), Backend("cpu"))).Logits(t.Context(), text)), 1e-3, "and leaves it with a variant on the CPU")
}

func TestAPathPicksTheBackend(t *testing.T) {
	need(t, errorOf(FindDevice(device.WebGPU)))
	t.Setenv("DOPPLERNB_BACKEND", "cpu")
	m := must(Load(t.Context(), fixture("llama")))
	defer m.Close()
	require.Equal(t, "cpu", must(m.With(t.Context(), Path("exact"))).Device().Backend)
	require.Equal(t, "webgpu", must(m.With(t.Context(), Path("f16"))).Device().Backend)
	require.ErrorContains(t, errorOf(m.With(t.Context(), Backend("cpu"), Path("f16"))), "need the webgpu backend")
	require.ErrorContains(t, errorOf(m.Path()), "only the webgpu backend")
}

func TestASwapReloadsWeightsOnlyForAnotherFormat(t *testing.T) {
	m := onWebGPU(t, "llama")
	grown := func(id string) int64 {
		before := onFast.allocated()
		v := must(m.With(t.Context(), Path(id)))
		defer v.Close()
		must(v.Plan(t.Context(), DecodePhase))
		return v.Device().Allocated - before
	}
	require.Zero(t, grown("plain"))
	require.Positive(t, grown("weights-f32"))
}

func TestAnOverflowInF16IsRedoneAndTold(t *testing.T) {
	var warnings []string
	m := onWebGPU(t, "llama", Add("layer.0.ffn_out", tensor.Noise(1, 30).Mul(1e5)))
	half := must(m.With(t.Context(), Path("f16"), OnWarning(func(warning string) { warnings = append(warnings, warning) })))
	requireNear(t, must(m.Logits(t.Context(), text)), must(half.Logits(t.Context(), text)), 5e-3)
	require.Len(t, warnings, 1)
	require.Contains(t, warnings[0], "layer.0.")
	require.Equal(t, must(m.Generate(t.Context(), text, varied(MaxTokens(6))...)).Tokens, must(half.Generate(t.Context(), text, varied(MaxTokens(6))...)).Tokens)
}

func TestASavedPathGivesTheSamePlanInAFreshProcess(t *testing.T) {
	const variable = "DOPPLERNB_TEST_SAVED_PATH"
	describe := func(m *Model) string {
		return fmt.Sprint(must(m.Plan(t.Context(), DecodePhase)).Steps, forced(t.Context(), m, []int{2, 9, 40}, 2).Floats())
	}
	if file := os.Getenv(variable); file != "" {
		writeFile(t, filepath.Dir(file), "seen", describe(onWebGPU(t, "llama", Path(file))))
		return
	}
	need(t, errorOf(FindDevice(device.WebGPU)))
	wrong := must(Kernel(strings.Replace(product, "= sum;", "= 2.0 * sum;", 1)))
	m := onWebGPU(t, "llama", Use(must(Kernel(product)).Set("THREADS", 4), "layer.0.q_proj", DecodePhase), Use(wrong, "layer.1.ffn_out"))
	folder := t.TempDir()
	require.NoError(t, must(m.Path()).Save(filepath.Join(folder, "mine.json")))

	fresh := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^"+t.Name()+"$")
	fresh.Env = append(os.Environ(), variable+"="+filepath.Join(folder, "mine.json"))
	output, err := fresh.CombinedOutput()
	require.NoError(t, err, "%s", output)
	seen := string(must(os.ReadFile(filepath.Join(folder, "seen"))))
	require.Equal(t, describe(m), seen)
	require.Contains(t, seen, "custom map[THREADS:4]")
	require.Contains(t, seen, "custom_2")
}
