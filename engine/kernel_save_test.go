package engine

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/tensor"
)

// tests/test_webgpu.py runs such folders.
func TestASavedKernelExpectsTheRightValuesEvenIfItIsWrong(t *testing.T) {
	m, ctx, folder := onWebGPU(t, "llama", ContextLength(64)), t.Context(), t.TempDir()
	const name = "layer.1.ffn_up"
	v := must(m.With(ctx, Use(must(Kernel(strings.Replace(product, "= sum;", "= 2.0 * sum;", 1))), name)))
	require.NoError(t, v.SaveKernel(ctx, folder, name, PrefillPhase, PromptTokens(5)))
	read := func(file string, rows, columns int) *tensor.Tensor {
		values := make([]float32, rows*columns)
		must(binary.Decode(must(os.ReadFile(filepath.Join(folder, file))), binary.LittleEndian, values))
		return tensor.New(values, rows, columns)
	}
	w := must(tensor.ReadAll(filepath.Join(fixture("llama"), "model.safetensors")))["model.layers.1.mlp.up_proj.weight"]
	require.Equal(t, w.Floats(), read("w.bin", 21, 30).Floats())
	requireNear(t, read("x.bin", 5, 30).MatMul(w.Transpose(0, 1)), read("y.expected.bin", 5, 21), 1e-5)
	require.Contains(t, string(must(os.ReadFile(filepath.Join(folder, "kernel.wgsl")))), "= 2.0 * sum;")

	require.ErrorContains(t, v.SaveKernel(ctx, folder, name, DecodePhase, Depth(64)), "leaves no room")
	require.ErrorContains(t, v.SaveKernel(ctx, folder, "layer.*.ffn_up", DecodePhase), "is a pattern")
	require.NoError(t, m.SaveKernel(ctx, folder, "layer.0.attn_out", DecodePhase))
	require.NoFileExists(t, filepath.Join(folder, "w.bin"))
}
