package gguf

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// asParsed gives a JSON value the type that it would have if it were read from a GGUF file.
func asParsed(t *testing.T, value json.RawMessage) any {
	var texts []string
	var numbers []float64
	var single any
	switch {
	case json.Unmarshal(value, &texts) == nil:
		return texts
	case json.Unmarshal(value, &numbers) == nil:
		return numbers
	case string(value) == "true":
		return 1.0
	}
	require.NoError(t, json.Unmarshal(value, &single))
	return single
}

// See testdata/presets.py.
func TestEveryPresetMatchesLlamaCpp(t *testing.T) {
	var fixture struct {
		Text   string
		Shared map[string]json.RawMessage
		Cases  []struct {
			Metadata map[string]json.RawMessage
			IDs      []int
		}
	}
	packed, err := os.ReadFile("testdata/presets.json.gz")
	require.NoError(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	require.NoError(t, json.NewDecoder(reader).Decode(&fixture))

	untested := maps.Clone(presets)
	for _, c := range fixture.Cases {
		values := map[string]any{}
		for _, entries := range []map[string]json.RawMessage{fixture.Shared, c.Metadata} {
			for key, value := range entries {
				values[ggml+key] = asParsed(t, value)
			}
		}
		file := &translation{
			Model:    foreign.Model{Config: foreign.Object{}, Weights: weights.NewSet("x.gguf")},
			metadata: &metadata{values: values, read: map[string]bool{}},
		}
		file.readTokenizer()
		require.NoError(t, file.TokenizerErr)
		name := file.text(ggml+"pre", "")
		delete(untested, name)

		ids, err := file.Tokenizer.Encode(fixture.Text)
		require.NoError(t, err)
		assert.Equal(t, c.IDs, ids, "preset %q", name)
		guessed := len(c.Metadata) == 0 || name == guessedPreset
		assert.Equal(t, guessed, len(file.Warnings) > 0, "preset %q: %q", name, file.Warnings)
	}
	// llama.cpp has corrected these two since the build that made the fixture.
	assert.Equal(t, []string{"glm4", "pixtral"}, slices.Sorted(maps.Keys(untested)))
}
