// Package checkpointtest gives the tests of file formats tiny GGUF models, and what transformers
// and llama.cpp compute with them. testdata/generate.py says how they were made.
package checkpointtest

import (
	"archive/zip"
	"bytes"
	_ "embed" // for the archive
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

//go:embed testdata/fixtures.zip
var fixtures []byte

// Unpack returns a new folder with the fixtures: models, tokenizers and split.
func Unpack(t testing.TB) string {
	archive, err := zip.NewReader(bytes.NewReader(fixtures), int64(len(fixtures)))
	require.NoError(t, err)
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, archive))
	return folder
}

// Read returns a file's contents.
func Read(t testing.TB, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

// Write puts files in a folder, and returns the folder.
func Write(t testing.TB, folder string, files map[string]string) string {
	for name, contents := range files {
		path := filepath.Join(folder, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(contents), 0o600))
	}
	return folder
}

// Expected is the last rows of a named tensor, when a model is given Tokens.
type Expected struct {
	Tokens []int
	Name   string
	Values []float32
}

// FromTransformers returns what one of the unpacked models should compute.
func FromTransformers(t *testing.T, unpacked, model string) (expected Expected) {
	require.NoError(t, jsonfile.Read(filepath.Join(unpacked, "models", model+".json"), &expected))
	return expected
}

// Run loads a model on the CPU. It returns the largest error, relative to the largest expected value, and any warnings.
func (e Expected) Run(t *testing.T, source string, options ...engine.Option) (distance float64, warnings []string) {
	warn := engine.OnWarning(func(warning string) { warnings = append(warnings, warning) })
	model, err := engine.Load(t.Context(), source, append(options, engine.Backend("cpu"), warn)...)
	require.NoError(t, err)
	defer model.Close()
	trace, err := model.Trace(t.Context(), e.Tokens, e.Name)
	require.NoError(t, err)
	result, err := trace.Get(e.Name)
	require.NoError(t, err)

	got := result.Floats()
	require.NotEmpty(t, e.Values)
	var worst, largest float64
	for i, value := range got[len(got)-len(e.Values):] {
		worst, largest = max(worst, math.Abs(float64(value-e.Values[i]))), max(largest, math.Abs(float64(e.Values[i])))
	}
	return worst / largest, warnings
}

// Require checks that a model computes the expected values, to rounding and without a warning.
func (e Expected) Require(t *testing.T, source string, options ...engine.Option) {
	distance, warnings := e.Run(t, source, options...)
	require.Empty(t, warnings)
	require.True(t, distance < 1e-4, "the values differ by %.2g of the largest", distance)
}

// RequireReadable decodes every tensor of a file that a fuzzer got past its reader.
func RequireReadable(t testing.TB, set *weights.Set) {
	for _, name := range set.Names() {
		tensor, err := set.Get(name)
		require.NoError(t, err)
		require.Len(t, tensor.Floats(), tensor.Rows()*tensor.Columns())
	}
}
