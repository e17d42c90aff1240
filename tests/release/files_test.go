package release

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// contents is what the release had in memory when it saved the files.
type contents struct {
	Prompt string
	Path   engine.KernelPath
	Traces map[string]traceContents
}

type traceContents struct {
	Tokens  []int
	Pieces  []string
	Tensors []tensorContents
}

type tensorContents struct {
	Name, Digest     string
	Shape, Positions []int
}

func expected(t *testing.T) (saved contents) {
	require.NoError(t, json.Unmarshal([]byte(read(t, "expected.json")), &saved))
	return saved
}

func TestTensorsOpen(t *testing.T) {
	named, err := tensor.ReadAll(fixture("tensors.safetensors"))
	require.NoError(t, err)
	require.Len(t, named, 2)
	assert.Equal(t, []float32{0, 1, 2, 3}, named["range"].Floats())

	for _, x := range []*tensor.Tensor{named["x"], readTensor(t, "tensor.npy"), readTensor(t, "tensor.safetensors")} {
		assert.Equal(t, []int{2, 1, 3}, x.Shape())
		assert.Equal(t, []float32{0, -1.5, 1e-40, math.MaxFloat32, float32(math.Inf(-1)), math.Pi}, x.Floats())
	}
}

func TestTracesOpen(t *testing.T) {
	traces := expected(t).Traces
	require.Len(t, traces, 3)
	for file, want := range traces {
		trace := readTrace(t, file)
		got := traceContents{Tokens: trace.Tokens, Pieces: trace.Pieces}
		for _, name := range trace.Names() {
			x, err := trace.Get(name)
			require.NoError(t, err)
			positions, err := trace.Positions(name)
			require.NoError(t, err)
			digest := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, x.Floats())))
			got.Tensors = append(got.Tensors, tensorContents{name, digest, x.Shape(), positions})
		}
		assert.Equal(t, want, got, file)
	}
}

// The weights come from the release's cache and the values from its trace, so each vouches for the other.
func TestACachedModelAgreesWithItsTrace(t *testing.T) {
	m := loadCached(t, "cpu")
	saved := readTrace(t, "generation.safetensors")
	requireGenerates(t, m, saved)

	// The file says where its prompt ends, which shows in the positions that Compare decodes.
	decoded := map[int]bool{}
	watch := func(x *tensor.Tensor, at engine.Site) *tensor.Tensor {
		if at.Phase == engine.DecodePhase {
			decoded[at.Start] = true
		}
		return x
	}
	watched, err := m.With(t.Context(), engine.Patch("layer.1.layer_out", watch))
	require.NoError(t, err)
	defer watched.Close()
	comparison, err := engine.Compare(t.Context(), saved, watched, nil)
	require.NoError(t, err)
	require.NoError(t, comparison.Require())
	assert.Len(t, comparison.Tensors, 2*len(saved.Names()), "each is compared in both phases")
	assert.Equal(t, map[int]bool{10: true, 11: true, 12: true}, decoded)
}

func TestACachedVAEAgreesWithItsTrace(t *testing.T) {
	useCache(t)
	vae, err := engine.LoadVAE(t.Context(), "release/vae", engine.Backend("cpu"))
	require.NoError(t, err)
	defer vae.Close()

	saved := readTrace(t, "vae.safetensors")
	comparison, err := engine.Compare(t.Context(), saved, vae, readTensor(t, "latents.npy"))
	require.NoError(t, err)
	require.NoError(t, comparison.Require())
	assert.Len(t, comparison.Tensors, len(saved.Names()))
}

// Only the list in dopplernb-names-v1 has this file's name.
func TestTheCacheKnowsWhatItLacks(t *testing.T) {
	useCache(t)
	_, err := engine.Load(t.Context(), "release/llama:Q8_0", engine.Backend("cpu"))
	assert.ErrorContains(t, err, "absent-Q8_0.gguf")
}

func TestAKernelPathOpens(t *testing.T) {
	path, err := engine.ReadPath(fixture("path.json"))
	require.NoError(t, err)
	want := expected(t).Path
	want.Arithmetic = "f32" // the release has no such field, and its paths must never round
	assert.EqualExportedValues(t, want, *path)
}

// One of the user's kernels triples its result, so no other kernel gives the saved logits.
func TestAKernelPathRunsTheUsersKernels(t *testing.T) {
	if _, err := engine.FindDevice("webgpu"); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	m := loadCached(t, "webgpu", engine.Path(fixture("path.json")))
	requireGenerates(t, m, readTrace(t, "on_path.safetensors"))

	for _, phase := range []engine.Phase{engine.PrefillPhase, engine.DecodePhase} {
		plan, err := m.Plan(t.Context(), phase)
		require.NoError(t, err)
		launches := map[string]int{}
		for _, step := range plan.Steps {
			launches[step.Kernel]++
		}
		assert.Equal(t, 1, launches["louder"], phase)
		assert.Equal(t, m.Config.Layers, launches["my_attention"], phase)
	}
}

// requireGenerates checks tokens and logits, through prefill and three decode steps.
func requireGenerates(t *testing.T, m *engine.Model, saved *engine.Trace) {
	options := []engine.Option{engine.MaxTokens(4), engine.EndTokens(), engine.Temperature(0), engine.Keep("logits")}
	generation, err := m.Generate(t.Context(), expected(t).Prompt, options...)
	require.NoError(t, err)
	require.Len(t, generation.Tokens, 4)
	require.Equal(t, saved.Tokens, generation.Trace.Tokens)

	want, err := saved.Get("logits")
	require.NoError(t, err)
	got, err := generation.Trace.Get("logits")
	require.NoError(t, err)
	require.Equal(t, want.Shape(), got.Shape())
	require.InDeltaSlice(t, want.Floats(), got.Floats(), 1e-3*want.Abs().Max().Item())
}

func useCache(t *testing.T) {
	t.Setenv("HF_HUB_CACHE", unpack(t, "cache"))
	t.Setenv("HF_HUB_OFFLINE", "1")
}

func loadCached(t *testing.T, backend string, options ...engine.Option) *engine.Model {
	useCache(t)
	m, err := engine.Load(t.Context(), "release/llama", append(options, engine.Backend(backend))...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m
}

func readTensor(t *testing.T, name string) *tensor.Tensor {
	x, err := tensor.Read(fixture(name))
	require.NoError(t, err)
	return x
}

func readTrace(t *testing.T, name string) *engine.Trace {
	trace, err := engine.ReadTrace(fixture(name))
	require.NoError(t, err)
	return trace
}
