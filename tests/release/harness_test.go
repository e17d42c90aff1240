// Package release holds dopplernb to what its release promised. It uses only the public API and the binary, so that
// everything else is free to move. docs/releases.md lists the promises.
package release

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/tests/release/internal/surface"
)

const root = "../.."

// watchSources has go test forget a cached pass when the binary's sources change. It sees what a test looks at,
// but not what the go command does on a test's behalf.
var watchSources = sync.OnceValue(func() error {
	linked, err := surface.Linked(root)
	for _, pkg := range linked {
		for _, file := range slices.Concat([]string{pkg.Dir}, pkg.GoFiles, pkg.EmbedFiles) {
			if _, err := os.Stat(file); err != nil {
				return err
			}
		}
	}
	return err
})

// build costs no link when make has just built the same file.
var build = sync.OnceValues(func() (string, error) {
	if given := os.Getenv("DOPPLERNB"); given != "" {
		return exec.LookPath(given)
	}
	command := exec.Command("go", "build", "-C", root, "-o", "bin/", "./cmd/dopplernb")
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return filepath.Abs(filepath.Join(root, "bin", "dopplernb"))
})

func binary(t *testing.T) string {
	require.NoError(t, watchSources())
	path, err := build()
	require.NoError(t, err)
	return path
}

func fixture(name string) string { return filepath.Join("testdata", name) }

func read(t *testing.T, name string) string {
	content, err := os.ReadFile(fixture(name))
	require.NoError(t, err)
	require.NotEmpty(t, content)
	return string(content)
}

func readLines(t *testing.T, name string) []string {
	return strings.Split(strings.TrimSpace(read(t, name)), "\n")
}

// unpack returns a fresh copy of the folder in NAME.tar.gz.
func unpack(t *testing.T, name string) string {
	folder := t.TempDir()
	command := exec.Command("tar", "-xzf", "-", "-C", folder)
	command.Stdin = strings.NewReader(read(t, name+".tar.gz"))
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return filepath.Join(folder, name)
}

// requireKept names just the released lines that are missing now.
func requireKept(t *testing.T, released, current []string) {
	t.Helper()
	lost := slices.DeleteFunc(slices.Clone(released), func(line string) bool { return slices.Contains(current, line) })
	require.Empty(t, lost, "these were released, and are gone or changed")
}
