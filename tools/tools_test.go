package tools

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/internal/peertest"
)

func TestTheTraceScriptMislabelsNoOtherFamily(t *testing.T) {
	python := peertest.Python(t)
	output, err := exec.CommandContext(t.Context(), python, "-B", "testdata/check_labels.py").CombinedOutput()
	require.NoError(t, err, "%s", output)
}
