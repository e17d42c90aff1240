package tensor

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// saved is the path of a file that testdata/generate_files.py wrote.
func saved(name string) string { return filepath.Join("testdata", "files", name) }

func contentOf(t testing.TB, name string) []byte {
	content, err := os.ReadFile(saved(name))
	require.NoError(t, err)
	return content
}

func TestEveryKindAndLayoutReadsAsInPyTorch(t *testing.T) {
	var expected map[string]struct {
		Shape  []int
		Values []float32
	}
	require.NoError(t, json.Unmarshal(contentOf(t, "expected.json"), &expected))
	reader := Reader{OnWarning: func(message string) { t.Error(message) }}
	for file, count := range map[string]int{
		"zip.pt": 21, "repacked.pt": 21, "protocol5.pt": 18, "legacy.bin": 18,
		"kinds.sft": 15, "stored.npz": 11, "compressed.npz": 11,
	} {
		all, err := reader.ReadAll(saved(file))
		require.NoError(t, err)
		assert.Len(t, all, count, file)
		for name, x := range all {
			assert.Equal(t, expected[name].Shape, append([]int{}, x.shape...), "%s %s", file, name)
			assert.Equal(t, expected[name].Values, x.data, "%s %s", file, name)
		}
	}
}

func TestReadFindsTheOneTensor(t *testing.T) {
	want := Range(24).Sub(5).Reshape(2, 3, 4)
	for _, file := range []string{"one.pt", "one.npz", "one.latent"} {
		got, err := Read(saved(file))
		require.NoError(t, err)
		assert.Equal(t, want, got, file)
	}
	all, err := ReadAll(saved("training.ckpt"))
	require.NoError(t, err)
	assert.Len(t, all, 3)
	assert.Equal(t, want, all["moments.0.0,1"])
	assert.Contains(t, all, "state_dict.bias")
}

func TestNumPyArraysInAPyTorchFileAreTensors(t *testing.T) {
	grid := Range(24).Sub(5).Reshape(2, 3, 4)
	for _, file := range []string{"numpy.pt", "numpy5.pt", "numpy.bin"} {
		all, err := ReadAll(saved(file))
		require.NoError(t, err)
		assert.Len(t, all, 6)
		for _, name := range []string{"plain", "fortran", "big", "tensor"} {
			assert.Equal(t, grid, all[name], "%s %s", file, name)
		}
		assert.Equal(t, []int{0}, all["empty"].shape)
		assert.Equal(t, []float32{200, 70000}, all["rng.1"].data)
	}
}

func TestLabelsInAnArchiveAreLeftOutWithAWarning(t *testing.T) {
	var warnings []string
	x, err := Reader{OnWarning: func(message string) { warnings = append(warnings, message) }}.Read(saved("labelled.npz"))
	require.NoError(t, err)
	assert.Equal(t, Range(24).Sub(5).Reshape(2, 3, 4), x)
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[0], "left out its member names.npy")
	assert.Contains(t, warnings[1], "left out its member settings.npy")
}

func TestRoundedIntegersGetAWarning(t *testing.T) {
	for _, file := range []string{"large.pt", "large.safetensors", "large.npy", "large.npz"} {
		var warnings []string
		x, err := Reader{OnWarning: func(message string) { warnings = append(warnings, message) }}.Read(saved(file))
		require.NoError(t, err)
		assert.Equal(t, []float32{1 << 24, 1 << 24, -1 << 24, 1 << 40, 1 << 63}, x.data)
		require.Len(t, warnings, 1)
		assert.Contains(t, warnings[0], file+": 3 of the 5 values")
	}
}

func TestWhatIsNotPlainTensorsIsRefused(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 30))
	for file, message := range map[string]string{
		"command.pt":  `needs the Python code "posix.system"`,
		"module.pt":   "torch.nn.modules.linear.Linear",
		"sparse.pt":   "_rebuild_sparse_tensor",
		"complex.pt":  "has type complex64",
		"negated.pt":  "stored negated",
		"vast.pt":     "expanding it to shape [1048576 1048576] takes about",
		"objects.pt":  "a NumPy array of Python objects",
		"objects.npz": "only floats, integers and booleans",
	} {
		_, err := ReadAll(saved(file))
		assert.ErrorContains(t, err, message)
		assert.ErrorContains(t, err, file)
	}
	assert.NoFileExists(t, "ran")
	for _, name := range []string{"zip.pt", "legacy.bin", "compressed.npz"} {
		content, file := contentOf(t, name), filepath.Join(t.TempDir(), name)
		for _, length := range []int{40, len(content) / 2, len(content) - 1} {
			require.NoError(t, os.WriteFile(file, content[:length], 0o600))
			_, err := ReadAll(file)
			assert.ErrorContains(t, err, "truncated", "%s cut at %d", name, length)
		}
	}
}

func TestAResultLargerThanMemoryIsRefused(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 30))
	const n = 50_000
	row := Range(n)
	column := row.Unsqueeze(1)
	const tail = ": a result of shape [50000 50000] takes about 9536 MB, and GOMEMLIMIT allows 1024 MB"
	for operation, run := range map[string]func(){
		"MatMul": func() { column.MatMul(row.Unsqueeze(0)) },
		"Full":   func() { Full(0, n, n) },
		"Noise":  func() { Noise(0, n, n) },
		"Take":   func() { column.Take(1, make([]int, n)) },
		"Sum":    func() { Full(0, n, 0, n).Sum(1) },
	} {
		assert.PanicsWithError(t, "tensor: "+operation+tail, run)
	}
}

func TestABroadcastingSlipIsRefusedThoughItWouldFit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(24 << 20))
	row := Range(1600)
	assert.PanicsWithError(t, "tensor: Sub of shapes [1600] and [1600 1]: a result of shape [1600 1600] takes about 9 MB, "+
		"and GOMEMLIMIT allows 24 MB; one that stretches both operands may take a third of that, so check their shapes",
		func() { row.Sub(row.Unsqueeze(1)) })
	assert.EqualValues(t, -1599, Full(0, 1600, 1600).Add(row).Sub(row.Unsqueeze(1)).At(-1, 0), "one at a time")
}

// FuzzFiles covers the readers of .npz and of PyTorch's archives and pickles.
func FuzzFiles(f *testing.F) {
	for _, name := range []string{
		"one.pt", "one.npz", "training.ckpt", "legacy.bin", "repacked.pt", "kinds.sft", "numpy.bin", "labelled.npz",
	} {
		f.Add(contentOf(f, name))
	}
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(256 << 20))
	file := filepath.Join(f.TempDir(), "x")
	f.Fuzz(func(t *testing.T, content []byte) {
		require.NoError(t, os.WriteFile(file, content, 0o600))
		all, _ := ReadAll(file)
		for _, x := range all {
			require.Len(t, x.data, product(x.shape))
		}
	})
}
