package notebooks

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWriteKeepsTheUsersEdits(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "new", "examples")
	kept, err := Write(folder)
	require.NoError(t, err)
	assert.Empty(t, kept)

	tour, data := filepath.Join(folder, "01-tour.ipynb"), filepath.Join(folder, "data", "gpt2_patching.npy")
	require.NoError(t, os.WriteFile(tour, []byte("mine"), 0o644))
	require.NoError(t, os.Remove(data))
	kept, err = Write(folder)
	require.NoError(t, err)
	assert.Equal(t, []string{tour}, kept)
	assert.FileExists(t, data)
	content, err := os.ReadFile(tour)
	require.NoError(t, err)
	assert.Equal(t, "mine", string(content))
}

func TestNotebooksHaveNoOutputsAndNoDeadLinks(t *testing.T) {
	names, err := fs.Glob(files, "*.ipynb")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for _, name := range names {
		content, err := files.ReadFile(name)
		require.NoError(t, err)
		var notebook struct{ Cells []struct{ Outputs []any } }
		require.NoError(t, json.Unmarshal(content, &notebook))
		// Elsewhere than in CI, whoever has tried `make lab` has outputs in them.
		if os.Getenv("CI") == "true" {
			for _, cell := range notebook.Cells {
				assert.Empty(t, cell.Outputs, name)
			}
		}
		for _, link := range regexp.MustCompile(`\d\d-[\w-]+\.ipynb|data/\w+\.\w+`).FindAll(content, -1) {
			_, err := fs.Stat(files, string(link))
			assert.NoError(t, err, name)
		}
	}
}
