package webgpu

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend/contract"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// A layer with no roles, and with its nodes in an order that no built-in family has, is fused as theirs are.
func TestFusionGoesByOpsAndShapes(t *testing.T) {
	b := graph.NewBuilder(graph.Tokens)
	matrix := func(seed uint64, rows, columns int) *weights.Tensor { return noise(seed, 0.3, rows, columns) }
	x := b.Lookup(graph.Lookup{Table: matrix(1, 50, 16), Scale: 1})
	rope := graph.RoPE{Frequencies: []float32{1, 0.1, 0.01, 0.001}, Scale: 1}

	q := b.RoPE(b.Linear(x, matrix(2, 16, 16), nil, 2, 8), rope)
	adapter := b.Linear(b.Scale(b.Linear(x, matrix(3, 2, 16), nil, 2), 2), matrix(4, 8, 2), nil, 1, 8)
	v, k := b.Linear(x, matrix(5, 8, 16), nil, 1, 8), b.Linear(x, matrix(6, 8, 16), nil, 1, 8)
	values := b.Append(b.Add(v, adapter), "values", 0)
	keys := b.Append(b.RoPE(k, rope), "keys", 0)
	heads := b.Attention(q, keys, values, graph.Attention{Scale: 0.5})
	b.Linear(b.Pick(heads), matrix(7, 50, 16), nil, 50).As("logits")
	g, err := b.Graph()
	require.NoError(t, err)

	twin, err := newDevice(open(t).gpu, "discrete-gpu")
	require.NoError(t, err)
	path, err := inFloats(t).Set("kvDtype", "f32")
	require.NoError(t, err)
	p := newPlayer(t, twin, g, graph.Prefill, path)
	var kernels []string
	for _, step := range p.plan.Steps(graph.MaxRows, 1) {
		kernels = append(kernels, step.Kernel)
	}
	require.Equal(t, []string{
		"lookup", "matmul_qkv", "matmul_tiled", "activate", "matmul_tiled", "rope_append", "attention_tiled", "pick", "matvec",
	}, kernels)
	tokens := []int{3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8}
	require.InDeltaSlice(t, newPlayer(t, cpu.Open(), g, graph.Prefill, nil).logits(0, tokens...), p.logits(0, tokens...), 1e-4)
}

func TestAModuleCostsDecodeFewLaunchesAndNoSubmissions(t *testing.T) {
	scheduleOf := func(name string) *schedule {
		compiled, err := open(t).On(inFloats(t)).Compile(t.Context(), contract.Named(cases(), name)[0].Program(graph.Decode))
		require.NoError(t, err)
		defer compiled.Close()
		return compiled.(*plan).schedules[size{}]
	}
	biased := scheduleOf("primitive/biased").steps
	require.Equal(t, "matvec", biased[len(biased)-1].kernel.Name)
	require.False(t, scheduleOf("primitive/functions").followsKeys)
	require.False(t, scheduleOf("primitive/reduce").followsKeys)
	require.True(t, scheduleOf("primitive/by_key").followsKeys)
}
