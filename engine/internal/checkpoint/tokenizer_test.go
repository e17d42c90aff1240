package checkpoint_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/hub/hubtest"
)

func TestATokenizerThatCannotBeReadLeavesAModel(t *testing.T) {
	for cause, contents := range map[string]files{
		"tokenizer.json is a Git LFS pointer": {"tokenizer.json": "version https://git-lfs.github.com/spec/v1"},
		`"WordLevel" is not supported`:        {"tokenizer.json": `{"model": {"type": "WordLevel"}}`},
		"tokenizer_config.json: line 1":       {"tokenizer.json": tokenizerJSON, "tokenizer_config.json": "{"},
	} {
		c := open(t, model(contents))
		_, err := c.Tokenizer()
		require.ErrorContains(t, err, cause)
		assert.ErrorContains(t, err, "runs only on token ids")
		assert.Equal(t, []string{err.Error()}, c.Warnings)
	}
}

func TestATemplateKnowsTheTokensOfItsTokenizersClass(t *testing.T) {
	template, err := open(t, model(files{
		"tokenizer.json":        tokenizerJSON,
		"tokenizer_config.json": `{"tokenizer_class": "LlamaTokenizer", "eos_token": "<turn>"}`,
		"chat_template.jinja":   "{{ bos_token + messages[0].content + eos_token }}",
	})).Chat()
	require.NoError(t, err)
	prompt, err := template.Render([]chat.Message{{Role: "user", Content: "a"}}, nil)
	require.NoError(t, err)
	assert.Equal(t, "<s>a<turn>", prompt)
}

func TestOlderTokenizerFilesAreFetchedOnlyWithoutTheNewer(t *testing.T) {
	const older = "added_tokens.json config.json merges.txt model.safetensors tokenizer.model vocab.json vocab.txt"
	for names, want := range map[string]string{
		older:                     older,
		older + " tokenizer.json": "added_tokens.json config.json model.safetensors tokenizer.json",
	} {
		server := hubtest.New(t, repository(names, nil))
		path, err := checkpoint.Fetch(t.Context(), hubtest.Repository, checkpoint.Options{})
		require.NoError(t, err)
		assert.Equal(t, strings.Fields(want), slices.Sorted(slices.Values(server.Downloads())))

		// A cache that was filled without this file still opens offline.
		require.NoError(t, os.Remove(filepath.Join(path, "added_tokens.json")))
		t.Setenv("HF_HUB_OFFLINE", "1")
		_, err = checkpoint.Fetch(t.Context(), hubtest.Repository, checkpoint.Options{})
		assert.NoError(t, err)
	}
}
