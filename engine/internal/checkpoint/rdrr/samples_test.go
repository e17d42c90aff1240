package rdrr_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/checkpointtest"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/rdrr"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// samples returns the folder of files that Doppler itself wrote. They are not ours to ship, so these tests are extras.
func samples(t *testing.T) string {
	const folder = "../../../../../shared/data/rdrr"
	if _, err := os.Stat(folder); err != nil {
		t.Skip("Doppler's samples are not here")
	}
	return folder
}

func TestSamplesGiveDopplersLogits(t *testing.T) {
	for _, name := range []string{"f16", "q4k-row"} {
		var doppler struct {
			Tokens []int
			Logits []float32
		}
		folder := filepath.Join(samples(t), name)
		require.NoError(t, jsonfile.Read(folder+".logits.json", &doppler))
		distance, _ := checkpointtest.Expected{Tokens: doppler.Tokens, Name: "logits", Values: doppler.Logits}.Run(t, folder)
		t.Logf("%s differs by %.2g of the largest logit", name, distance)
		assert.Less(t, distance, 1e-3)
	}
}

func TestReleasedManifestsDescribeModels(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(samples(t), "manifests", "*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	zeros, err := unix.Mmap(-1, 0, 5<<30, unix.PROT_READ, unix.MAP_ANON|unix.MAP_PRIVATE) // takes no memory until it is read
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(zeros)) }()

	for _, path := range paths {
		name := filepath.Base(path)
		if strings.Contains(name, "sana") {
			continue
		}
		config, shapes, warnings, err := rdrr.Describe(checkpointtest.Write(t, t.TempDir(), map[string]string{"manifest.json": checkpointtest.Read(t, path)}))
		require.NoError(t, err, name)
		set := weights.NewSet(name)
		for tensor, shape := range shapes {
			size, err := weights.StoredSize(weights.F16, shape)
			require.NoError(t, err)
			set.Put(weights.FromBytes(tensor, weights.F16, zeros[:size], shape...))
		}
		_, err = arch.Build(arch.Source{Config: config, Weights: set})
		assert.NoError(t, err, name)

		wrong := strings.HasPrefix(name, "v0.2.0-gemma-3") || strings.HasPrefix(name, "v0.2.0-translategemma")
		assert.Equal(t, wrong, strings.Contains(strings.Join(warnings, ""), "known to be wrong"), name)
		assert.Equal(t, wrong || strings.Contains(name, "embeddinggemma"), len(warnings) > 0, name)
	}
}
