package tune

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine"
)

const tinyModel = "../../../../engine/internal/arch/testdata/models/llama"

func TestItSavesAPathThatOpens(t *testing.T) {
	if _, err := engine.FindDevice("webgpu"); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	file := filepath.Join(t.TempDir(), "tuned.json")
	for _, start := range []string{"exact", file} {
		var out strings.Builder
		require.NoError(t, Run(t.Context(), tinyModel, Settings{Output: file, Path: start, Budget: time.Millisecond}, &out, io.Discard))
		assert.Regexp(t, `(?s)the sweep was cut short.*\ndecode +matvec .*Saved `, out.String())
		path, err := engine.ReadPath(file)
		require.NoError(t, err)
		assert.Equal(t, []any{"f32", false}, []any{path.Cache, path.Fuse})
	}
}

func TestBadSettingsAreRefusedBeforeAnyWork(t *testing.T) {
	folder := t.TempDir()
	theirs := filepath.Join(folder, "config.json")
	require.NoError(t, os.WriteFile(theirs, []byte("{}"), 0o600))
	for message, settings := range map[string]Settings{
		"config.json exists, and is no kernel path": {Output: theirs, Budget: time.Hour},
		"cannot write":           {Output: filepath.Join(folder, "absent", "tuned.json"), Budget: time.Hour},
		"needs a file's name":    {Budget: time.Hour},
		"must be more than none": {Output: filepath.Join(folder, "tuned.json")},
	} {
		assert.ErrorContains(t, Run(t.Context(), "no model", settings, io.Discard, io.Discard), message)
	}
	left, err := os.ReadDir(folder)
	require.NoError(t, err)
	assert.Len(t, left, 1)
}
