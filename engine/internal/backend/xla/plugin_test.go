package xla

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func create(t *testing.T, content string, parts ...string) string {
	path := filepath.Join(parts...)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o755))
	return path
}

func TestFindPlugin(t *testing.T) {
	const packages = "lib/python3.12/site-packages"
	root := filepath.Join(t.TempDir(), "[odd]*")
	t.Chdir(filepath.Dir(create(t, "", root, "checkout/notebooks/tour.ipynb")))
	for _, name := range []string{pluginVariable, "VIRTUAL_ENV", "CONDA_PREFIX"} {
		t.Setenv(name, "")
	}
	t.Setenv("PATH", filepath.Join(root, "bin"))
	finds := func(want string, gpu bool) {
		t.Helper()
		got, err := findPlugin(gpu)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}

	// A test binary that was built into a checkout finds that checkout's plug-in.
	if len(environmentPackages()) > 0 {
		t.Skip("there is a .venv above the test binary")
	}
	_, err := findPlugin(true)
	require.ErrorIs(t, err, errNoPlugin)
	require.ErrorContains(t, err, "pip install xla-cpu-pjrt")

	create(t, "#!/bin/sh\necho\necho '"+root+"/system'\n", root, "bin/python3")
	finds(create(t, "", root, "system", cpuPlugin), true)
	finds(create(t, "", root, "checkout/.venv", packages, cpuPlugin), false)
	t.Setenv("VIRTUAL_ENV", filepath.Join(root, "active"))
	active := create(t, "", root, "active", packages, cpuPlugin)
	finds(active, true)
	finds(create(t, "", root, "system/jax_plugins/xla_cuda13/xla_cuda_plugin.so"), true)
	finds(active, false)

	chosen := create(t, "not a library", root, "chosen.so")
	t.Setenv(pluginVariable, chosen)
	finds(chosen, true)
	_, err = newClient(chosen)
	require.ErrorContains(t, err, "chosen.so")
	t.Setenv(pluginVariable, chosen+".gone")
	_, err = findPlugin(false)
	require.ErrorContains(t, err, pluginVariable+" names no plug-in")
}
