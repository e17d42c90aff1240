package gguf_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
)

func TestGenerationSettings(t *testing.T) {
	c, err := checkpoint.Open("testdata/generation.gguf")
	require.NoError(t, err)
	defer c.Close()
	stated := c.Generation
	assert.EqualValues(t, []int{2, 4}, stated.EndTokens, "<eos> and <|tool_response>")
	assert.EqualValues(t, []int{6, 5}, stated.Suppressed)
	assert.Equal(t, new(0.25), stated.MinP)
	assert.Regexp(t, ": mirostat = 2, penalty_last_n = 64$", stated.Warning(true))
	assert.Regexp(t, ": penalty_last_n = 64$", stated.Warning(false))
}
