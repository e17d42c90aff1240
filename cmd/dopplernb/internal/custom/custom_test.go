package custom

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLaterVersionReplacesEarlier(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "go.mod"), []byte("module example.com/mine/v2\r\n"), 0o644))
	operands := []string{"example.com/a@v1.0.0", "example.com/b/...", folder, "example.com/a@v1.1.0"}
	additions, err := parseAdditions(operands)
	require.NoError(t, err)
	var queries []string
	for _, added := range additions {
		queries = append(queries, added.query())
	}
	assert.Equal(t, []string{"example.com/b/...", "example.com/mine/v2/...@v2.0.0", "example.com/a@v1.1.0"}, queries)
}

func TestRefusals(t *testing.T) {
	empty := t.TempDir()
	for message, options := range map[string]Options{
		"has no go.mod":         {Packages: []string{empty}},
		"malformed import path": {Packages: []string{"https://example.com/a"}},
		"leading dash":          {Packages: []string{"-x"}},
		"all is not a package":  {Packages: []string{"all"}},
		"is a folder":           {Packages: []string{"example.com/a"}, Output: empty},
		"is not a checkout":     {Packages: []string{"example.com/a"}, Source: empty},
	} {
		options.Log = io.Discard
		assert.ErrorContains(t, Build(t.Context(), options), message)
	}
	t.Setenv("PATH", empty)
	assert.ErrorContains(t, Build(t.Context(), Options{Packages: []string{"example.com/a"}}), "there is no go command")
}
