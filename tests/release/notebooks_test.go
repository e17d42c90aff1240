package release

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// The notebooks check their own results with doppler.Assert.
func TestTheReleasedNotebooksRun(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(unpack(t, "notebooks"), "*.ipynb"))
	require.NoError(t, err)
	require.Len(t, files, 14)
	if os.Getenv("DOPPLERNB_TEST_FULL") != "1" {
		t.Skip("make test-full runs them")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			arguments := append([]string{"run", file}, quickParameters(t, file)...)
			output, err := exec.CommandContext(t.Context(), binary(t), arguments...).CombinedOutput()
			require.NoError(t, err, "%s", output)
		})
	}
}

// quickParameters are the sizes that a notebook names for tests. They leave out no cell.
func quickParameters(t *testing.T, file string) (flags []string) {
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	var notebook struct {
		Metadata struct {
			Dopplernb struct {
				Parameters map[string]any `json:"test_parameters"`
			}
		}
	}
	require.NoError(t, json.Unmarshal(content, &notebook))
	for name, value := range notebook.Metadata.Dopplernb.Parameters {
		flags = append(flags, "-p", fmt.Sprint(name, "=", value))
	}
	return flags
}
