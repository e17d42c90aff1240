package kernelpath

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

const (
	usersKernel    = "//! op linear\r\n//! grid N, T\r\n@compute fn main() {}"
	dopplersKernel = "@compute fn main() {}"
)

func write(t *testing.T, name, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(t, os.WriteFile(name, []byte(text), 0o644))
}

// openWith opens a path in a folder of its own, which has these kernels for q_proj and k_proj.
func openWith(t *testing.T, q, k string) (*Path, error) {
	write(t, "paths/p.json", fmt.Sprintf(`{"id": "p", "activationDtype": "f32", "decode": {"steps": [
		{"op": "q_proj", "kernel": %q}, {"op": "k_proj", "kernel": %q}]}}`, q, k))
	return Open("paths/p.json")
}

func TestAStepRunsTheFileThatItNames(t *testing.T) {
	for _, test := range []struct{ file, written string }{
		{"paths/mine/matmul_f32.wgsl", "./mine/matmul_f32.wgsl"},
		{"mine/matmul_f32.wgsl", "./mine/matmul_f32.wgsl"},
		{"mine/matmul_f32.wgsl", "../mine/matmul_f32.wgsl"},
		{"mine/matmul_f32.wgsl", "$PWD/mine/matmul_f32.wgsl"},
		{"paths/kernels/matmul_f32.wgsl", "kernels/matmul_f32.wgsl"},
		{"paths/matmul_f32.wgsl", "matmul_f32.wgsl"},
		{"paths/mine/matvec", "mine/matvec"},
		{"paths/new.wgsl", "new.wgsl"},
	} {
		t.Chdir(t.TempDir())
		write(t, test.file, "\ufeff"+usersKernel)
		p, err := openWith(t, os.ExpandEnv(test.written), "matmul_f32")
		require.NoError(t, err, test)
		for _, p := range []*Path{p, parse(t, string(p.JSON()))} {
			rule := p.Choose(graph.Decode, linear("q_proj", 0))
			assert.True(t, rule.Custom, test)
			assert.Equal(t, usersKernel, rule.Kernel.Source, test)
			assert.Equal(t, "matmul_16x16", p.Choose(graph.Decode, linear("k_proj", 0)).Choice(), test)
		}
	}
}

func TestFilesOfOneNameStayApart(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "a/k.wgsl", usersKernel)
	write(t, "b/k.wgsl", usersKernel+"// b")
	p, err := openWith(t, "a/k.wgsl", "b/k.wgsl")
	require.NoError(t, err)
	assert.Equal(t, usersKernel, p.Choose(graph.Decode, linear("q_proj", 0)).Kernel.Source)
	assert.Equal(t, usersKernel+"// b", p.Choose(graph.Decode, linear("k_proj", 0)).Kernel.Source)
}

func TestNoStandInSilentlyReplacesAFile(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "paths/theirs/matmul_f32.wgsl", dopplersKernel)
	write(t, "paths/empty/matmul_f32.wgsl", "")
	write(t, "paths/matmul_f16.wgsl", "//! gird N")
	for written, want := range map[string]string{
		"./mine/matmul_f32.wgsl":    "./mine/matmul_f32.wgsl was not found",
		"./kernels/matmul_f32.wgsl": "./kernels/matmul_f32.wgsl was not found",
		"mine/matvec":               "mine/matvec was not found",
		"theirs/matmul_f32.wgsl":    "cannot run the file paths/theirs/matmul_f32.wgsl",
		"empty/matmul_f32.wgsl":     "cannot run the file paths/empty/matmul_f32.wgsl",
		"matmul_f16.wgsl":           "cannot run the file paths/matmul_f16.wgsl",
		"./theirs":                  "not a regular file",
	} {
		_, err := openWith(t, written, Auto)
		assert.ErrorContains(t, err, want)
	}

	write(t, "paths/matmul_f32.wgsl", dopplersKernel)
	p, err := openWith(t, "matmul_f32.wgsl", "src/gpu/kernels/matmul_f32.wgsl")
	require.NoError(t, err)
	assert.Contains(t, strings.Join(p.Conflicts(&graph.Graph{}), "\n"), "does not run the file paths/matmul_f32.wgsl")
}

