package engine

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

const (
	fixtures = "internal/arch/testdata"
	smolLM2  = "HuggingFaceTB/SmolLM2-135M-Instruct"
	text     = "The quick brown fox, 1" // the fixtures' own, of 23 tokens
)

var greedy = backend.Sampling{TopP: 1, Penalty: 1}

func fixture(name string) string { return filepath.Join(fixtures, "models", name) }

func fixtureNames(t *testing.T, kind string) []string {
	entries, err := os.ReadDir(filepath.Join(fixtures, kind))
	require.NoError(t, err)
	require.NotEmpty(t, entries)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func fullSize() bool { return os.Getenv("DOPPLERNB_TEST_FULL") == "1" }

// need skips a test that lacks a driver or a model, except in CI, where it fails.
func need(t testing.TB, err error) {
	t.Helper()
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
}

// must takes a call's results, and gives its value. An error fails the test by a panic that shows the line.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

// target is a way to run a model, and how near to transformers it promises to be.
type target struct {
	name, backend string
	exact         bool
	tolerance     float64
}

var (
	onCPU   = target{"cpu", device.CPU, false, 1e-3}
	onXLA   = target{"xla", device.XLA, false, 1e-3}
	onExact = target{"webgpu-exact", device.WebGPU, true, 1e-3}
	onFast  = target{"webgpu", device.WebGPU, false, 5e-3}

	everyTarget = []target{onCPU, onXLA, onExact, onFast}
	mainTargets = []target{onCPU, onFast}
)

func each(t *testing.T, targets []target, test func(*testing.T, target)) {
	for _, on := range targets {
		t.Run(on.name, func(t *testing.T) {
			need(t, errorOf(FindDevice(on.backend)))
			test(t, on)
		})
	}
}

// exhaustive reports whether to run even what takes a software driver many minutes: at full size, on a real GPU.
func exhaustive() bool { return fullSize() && errorOf(device.Choice{RequireGPU: true}.Open()) == nil }

// large leaves out the targets that make a test slow, as far as the tests' size asks.
func large(quick ...target) []target {
	switch {
	case exhaustive():
		return everyTarget
	case fullSize():
		return mainTargets
	}
	return quick
}

func (on target) options() []Option {
	if on.exact {
		return []Option{Backend(on.backend), Path("exact")}
	}
	return []Option{Backend(on.backend)}
}

func (on target) load(t testing.TB, source string, options ...Option) *Model {
	t.Helper()
	m, err := Load(t.Context(), source, append(on.options(), options...)...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m
}

// download returns the folder of a released model.
func download(t testing.TB, id string) string {
	path, err := checkpoint.Fetch(t.Context(), id, checkpoint.Options{})
	need(t, err)
	return path
}

// copyFixture returns a folder of a fixture's files, which the test may change.
func copyFixture(t *testing.T, name string) string {
	folder := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.CopyFS(folder, os.DirFS(fixture(name))))
	return folder
}

func writeFile(t *testing.T, folder, name, content string) {
	require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
}

func reference(folder string) map[string]*tensor.Tensor {
	return must(tensor.ReadAll(filepath.Join(folder, "expected", "reference.safetensors")))
}

func ints(x *tensor.Tensor) []int {
	var ids []int
	for _, value := range x.Floats() {
		ids = append(ids, int(value))
	}
	return ids
}

// gap is the largest difference, relative to the largest finite value wanted. It is NaN if anything is.
func gap(t testing.TB, want, got *tensor.Tensor) float64 {
	t.Helper()
	require.Equal(t, want.Shape(), got.Shape())
	var worst, largest float64
	values := got.Floats()
	for i, value := range want.Floats() {
		if value != values[i] {
			worst = max(worst, math.Abs(float64(value-values[i])))
		}
		if !math.IsInf(float64(value), 0) {
			largest = max(largest, math.Abs(float64(value)))
		}
	}
	return worst / max(largest, math.SmallestNonzeroFloat32)
}

func requireNear(t testing.TB, want, got *tensor.Tensor, tolerance float64, what ...any) float64 {
	t.Helper()
	difference := gap(t, want, got)
	require.True(t, difference <= tolerance, "%s is off by %.3g, which is more than %.3g", fmt.Sprint(what...), difference, tolerance)
	return difference
}

// forced returns the logits of ids, of which those after the first prefill go through cached decode, one at a time.
func forced(ctx context.Context, m *Model, ids []int, prefill int) *tensor.Tensor {
	recorder, run := runner.NewRecorder(nil, len(ids)), m.model.Runner.Begin(runner.Text(ids), runner.Listener{})
	defer run.End()
	work := runner.Work{Keep: []string{arch.Logits}, Observe: recorder.Observe}
	err := run.Feed(ctx, prefill, work)
	if work.Phase = DecodePhase; err == nil {
		err = run.Finish(ctx, work)
	}
	return must(recorder.Record(m.model.Graph.Node(arch.Logits), len(ids)), err).Tensor()
}

func identity(x *tensor.Tensor, _ Site) *tensor.Tensor { return x }
