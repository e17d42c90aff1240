package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

var sample = []string{"../testdata/sample"}

func TestOutputIsWhatIsCommitted(t *testing.T) {
	require.NoError(t, run("../testdata/symbols", sample, true))
}

func TestCheckFindsStaleFiles(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "symbols")
	require.NoError(t, os.Mkdir(folder, 0o755))
	require.NoError(t, run(folder, sample, false))
	require.NoError(t, run(folder, sample, true))
	require.ErrorContains(t, run(folder, []string{"../testdata/sample/parts"}, true), "is stale")
}

func TestUnknownPackage(t *testing.T) {
	require.ErrorContains(t, run(t.TempDir(), []string{"./nosuch"}, false), "nosuch")
}
