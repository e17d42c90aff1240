package gguf_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/checkpointtest"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/gguf"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
)

// stems returns the GGUF files in a folder, without their extension.
func stems(t testing.TB, folder ...string) []string {
	paths, err := filepath.Glob(filepath.Join(append(folder, "*.gguf")...))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for i, path := range paths {
		paths[i] = strings.TrimSuffix(path, ".gguf")
	}
	return paths
}

func TestConvertedModelsComputeWhatTransformersDoes(t *testing.T) {
	fixtures := checkpointtest.Unpack(t)
	for _, stem := range stems(t, fixtures, "models") {
		t.Run(filepath.Base(stem), func(t *testing.T) {
			checkpointtest.FromTransformers(t, fixtures, filepath.Base(stem)).Require(t, stem+".gguf")
		})
	}
}

func TestSplitFiles(t *testing.T) {
	fixtures := checkpointtest.Unpack(t)
	parts := stems(t, fixtures, "split")
	expected := checkpointtest.FromTransformers(t, fixtures, "llama")
	expected.Require(t, parts[1]+".gguf")
	expected.Require(t, filepath.Dir(parts[0]))

	renamed := filepath.Join(fixtures, "renamed")
	require.NoError(t, os.Rename(parts[0]+".gguf", renamed))
	_, err := checkpoint.Open(renamed)
	assert.ErrorContains(t, err, "is one of 3 parts")
	_, err = gguf.Open(parts[1] + ".gguf")
	assert.ErrorContains(t, err, "llama-00001-of-00003.gguf: no such file")
}

func requireIDs(t *testing.T, want []int, encode func(string) ([]int, error), text string) {
	ids, err := encode(text)
	require.NoError(t, err)
	require.Equal(t, fmt.Sprint(want), fmt.Sprint(ids), "%+q", text)
}

// requireLlamaCppIDs holds a tokenizer to the ids that llama.cpp gave with a fixture.
func requireLlamaCppIDs(t *testing.T, stem string, own *tokenizer.Tokenizer) {
	var cases []struct {
		Text string
		IDs  []int
	}
	require.NoError(t, jsonfile.Read(stem+".json", &cases))
	require.NotEmpty(t, cases)
	for _, each := range cases {
		requireIDs(t, each.IDs, own.Encode, each.Text)
	}
}

func TestTokenizersMatchLlamaCpp(t *testing.T) {
	for _, stem := range stems(t, checkpointtest.Unpack(t), "tokenizers") {
		t.Run(filepath.Base(stem), func(t *testing.T) {
			c, err := checkpoint.Open(stem + ".gguf")
			require.NoError(t, err)
			defer c.Close()
			own, err := c.Tokenizer()
			require.NoError(t, err)
			requireLlamaCppIDs(t, stem, own)
			requireRoundTrip(t, own, " Héllo,  wörld 🙂\n")

			turnEnd, _ := own.ID("<|im_end|>")
			assert.EqualValues(t, []int{2, turnEnd}, c.Generation.EndTokens)
			assert.Equal(t, 0.6, *c.Generation.Temperature)
			template, err := c.Chat()
			require.NoError(t, err)
			prompt, err := template.Render([]chat.Message{{Role: "user", Content: "Hi"}}, nil)
			require.NoError(t, err)
			assert.Equal(t, "<s>Hi</s>", prompt)
		})
	}
}

func requireRoundTrip(t *testing.T, own *tokenizer.Tokenizer, text string) {
	ids, err := own.EncodeBare(text)
	require.NoError(t, err)
	require.Equal(t, text, own.Decode(ids))
}

// llama.cpp's source comes with released vocabularies, and the ids that their original tokenizers give.
func TestReleasedVocabularies(t *testing.T) {
	source := os.Getenv("DOPPLERNB_LLAMA_CPP")
	if source == "" {
		t.Skip("it needs DOPPLERNB_LLAMA_CPP, the folder of llama.cpp's source")
	}
	for _, name := range strings.Fields("bert-bge command-r gemma-4 gpt-2 llama-bpe llama-spm mpt phi-3 qwen2 qwen35 refact starcoder") {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(source, "models", "ggml-vocab-"+name+".gguf")
			own, err := gguf.ReadTokenizer(path)
			require.NoError(t, err)
			texts := strings.Split(checkpointtest.Read(t, path+".inp"), "\n__ggml_vocab_test__\n")
			for i, line := range strings.Split(checkpointtest.Read(t, path+".out"), "\n")[:len(texts)-1] {
				var want []int
				require.NoError(t, jsonfile.Decode([]byte("["+strings.Join(strings.Fields(line), ",")+"]"), &want))
				requireIDs(t, want, own.EncodeBare, texts[i])
			}
		})
	}
}

// overwritten returns a file with other bytes, so many bytes after the first place that has marker.
func overwritten(t *testing.T, file, marker string, skip int, value any) string {
	at := strings.Index(file, marker)
	require.GreaterOrEqual(t, at, 0, marker)
	at += len(marker) + skip
	data, err := binary.Append([]byte(file[:at]), binary.LittleEndian, value)
	require.NoError(t, err)
	return string(data) + file[len(data):]
}

func open(t *testing.T, folder, contents string) (*checkpoint.Checkpoint, error) {
	return checkpoint.Open(filepath.Join(checkpointtest.Write(t, folder, map[string]string{"x.gguf": contents}), "x.gguf"))
}

