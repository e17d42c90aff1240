package bench

import (
	"bytes"
	"encoding/json"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const tinyModel = "../../../../engine/internal/arch/testdata/models/llama"

func TestJSONHasWhatScriptsRead(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, Run(t.Context(), tinyModel, Settings{Backend: "cpu", Prompt: 9, Tokens: 5, Depth: 3, Runs: 3, JSON: true}, &out, io.Discard))
	var got map[string]any
	require.NoError(t, json.Unmarshal(out.Bytes(), &got))

	for phase, tokens := range map[string]float64{"prefill": 9, "decode": 5} {
		rates := got[phase].(map[string]any)
		assert.Equal(t, tokens, rates["tokens"])
		assert.Positive(t, rates["min"])
		assert.LessOrEqual(t, rates["min"], rates["median"])
		assert.LessOrEqual(t, rates["median"], rates["max"])
	}
	assert.Equal(t, "cpu", got["backend"])
	assert.NotEmpty(t, got["device"])
	assert.Contains(t, got, "path")
	// Each token reads every weight, and a little more.
	bytesPerToken := got["decode_gb_per_s"].(float64) * 1e9 / got["decode"].(map[string]any)["median"].(float64)
	assert.InEpsilon(t, 1.5*got["weight_bytes"].(float64), bytesPerToken, 1.0/3)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for message, settings := range map[string]Settings{
		"cuda":    {Backend: "cuda"},
		"q3":      {Quantize: "q3"},
		"nowhere": {Path: "nowhere"},
		"--depth": {Backend: "cpu", Prompt: 1, Tokens: 2, Depth: 1 << 20, Runs: 1},
		"Repeats": {Prompt: 1, Tokens: 2},
	} {
		assert.ErrorContains(t, Run(t.Context(), tinyModel, settings, io.Discard, io.Discard), message)
	}
}
