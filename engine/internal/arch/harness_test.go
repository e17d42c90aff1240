package arch

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// tolerance is relative to a tensor's largest value. It is far below the promised 1e-3, so that a slip in a constant shows.
const tolerance = 5e-5

type tensors = map[string][]float32

func modelFolder(name string) string { return filepath.Join("testdata", "models", name) }

func folders(t testing.TB, parent string) []string {
	entries, err := os.ReadDir(filepath.Join("testdata", parent))
	require.NoError(t, err)
	require.NotEmpty(t, entries)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func openSet(t testing.TB, path string) *weights.Set {
	set, err := weights.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, set.Close()) })
	return set
}

func open(t testing.TB, name string) Source {
	config, err := os.ReadFile(filepath.Join(modelFolder(name), "config.json"))
	require.NoError(t, err)
	pooling, err := ReadPooling(modelFolder(name))
	require.NoError(t, err)
	return Source{Config: config, Weights: openSet(t, modelFolder(name)), Pooling: pooling}
}

func mustBuild(t *testing.T, source Source) *Model {
	t.Helper()
	model, err := Build(source)
	require.NoError(t, err)
	return model
}

// absent, as a value for edited, removes the key.
type absent struct{}

// edited returns a JSON object with some keys changed.
func edited(t *testing.T, data []byte, changes map[string]any) []byte {
	var object map[string]any
	require.NoError(t, json.Unmarshal(data, &object))
	maps.Copy(object, changes)
	maps.DeleteFunc(object, func(_ string, value any) bool { return value == absent{} })
	data, err := json.Marshal(object)
	require.NoError(t, err)
	return data
}

// rewritten returns a set of what change makes of each tensor that can be read.
func rewritten(set *weights.Set, change func(*weights.Tensor) []*weights.Tensor) *weights.Set {
	result := weights.NewSet(set.Source)
	for _, name := range set.Names() {
		if tensor, err := set.Get(name); err == nil {
			for _, changed := range change(tensor) {
				result.Put(changed)
			}
		}
	}
	return result
}

// reference returns the tokens of a fixture, and the tensors that transformers computed from them.
func reference(t *testing.T, folder string) (tokens []int, want map[string]*weights.Tensor) {
	want = readTensors(filepath.Join(folder, "expected", "reference.safetensors"))
	for _, token := range want["tokens"].Floats() {
		tokens = append(tokens, int(token))
	}
	require.NotEmpty(t, tokens)
	delete(want, "tokens")
	return tokens, want
}

// run feeds the first prefill tokens as one batch and the rest one at a time, and returns the named tensors' rows.
func run(t *testing.T, model *Model, tokens []int, prefill int, names ...string) tensors {
	t.Helper()
	device, got := cpu.Open(), tensors{}
	session := device.NewSession()
	defer session.Close()
	for start, phase := 0, graph.Prefill; start < len(tokens); phase = graph.Decode {
		program, err := model.Graph.Specialise(graph.Request{Phase: phase, Keep: names})
		require.NoError(t, err)
		plan, err := device.Compile(t.Context(), program)
		require.NoError(t, err)

		batch := &backend.Batch{Start: start, Observe: func(node *graph.Node, data []float32) error {
			for _, name := range program.Kept[node] {
				got[name] = append(got[name], data...)
			}
			return nil
		}}
		for end := max(prefill, start+1); start < end; start++ {
			row := backend.Row{Token: tokens[start], Position: [3]int{start, start, start}, End: start + 1}
			if !model.Graph.Causal {
				row.End = len(tokens)
			}
			batch.Rows, batch.Picks = append(batch.Rows, row), append(batch.Picks, len(batch.Rows))
		}
		batch.Ends = []int{len(batch.Rows) - 1}
		require.NoError(t, plan.Run(t.Context(), session, batch))
		plan.Close()
	}
	return got
}

// logits runs a source on the fixtures' tokens, through both prefill and decode.
func logits(t *testing.T, source Source) []float32 {
	t.Helper()
	tokens, _ := reference(t, modelFolder("llama"))
	return run(t, mustBuild(t, source), tokens, 9, "logits")["logits"]
}

func referenceLogits(t *testing.T, folder string) []float32 {
	_, want := reference(t, folder)
	return want["logits"].Floats()
}

// distance is the largest difference, relative to want's largest value. It is NaN if any value is.
func distance(t *testing.T, want, got []float32) float64 {
	t.Helper()
	require.Len(t, got, len(want))
	var worst, largest float64
	for i := range want {
		worst, largest = max(worst, math.Abs(float64(want[i]-got[i]))), max(largest, math.Abs(float64(want[i])))
	}
	return worst / largest
}

func requireClose(t *testing.T, want, got []float32, what ...any) {
	t.Helper()
	if d := distance(t, want, got); !(d <= tolerance) {
		require.FailNow(t, fmt.Sprintf("values differ by %.2g of the largest", d), what...)
	}
}

func requireApart(t *testing.T, a, b []float32) {
	t.Helper()
	require.Greater(t, distance(t, a, b), 100*tolerance)
}

func sortedNames[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