func TestBadFilesAreRefusedByName(t *testing.T) {
	fixtures := checkpointtest.Unpack(t)
	model, vocabulary := checkpointtest.Read(t, fixtures, "models/llama.gguf"), checkpointtest.Read(t, fixtures, "tokenizers/gpt2.gguf")
	// A tensor's name is followed by its number of axes, their lengths, its type and its offset; a key by its value's type.
	const table, axes, kind, offset, value = "token_embd.weight", 4, 20, 24, 4
	for _, c := range [][2]string{
		{"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"},
		{"<html>Not found</html>", "not a GGUF file"},
		{model[:500], "truncated"},
		{model[:len(model)-100], "truncated"},
		{overwritten(t, model, "GGUF", 0, uint32(3<<24)), "only little-endian versions 2 and 3"},
		{overwritten(t, model, "GGUF", 4, uint64(1<<63)), "claims a list of"},
		{overwritten(t, model, "GGUF", 20, uint64(1<<40)), "needs 1099511627776 bytes"},
		{overwritten(t, vocabulary, "ggml.tokens", 8, uint64(1<<32)), "claims a list of 4294967296 items"},
		{overwritten(t, model, table, 0, uint32(1<<31)), "axes"},
		{overwritten(t, model, table, axes, uint64(1<<62)), "impossible"},
		{overwritten(t, model, table, kind, uint32(27)), "tensor token_embd.weight has type I64"},
		{overwritten(t, model, table, kind, uint32(12)), "not whole q4_k blocks"},
		{overwritten(t, model, table, offset, uint64(1)), "starts at byte"},
		{overwritten(t, model, "general.architecture", value+8, []byte("mamba")), `architecture "mamba" is not supported`},
		{overwritten(t, model, "llama.block_count", value, uint32(1<<30)), "llama.block_count = "},
		{overwritten(t, model, "llama.attention.head_count", value, uint32(0)), "llama.attention.head_count = 0"},
		{strings.Replace(model, "llama.context_length", "llama.context_l3ngth", 1), "lacks llama.context_length"},
	} {
		_, err := open(t, fixtures, c[0])
		assert.ErrorContains(t, err, c[1])
		assert.ErrorContains(t, err, "x.gguf")
	}

	c, err := open(t, fixtures, strings.Replace(model, "llama.vocab_size", "llama.novel_size", 1))
	require.NoError(t, err)
	defer c.Close()
	assert.Contains(t, strings.Join(c.Warnings, ""), "llama.novel_size are not known")
	_, err = c.Tokenizer()
	assert.ErrorContains(t, err, "holds no tokenizer")
}

func TestAnUnknownTokenizerLeavesAModel(t *testing.T) {
	fixtures := checkpointtest.Unpack(t)
	vocabulary := checkpointtest.Read(t, fixtures, "tokenizers/gpt2.gguf")
	const text = 12 // a key is followed by its value's type and length
	for key, value := range map[string]string{"ggml.pre": "novel", "ggml.model": "rwkv"} {
		c, err := open(t, fixtures, overwritten(t, vocabulary, key, text, []byte(value)))
		require.NoError(t, err)
		_, err = c.Tokenizer()
		require.ErrorContains(t, err, "x.gguf: its metadata has tokenizer."+key+" = "+value)
		assert.Equal(t, []string{err.Error()}, c.Warnings)
		assert.Less(t, strings.Count(err.Error(), ","), 10, "each call repeats it")
		assert.Contains(t, c.Generation.EndTokens, 2)
		require.NoError(t, c.Close())
	}
}

func TestChoose(t *testing.T) {
	names := strings.Fields(`README.md m-BF16.gguf m-f16.gguf mmproj-m-f16.gguf m-Q4_K_M.gguf m-UD-Q4_K_M.gguf m-UD-Q4_K_XL.gguf
		Q8_0/m-Q8_0-00001-of-00002.gguf Q8_0/m-Q8_0-00002-of-00002.gguf`)
	for tag, want := range map[string][]string{
		"": names[4:5], "F16": names[2:3], "bf16": names[1:2], "UD-Q4_K_M": names[5:6], "Q4_K_XL": names[6:7], "q8_0": names[7:],
	} {
		got, err := gguf.Choose(names, tag)
		require.NoError(t, err)
		assert.Equal(t, want, got, tag)
	}
	_, err := gguf.Choose(names, "Q4_K")
	assert.ErrorContains(t, err, "0 of its GGUF models are Q4_K; add one of these names to the source: Q8_0/m-Q8_0-00001-of-00002.gguf, m-BF16.gguf")
}

func FuzzGGUF(f *testing.F) {
	fixtures := checkpointtest.Unpack(f)
	for _, stem := range stems(f, fixtures, "*") {
		f.Add(checkpointtest.Read(f, stem+".gguf"))
	}
	f.Fuzz(func(t *testing.T, contents string) {
		c, err := open(t, fixtures, contents)
		if err != nil {
			return
		}
		defer c.Close()
		checkpointtest.RequireReadable(t, c.Weights)
		if own, err := c.Tokenizer(); err == nil {
			ids, _ := own.Encode("The é<s> 12")
			own.Decode(ids)
		}
	})
}
