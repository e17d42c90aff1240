package webgpu

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// foreignHead is a path on which a kernel with plain bindings computes the logits, with a workgroup for each.
func foreignHead(t *testing.T) *kernelpath.Path {
	source, err := shader.ReadFile("../../../testdata/kernels/dense.wgsl")
	require.NoError(t, err)
	about := shader.Description{Signed: true, Op: "linear", Entry: "dense", Grid: []string{"N", "T"}, Lines: []string{
		"bind samples x", "bind filters w", "holds filters f16", "bind offsets bias", "bind result y",
		"uniform shape.sizes = T, N, K", "uniform shape.gain = 1",
	}}
	k, err := shader.Parse("dense", source+about.String())
	require.NoError(t, err)
	path, err := pathNamed(t, "exact").Use(kernelpath.Step{Tensor: "logits", Constants: map[string]any{"SIDE": 1.0}}, k)
	require.NoError(t, err)
	return path
}

func TestAForeignKernelGetsALargeMatrixInParts(t *testing.T) {
	for vocabulary, d := range map[int]*Device{2403: withBindingLimit(t, 32<<10), 66001: open(t)} {
		g, tokens := toy(t, vocabulary, -1), []int{0, 407}
		want := newPlayer(t, cpu.Open(), g, graph.Prefill, nil).logits(0, tokens...)
		const roundedWeights = 16 * 4 * 0x1p-11 // at worst, for 16 products of about 4
		assert.InDeltaSlice(t, want, newPlayer(t, d, g, graph.Prefill, foreignHead(t)).logits(0, tokens...), roundedWeights)
	}
}

func TestAWeightThatHalvesCannotHoldIsRefused(t *testing.T) {
	b := graph.NewBuilder(graph.Tokens)
	b.Linear(b.Input("x", 2), weights.FromFloats("loud", []float32{1, -70000}, 1, 2), nil, 1).As("logits")
	g, err := b.Graph()
	require.NoError(t, err)
	program, err := g.Specialise(graph.Request{Phase: graph.Decode, Keep: []string{"logits"}})
	require.NoError(t, err)
	_, err = open(t).On(foreignHead(t)).Compile(t.Context(), program)
	assert.ErrorContains(t, err, "it binds w as f16, which cannot hold the value -70000 of loud")
}

func TestAFeatureThatTheAdapterLacksIsNamed(t *testing.T) {
	k, err := shader.Parse("k", "//! grid 1\n@compute @workgroup_size(1) fn main() { _ = subgroupAdd(1.0h); }")
	require.NoError(t, err)
	module, err := k.Specialise(shader.Values{}, nil, false)
	require.NoError(t, err)
	d := &Device{gpu: &gpu.Device{Features: shader.F16}}
	d.gpu.Name, d.gpu.Runtime = "Old", gpu.Current
	assert.EqualError(t, d.checkFeatures(module), "kernel k, line 2: it uses subgroups (subgroupAdd), which the adapter Old lacks")
}
