package gguf_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/checkpointtest"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/gguf"
	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
)

func resave(t *testing.T, from, to string) string {
	m, err := engine.Load(t.Context(), from, engine.Backend("cpu"))
	require.NoError(t, err)
	defer m.Close()
	require.NoError(t, m.Save(t.Context(), to))
	return to
}

// Our own reader would forgive a fault that the writer shares, so the file is held against the converter's.
func TestSavedFilesAreWhatTheConverterWrites(t *testing.T) {
	fixtures := checkpointtest.Unpack(t)
	for _, stem := range stems(t, fixtures, "models") {
		t.Run(filepath.Base(stem), func(t *testing.T) {
			expected := checkpointtest.FromTransformers(t, fixtures, filepath.Base(stem))
			saved := resave(t, stem+".gguf", filepath.Join(t.TempDir(), "saved.gguf"))
			expected.Require(t, saved)
			expected.Require(t, resave(t, saved, filepath.Join(t.TempDir(), "folder")))

			wantValues, want, wantShapes, err := gguf.ReadRaw(stem + ".gguf")
			require.NoError(t, err)
			values, got, shapes, err := gguf.ReadRaw(saved)
			require.NoError(t, err)
			for key, value := range wantValues {
				overruled := key == "qwen35.full_attention_interval" // by the list of layers
				if !strings.HasPrefix(key, "general.") && !overruled {
					assert.Equal(t, value, values[key], key)
				}
			}
			for name := range want {
				fused := strings.Contains(name, "attn_qkv") || strings.Contains(name, "ssm_beta_alpha")
				if got[name] == nil && fused {
					continue // the converter may fuse these, and ours are apart
				}
				assert.Equal(t, wantShapes[name], shapes[name], name)
				assert.InDeltaSlice(t, want[name], got[name], 1e-5, name)
			}
		})
	}
}

func TestSavedTokenizersMatchLlamaCpp(t *testing.T) {
	for _, stem := range stems(t, checkpointtest.Unpack(t), "tokenizers") {
		t.Run(filepath.Base(stem), func(t *testing.T) {
			own, err := gguf.ReadTokenizer(stem + ".gguf")
			require.NoError(t, err)
			back, err := gguf.RewriteTokenizer(own, "llama")
			require.NoError(t, err)
			requireLlamaCppIDs(t, stem, back)
		})
	}
}

// The tokenizer package's fixtures have the ids of Python's tokenizers.
func TestTokenizerFilesSurviveBothFormats(t *testing.T) {
	var families map[string]struct {
		Tokenizer tokenizer.Definition
		Cases     []struct {
			Text *string
			IDs  []int
		}
	}
	readCompressed(t, "../../tokenizer/testdata/families.json.gz", &families)
	inGGUF := strings.Fields("gpt2 smollm2 llama3 qwen tekken llama2 gemma bert")
	for _, name := range inGGUF {
		require.Contains(t, slices.Collect(maps.Keys(families)), name)
	}
	for name, family := range families {
		t.Run(name, func(t *testing.T) {
			own, err := tokenizer.New(&family.Tokenizer)
			require.NoError(t, err)
			text, err := own.JSON()
			require.NoError(t, err)
			var definition tokenizer.Definition
			require.NoError(t, json.Unmarshal(text, &definition))
			back, err := tokenizer.New(&definition)
			require.NoError(t, err)
			for _, each := range family.Cases {
				if each.Text != nil {
					requireIDs(t, each.IDs, back.Encode, *each.Text)
					require.Equal(t, own.Decode(each.IDs), back.Decode(each.IDs))
				}
			}
			if !slices.Contains(inGGUF, name) {
				return
			}
			back, err = gguf.RewriteTokenizer(own, "llama")
			require.NoError(t, err)
			require.NotNil(t, back)
			want, err := own.Encode(gguf.SampleText)
			require.NoError(t, err)
			got, err := back.Encode(gguf.SampleText)
			require.NoError(t, err)
			require.Equal(t, fmt.Sprint(want), fmt.Sprint(got))
		})
	}
}

func readCompressed(t *testing.T, path string, value any) {
	reader, err := gzip.NewReader(strings.NewReader(checkpointtest.Read(t, path)))
	require.NoError(t, err)
	require.NoError(t, json.NewDecoder(reader).Decode(value))
}
