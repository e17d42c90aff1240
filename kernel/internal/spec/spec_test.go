package spec

import (
	"bytes"
	"image/png"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestInstallIsFoundAndKeepsTheUsersEnvironment(t *testing.T) {
	prefix := t.TempDir()
	t.Setenv("JUPYTER_PATH", "")
	t.Setenv("VIRTUAL_ENV", prefix)
	folder, err := Install("/old/dopplernb", prefix, nil)
	require.NoError(t, err)
	require.Equal(t, filepath.Join(prefix, "share/jupyter/kernels/dopplernb"), folder)

	require.NoError(t, os.WriteFile(filepath.Join(folder, specFile), []byte(`{"argv": ["x"], "env": {"HF_HOME": "/data"}}`), 0o644))
	_, err = Install("/new/dopplernb", prefix, nil)
	require.NoError(t, err)
	found, binary, err := Find()
	require.NoError(t, err)
	assert.Equal(t, []string{folder, "/new/dopplernb"}, []string{found, binary})
	installed, err := read(folder)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"HF_HOME": "/data"}, installed.Env)

	_, err = Install("/new/dopplernb", prefix, map[string]string{"A": "b"})
	require.NoError(t, err)
	installed, err = read(folder)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"HF_HOME": "/data", "A": "b"}, installed.Env)

	require.NoError(t, os.WriteFile(filepath.Join(folder, specFile), []byte(`{`), 0o644))
	_, _, err = Find()
	require.ErrorContains(t, err, "damaged")
	_, err = Install("/new/dopplernb", prefix, nil)
	require.ErrorContains(t, err, "mend or delete it", "a slip in editing must not cost the rest of the edit")
}

func TestTheSpecIsFoundBesideTheJupyterOnThePath(t *testing.T) {
	prefix := t.TempDir()
	for _, variable := range []string{"JUPYTER_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "JUPYTER_DATA_DIR"} {
		t.Setenv(variable, t.TempDir())
	}
	t.Setenv("PATH", filepath.Join(prefix, "bin"))
	require.NoError(t, os.Mkdir(filepath.Join(prefix, "bin"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(prefix, "bin", "jupyter"), nil, 0o755))
	folder, err := Install("/bin/dopplernb", prefix, nil)
	require.NoError(t, err)
	found, _, err := Find()
	require.NoError(t, err)
	assert.Equal(t, folder, found)
}

func TestTheUsersFolderFollowsJupytersVariable(t *testing.T) {
	data := t.TempDir()
	t.Setenv("JUPYTER_DATA_DIR", data)
	folder, err := Install("/bin/dopplernb", "", nil)
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(data, "kernels/dopplernb"), folder)
}

func TestTheLogoIsDiscsOnATransparentGround(t *testing.T) {
	logo, err := png.Decode(bytes.NewReader(Logos()["logo-64x64.png"]))
	require.NoError(t, err)
	_, _, _, corner := logo.At(0, 0).RGBA()
	assert.Zero(t, corner)
	assert.Equal(t, wavefronts[0].colour, logo.At(6, 32))
	assert.Equal(t, wavefronts[3].colour, logo.At(47, 32))
}