func TestAFilesEntryIsOneThatItLaunches(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "k.wgsl", usersKernel)
	open := func(entry string) error {
		write(t, "p.json", fmt.Sprintf(`{"id": "p", "activationDtype": "f32", "decode": {"steps": [
			{"op": "q_proj", "kernel": "k.wgsl", "entry": %q}]}}`, entry))
		_, err := Open("p.json")
		return err
	}
	assert.NoError(t, open("main"))
	assert.ErrorContains(t, open("main_vec4"), `does not launch the entry "main_vec4"`)
}

func TestAManifestReadsNoFile(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "mine/matmul_f32.wgsl", usersKernel)
	_, err := FromManifest([]byte(`{"execution": {"steps": [{"op": "q_proj", "kernel": "mine/matmul_f32.wgsl"}]}}`))
	require.ErrorContains(t, err, "mine/matmul_f32.wgsl was not found")
}

// product has the interface of Doppler's products, and the constants that tell its grid.
func product(constants, size string) string {
	return constants + `
struct U { M: u32, N: u32, K: u32, alpha: f32, transpose_b: u32 }
@group(0) @binding(0) var<uniform> u: U;
@group(0) @binding(1) var<storage, read> A: array<f32>;
@group(0) @binding(2) var<storage, read> B: array<f32>;
@group(0) @binding(3) var<storage, read_write> C: array<f32>;
@compute @workgroup_size(` + size + `) fn main() {}`
}

func TestAPathTakesItsKernelsFromAFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "theirs/matmul_gemv.wgsl", product("override WORKGROUP_SIZE: u32 = 8;", "WORKGROUP_SIZE, 1, 1"))
	write(t, "theirs/MATMUL_F16W_F32A.wgsl", product("override TILE_SIZE: u32 = 8;", "TILE_SIZE, TILE_SIZE"))
	write(t, "theirs/rmsnorm.wgsl", dopplersKernel)
	start := parse(t, `{"id": "p", "activationDtype": "f32", "postLayer": [{"op": "lm_head", "kernel": "matmul_gemv.wgsl"}],
		"decode": {"steps": [{"op": "input_norm", "kernel": "rmsnorm.wgsl"}, {"op": "q_proj", "kernel": "matmul_gemv.wgsl"},
		{"op": "k_proj", "kernel": "matmul_f16w_f32a.wgsl"}, {"op": "v_proj", "kernel": "matmul_f16_tiled.wgsl"}]}}`)
	before := string(start.JSON())
	p, err := start.KernelsFrom("theirs")
	require.NoError(t, err)
	assert.Equal(t, before, string(start.JSON()))
	assert.Contains(t, p.Conflicts(&graph.Graph{})[0], "keeps our stand-ins for rmsnorm.wgsl")
	for _, p := range []*Path{p, parse(t, string(p.JSON()))} {
		assert.Equal(t, "f16", p.Weights)
		for role, want := range map[string][2]string{
			"q_proj":  {"stands for Doppler's matmul_gemv.wgsl", "runs the file theirs/matmul_gemv.wgsl"},
			"lm_head": {"stands for Doppler's matmul_gemv.wgsl", "runs the file theirs/matmul_gemv.wgsl"},
			"k_proj":  {"runs the file theirs/MATMUL_F16W_F32A.wgsl", "runs the file theirs/MATMUL_F16W_F32A.wgsl"},
			"v_proj":  {"stands for Doppler's matmul_f16_tiled.wgsl", "stands for Doppler's matmul_f16_tiled.wgsl"},
		} {
			n := linear(role, 0)
			assert.Equal(t, want, [2]string{p.Choose(graph.Prefill, n).Note, p.Choose(graph.Decode, n).Note}, role)
		}
	}

	named, err := openWith(t, "../theirs/matmul_gemv.wgsl", Auto)
	require.NoError(t, err)
	assert.Equal(t, "runs the file theirs/matmul_gemv.wgsl", named.Choose(graph.Decode, linear("q_proj", 0)).Note)
	_, err = start.KernelsFrom("paths")
	assert.ErrorContains(t, err, "paths has no product that kernel path p could run")
	write(t, "theirs/matmul_gemv.wgsl", "fn main() {")
	_, err = start.KernelsFrom("theirs")
	assert.ErrorContains(t, err, "cannot run the file theirs/matmul_gemv.wgsl: kernel matmul_gemv, line 1")
}
