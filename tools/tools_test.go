package tools

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// DOPPLERNB_TEST_PYTHON names a Python that has torch and transformers, which the project does not install.
func TestTheTraceScriptMislabelsNoOtherFamily(t *testing.T) {
	python := os.Getenv("DOPPLERNB_TEST_PYTHON")
	if python == "" {
		t.Skip("DOPPLERNB_TEST_PYTHON is not set")
	}
	output, err := exec.CommandContext(t.Context(), python, "-B", "testdata/check_labels.py").CombinedOutput()
	require.NoError(t, err, "%s", output)
}
