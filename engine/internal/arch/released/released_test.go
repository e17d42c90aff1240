package released

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// layout is a file of testdata.
type layout struct {
	Config  json.RawMessage
	Tensors []struct {
		Name          string
		Shape, Layers []int
		Experts       int
	}
}

func eachLayout(t *testing.T, test func(*testing.T, layout)) {
	files, err := filepath.Glob("testdata/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".json"), func(t *testing.T) {
			var l layout
			require.NoError(t, jsonfile.Read(file, &l))
			test(t, l)
		})
	}
}

// tensors returns the checkpoint's tensors, which take no memory until they are read: those of one entry
// repeat the same distinct random rows, each from its own starting place.
func (l layout) tensors(distinct int) (all []*weights.Tensor) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, entry := range l.Tensors {
		names := []string{entry.Name}
		if len(entry.Layers) > 0 {
			names = nil
		}
		for _, layer := range entry.Layers {
			name := strings.Replace(entry.Name, "#", strconv.Itoa(layer), 1)
			for expert := range max(entry.Experts, 1) {
				names = append(names, strings.Replace(name, "#", strconv.Itoa(expert), 1))
			}
		}
		pool := randomRows(random, entry.Name, entry.Shape, distinct)
		order := make([]int, (&weights.Tensor{Shape: entry.Shape}).Rows())
		for _, name := range names {
			start := random.IntN(distinct)
			for row := range order {
				order[row] = (start + row) % distinct
			}
			all = append(all, pool.TakeRows(order).Reshaped(entry.Shape...).Renamed(name))
		}
	}
	return all
}

// randomRows returns rows for a tensor of that name and shape, of a size that keeps activations near one.
func randomRows(random *rand.Rand, name string, shape []int, rows int) *weights.Tensor {
	columns := shape[len(shape)-1]
	mean, spread := 0.7, 0.1
	switch {
	case len(shape) > 1 || strings.HasSuffix(name, "bias"):
		mean, spread = 0, 1/math.Sqrt(float64(columns))
	case strings.HasSuffix(name, "k_norm.weight"): // Gemma 4 does not scale its scores
		mean, spread = 0.1, 0.02
	case strings.HasSuffix(name, "A_log"):
		mean, spread = -2, 1
	}
	values := make([]float32, rows*columns)
	for i := range values {
		values[i] = float32(mean + spread*random.NormFloat64())
	}
	return weights.FromBytes("pool", weights.BF16, weights.Encode(weights.BF16, values), rows, columns)
}

func TestEveryReleasedTensorHasItsPlace(t *testing.T) {
	eachLayout(t, func(t *testing.T, l layout) {
		tensors := l.tensors(1)
		model, err := arch.Build(arch.Source{Config: l.Config, Weights: weights.NewSet("random", tensors...)})
		require.NoError(t, err)
		used := map[*weights.Tensor]bool{}
		for _, w := range model.Weights {
			used[w.Tensor] = true
		}
		assert.Len(t, used, len(tensors))
	})
}

// The largest of these checkpoints takes 10 GB of disk and of device memory, so a software adapter is not asked to run them.
func TestGPUAgreesWithCPU(t *testing.T) {
	if os.Getenv("DOPPLERNB_TEST_FULL") != "1" {
		t.Skip("it needs DOPPLERNB_TEST_FULL=1")
	}
	if device, err := engine.FindDevice("webgpu"); err != nil || !device.Hardware {
		t.Skip("it needs a hardware GPU")
	}
	eachLayout(t, func(t *testing.T, l layout) {
		folder := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(folder, "config.json"), l.Config, 0o600))
		require.NoError(t, weights.WriteSafetensors(filepath.Join(folder, "model.safetensors"), l.tensors(1021), nil))
		load := func(options ...engine.Option) *engine.Model {
			model, err := engine.Load(t.Context(), folder, options...)
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, model.Close()) })
			return model
		}
		reference := load(engine.Backend("cpu"))
		prompt := make([]int, 37)
		for i := range prompt {
			prompt[i] = (i + 1) * 7919 % reference.Config.Vocabulary
		}
		for _, path := range []string{"exact", "fast"} {
			comparison, err := engine.Compare(t.Context(), reference, load(engine.Path(path)), prompt)
			require.NoError(t, err, path)
			assert.NoError(t, comparison.Require(), path)
		}
	})
}
