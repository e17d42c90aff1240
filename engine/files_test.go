package engine

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/tensor"
)

func TestAChangedFileIsAnErrorUntilItIsLoadedAgain(t *testing.T) {
	folder, ctx := copyFixture(t, "llama"), t.Context()
	file := filepath.Join(folder, "model.safetensors")
	message := file + " was overwritten or truncated"
	original, written := must(os.ReadFile(file)), must(os.Stat(file)).ModTime()
	other := slices.Clone(original)
	clear(other[len(other)-40:])
	put := func(path string, content []byte) {
		require.NoError(t, os.WriteFile(path, content, 0o600))
		require.NoError(t, os.Chtimes(path, written, written))
	}

	first := onCPU.load(t, folder)
	want := must(first.Logits(ctx, text))
	put(file+".new", other)
	require.NoError(t, os.Rename(file+".new", file))
	assert.Equal(t, want, must(first.Logits(ctx, text)), "a rename leaves the loaded file as it was")
	second := onCPU.load(t, folder)
	assert.NotEqual(t, want, must(second.Logits(ctx, text)))

	put(file, original)
	assert.ErrorContains(t, errorOf(second.Logits(ctx, text)), message)
	assert.ErrorContains(t, errorOf(second.Weight("model.norm.weight")), message)
	assert.ErrorContains(t, errorOf(Compare(ctx, first, second, text)), message)
	third := onCPU.load(t, folder)
	assert.Equal(t, want, must(third.Logits(ctx, text)))

	truncating := must(third.With(ctx, Patch("embed_out", func(x *tensor.Tensor, _ Site) *tensor.Tensor {
		assert.NoError(t, os.Truncate(file, 0))
		return x
	})))
	assert.ErrorContains(t, errorOf(truncating.Logits(ctx, text)), message, "the run itself reads past the end")
	put(file, original)
	assert.ErrorContains(t, errorOf(third.Logits(ctx, text)), message)
	assert.Equal(t, want, must(onCPU.load(t, folder).Logits(ctx, text)))
}

func TestLoadNoticesAReplacedNeighbourOfTheFileItIsGiven(t *testing.T) {
	folder := copyFixture(t, "llama")
	config := filepath.Join(folder, "config.json")
	onCPU.load(t, config)
	writeFile(t, folder, "new", "not weights")
	require.NoError(t, os.Rename(filepath.Join(folder, "new"), filepath.Join(folder, "model.safetensors")))
	assert.ErrorContains(t, errorOf(Load(t.Context(), config, Backend("cpu"))), "not a safetensors file")
}

func TestRareTypesAreExpandedWithANotice(t *testing.T) {
	var warnings []string
	m := onCPU.load(t, "testdata/rare.gguf", OnWarning(func(message string) { warnings = append(warnings, message) }))
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "2 tensor(s) of types that no kernel reads are expanded (MXFP4 to BF16)")
	for name, want := range must(tensor.ReadAll("testdata/rare.npz")) {
		assert.Equal(t, want, must(m.Weight(name)))
	}

	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1000))
	assert.ErrorContains(t, errorOf(Load(t.Context(), "testdata/rare.gguf", Backend("cpu"))), "expanding its rare types")
}

// The folder has the fixture's weights as two shards, one in each of PyTorch's formats.
func TestPyTorchShardsGiveTheSameLogits(t *testing.T) {
	folder := copyFixture(t, "llama")
	require.NoError(t, os.Remove(filepath.Join(folder, "model.safetensors")))
	require.NoError(t, os.CopyFS(folder, os.DirFS("testdata/shards")))
	want := must(onCPU.load(t, fixture("llama")).Logits(t.Context(), text))
	assert.Equal(t, want, must(onCPU.load(t, folder).Logits(t.Context(), text)))
}
