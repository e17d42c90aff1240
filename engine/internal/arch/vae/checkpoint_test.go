package vae

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

func TestAGuessedShiftIsNeverSilent(t *testing.T) {
	stored := named{
		"decoder.conv_in.weight":                   weights.FromFloats("", make([]float32, 16), 1, 16, 1, 1),
		"decoder.up_blocks.0.resnets.0.conv1.bias": weights.FromFloats("", []float32{0}, 1),
	}
	overrides := map[string]any{"scaling_factor": 1.5305}
	_, warnings, err := inferConfig(stored, overrides)
	require.NoError(t, err)
	require.Len(t, warnings, 1)
	require.Contains(t, warnings[0], "shift_factor")

	overrides["shift_factor"] = 0.0609
	_, warnings, err = inferConfig(stored, overrides)
	require.NoError(t, err)
	require.Empty(t, warnings)
}
