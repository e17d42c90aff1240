package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const fastSource = `// Package fast is compiled, as its cgo shows.
package fast

// static int twice(int n) { return 2 * n; }
import "C"

import "github.com/dopplernb/dopplernb/bindings/doppler"

func Twice(n int) int { return int(C.twice(C.int(n))) }

func Same(t *doppler.Tensor) *doppler.Tensor { return t }

func First[T any](list []T) T { return list[0] }
`

// runCell runs a notebook of one cell, and returns what the command prints.
func runCell(t *testing.T, binary, source string) (string, error) {
	cell := map[string]any{"cell_type": "code", "metadata": struct{}{}, "outputs": []any{}, "source": source}
	notebook, err := json.Marshal(map[string]any{"nbformat": 4, "metadata": struct{}{}, "cells": []any{cell}})
	require.NoError(t, err)
	name := filepath.Join(t.TempDir(), "cell.ipynb")
	require.NoError(t, os.WriteFile(name, notebook, 0o644))
	output, err := exec.CommandContext(t.Context(), binary, "run", name).CombinedOutput()
	return string(output), err
}

func TestBuild(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "my module")
	for name, text := range map[string]string{
		"go.mod": "module example.com/fast\n\ngo 1.26\n", "fast.go": fastSource,
		"log/log.go":      "package log\n\nfunc Prefix() string { return `not the standard one` }\n",
		"internal/x/x.go": "package x\n\nfunc X() {}\n", "cmd/tool/main.go": "package main\n\nfunc main() {}\n",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o644))
	}
	requirements, err := os.ReadFile("../../go.mod")
	require.NoError(t, err)
	binary := filepath.Join(folder, "kernel")
	require.Zero(t, dispatch([]string{"build", folder, "gonum.org/v1/gonum/stat/combin", "-o", binary}))
	after, err := os.ReadFile("../../go.mod")
	require.NoError(t, err)
	assert.Equal(t, string(requirements), string(after))

	const uses = `import "example.com/fast"
		var none *doppler.Tensor
		fmt.Printf("%v %v %v %q\n", fast.Twice(21), combin.Binomial(5, 2), fast.Same(none) == nil, log.Prefix())`
	output, err := runCell(t, binary, uses+"\n%help fast")
	require.NoError(t, err, output)
	assert.Contains(t, output, `42 10 true ""`)
	assert.Contains(t, output, "Package fast is compiled")
	output, err = runCell(t, binary, "fast.First([]int{1})")
	require.Error(t, err)
	assert.Contains(t, output, "example.com/fast.First is not available in cells")

	if os.Getenv("DOPPLERNB_TEST_FULL") != "1" {
		return
	}
	// The new kernel replaces itself with one that also has a module from the proxy.
	again := exec.CommandContext(t.Context(), binary, "build", "github.com/google/uuid@v1.6.0", "-o", binary)
	built, err := again.CombinedOutput()
	require.NoError(t, err, "%s", built)
	output, err = runCell(t, binary, uses+"\nuuid.NewSHA1(uuid.NameSpaceDNS, []byte(`python.org`))")
	require.NoError(t, err, output)
	assert.Contains(t, output, `42 10 true ""`)
	assert.Contains(t, output, "886313e1-3b8a-5372-9b90-0c9aee199e5d") // Python's uuid.uuid5
}
