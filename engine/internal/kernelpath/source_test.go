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
