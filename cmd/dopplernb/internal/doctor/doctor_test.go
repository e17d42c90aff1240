package doctor

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine"
)

func TestReportOnABareMachine(t *testing.T) {
	for _, variable := range []string{"PATH", "HOME", "HF_HUB_CACHE"} {
		t.Setenv(variable, t.TempDir())
	}
	t.Setenv("DOPPLERNB_BACKEND", "cpu")
	t.Setenv("DOPPLERNB_XLA_PLUGIN", filepath.Join(t.TempDir(), "absent.so"))
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	t.Setenv("DOPPLERNB_ADAPTER", "abacus")
	unregistered := func() (string, string, error) { return "", "", errors.New("not registered") }
	var out bytes.Buffer
	require.NoError(t, Report(&out, unregistered))
	for _, line := range []string{`ok  default +models run on cpu`, `--  xla +not available\n.*absent.so`, `--  jupyter +not on PATH\n +Install`, `ok  models +0 in`} {
		assert.Regexp(t, line, out.String())
	}
	assert.Regexp(t, `choice +DOPPLERNB_ADAPTER="abacus".*\nok  choice +CUDA_VISIBLE_DEVICES=""`, out.String())

	t.Setenv("DOPPLERNB_BACKEND", "cuda")
	assert.ErrorContains(t, Report(&out, unregistered), "cuda")
}

func TestDriverVariableThatPointsNowhere(t *testing.T) {
	t.Setenv("VK_DRIVER_FILES", filepath.Join(t.TempDir(), "absent.json"))
	assert.Contains(t, vulkanDrivers().remedy, "Correct or unset VK_DRIVER_FILES")
}

func TestKernelspec(t *testing.T) {
	prefix := t.TempDir()
	self, err := os.Executable()
	require.NoError(t, err)
	for binary, state := range map[string]string{self: "dopplernb$", prefix: "another binary", filepath.Join(prefix, "moved"): "which is gone"} {
		found := kernelspec(func() (string, string, error) { return filepath.Join(prefix, "dopplernb"), binary, nil })
		assert.Regexp(t, state, found.state)
		assert.Equal(t, binary == self, found.remedy == "")
	}
}

func TestCacheCountsEachFileOnce(t *testing.T) {
	folder := t.TempDir()
	blob := filepath.Join(folder, "models--a--b", "blob")
	require.NoError(t, os.Mkdir(filepath.Dir(blob), 0o755))
	require.NoError(t, os.WriteFile(blob, make([]byte, 2000), 0o644))
	require.NoError(t, os.Symlink(blob, blob+".link"))
	assert.Equal(t, finding{topic: "models", state: "1 in " + folder + ", 2 kB"}, cache(folder))
	assert.Contains(t, cache(blob).remedy, "HF_HOME")
}

func TestTheLinkedRuntimeComesWithARemedy(t *testing.T) {
	assert.Equal(t, "build it", webGPURuntime(engine.Runtime{Name: "linked", WhyLinked: "build it"}, nil).remedy)
	assert.Equal(t, "unset it", webGPURuntime(engine.Runtime{}, errors.New("unset it")).remedy)
	current := webGPURuntime(engine.Runtime{Name: "current", Library: "/lib.so", Features: "f16"}, nil)
	assert.Equal(t, finding{topic: "runtime", state: "current, from /lib.so\nfeatures: f16"}, current)
}
