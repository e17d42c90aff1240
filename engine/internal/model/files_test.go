package model

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/device"
)

func TestAFailedLoadLeavesNoFileOpen(t *testing.T) {
	v := Variant{Recipe: Recipe{Kind: Transformer}, Choice: device.Choice{Backend: device.CPU}}
	m, err := Load(t.Context(), "../arch/testdata/models/llama", v)
	require.NoError(t, err)
	require.Len(t, opened.files, 1)
	m.Close()

	v.Overrides = map[string]any{"num_hidden_layers": 3}
	_, err = Load(t.Context(), "../arch/testdata/models/llama", v)
	require.ErrorContains(t, err, "lacks the tensor")
	require.Empty(t, opened.files)
}
