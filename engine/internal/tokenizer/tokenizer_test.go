package tokenizer

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// family is a tokenizer.json, and what Python's tokenizers gave with it. See testdata/generate.py.
type family struct {
	Tokenizer json.RawMessage
	Cases     []struct {
		Text    *string
		IDs     []int
		Decoded string
	}
}

func readFamilies(t testing.TB) map[string]family {
	packed, err := os.ReadFile(cmp.Or(os.Getenv("DOPPLERNB_TOKENIZER_CASES"), "testdata/families.json.gz"))
	require.NoError(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	var families map[string]family
	require.NoError(t, json.NewDecoder(reader).Decode(&families))
	return families
}

func parse(file []byte) (*Tokenizer, error) {
	var definition Definition
	if err := jsonfile.Decode(file, &definition); err != nil {
		return nil, err
	}
	return New(&definition)
}

func (f family) build(t testing.TB) *Tokenizer {
	tokenizer, err := parse(f.Tokenizer)
	require.NoError(t, err)
	return tokenizer
}

func (f family) check(t *testing.T, tokenizer *Tokenizer) {
	require.NotEmpty(t, f.Cases)
	for _, c := range f.Cases {
		require.Equal(t, c.Decoded, tokenizer.Decode(c.IDs), "decoding %v", c.IDs)
		if c.Text != nil {
			ids, err := tokenizer.Encode(*c.Text)
			require.NoError(t, err)
			require.Equal(t, c.IDs, append([]int{}, ids...), "encoding %+q", *c.Text)
			require.Equal(t, c.Decoded, streamed(t, tokenizer, nil, c.IDs), "streaming %+q", *c.Text)
		}
	}
}

func streamed(t *testing.T, tokenizer *Tokenizer, prompt, ids []int) string {
	var text strings.Builder
	stream := tokenizer.Stream(prompt)
	for _, id := range ids {
		part := stream.Add(id)
		require.True(t, utf8.ValidString(part))
		text.WriteString(part)
	}
	return text.String() + stream.Flush()
}

func encodeBare(t *testing.T, tokenizer *Tokenizer, text string) []int {
	ids, err := tokenizer.EncodeBare(text)
	require.NoError(t, err)
	return ids
}

func TestFamiliesMatchPython(t *testing.T) {
	for name, f := range readFamilies(t) {
		t.Run(name, func(t *testing.T) { f.check(t, f.build(t)) })
	}
}

func TestOldAndEditedFilesReadTheSame(t *testing.T) {
	f := readFamilies(t)["smollm2"]
	var file map[string]any
	require.NoError(t, json.Unmarshal(f.Tokenizer, &file))
	model := file["model"].(map[string]any)
	for i, pair := range model["merges"].([]any) {
		model["merges"].([]any)[i] = pair.([]any)[0].(string) + " " + pair.([]any)[1].(string)
	}
	delete(model, "type")
	model["novelty"], model["fuse_unk"] = []int{1}, nil
	file["truncation"] = map[string]any{"max_length": 3}
	reordered, err := json.MarshalIndent(file, "", "\t")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "tokenizer.json")
	require.NoError(t, os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(string(reordered), "\n", "\r\n")), 0o600))

	tokenizer, err := Read(path)
	require.NoError(t, err)
	f.check(t, tokenizer)
}

func TestEncodeBareAddsNothing(t *testing.T) {
	tokenizer := readFamilies(t)["llama3"].build(t)
	bos, _ := tokenizer.ID("<s>")
	before, after := tokenizer.Affixes()
	assert.Equal(t, []int{bos}, before)
	assert.Empty(t, after)
	assert.Equal(t, []int{bos}, encodeBare(t, tokenizer, "<s>"))
	assert.True(t, tokenizer.Special(bos))
	assert.False(t, tokenizer.Special(encodeBare(t, tokenizer, "<left>")[0]))
}

func TestStreamContinuesItsPrompt(t *testing.T) {
	tokenizer := readFamilies(t)["llama2"].build(t)
	word, face := encodeBare(t, tokenizer, "fox"), encodeBare(t, tokenizer, "🙂")
	assert.Equal(t, "fox", streamed(t, tokenizer, nil, word))
	assert.Equal(t, " fox", streamed(t, tokenizer, word, word))

	cut := len(face) - 2
	assert.Equal(t, "🙂", streamed(t, tokenizer, face[:cut], face[cut:]))
	assert.Equal(t, "\ufffd", streamed(t, tokenizer, nil, face[:cut]))
	assert.Equal(t, "\ufffd fox", streamed(t, tokenizer, nil, slices.Concat(face[:cut], word)))
}

func TestTextShowsEveryToken(t *testing.T) {
	tokenizer := readFamilies(t)["llama3"].build(t)
	for spelling, text := range map[string]string{"Ġquick": " quick", "Ċ": "\n", "â": "<0xE2>", "ðŁ": "<0xF0><0x9F>", "<s>": "<s>"} {
		id, ok := tokenizer.ID(spelling)
		require.True(t, ok, spelling)
		assert.Equal(t, text, tokenizer.Text(id))
	}
	assert.Equal(t, "<id 9999>", tokenizer.Text(9999))
	assert.Equal(t, "<s>", readFamilies(t)["bert"].build(t).Text(1))
}

// A quadratic step would take minutes over these runs, and over the next test's.
func TestLongRunsSurviveTheRoundTrip(t *testing.T) {
	families := readFamilies(t)
	for _, name := range []string{"gpt2", "qwen", "tekken", "gemma"} {
		tokenizer := families[name].build(t)
		for _, unit := range []string{"a", " ", "\n ", "<s>", "\u0316"} {
			text := strings.Repeat(unit, 120_000/len(unit))
			assert.True(t, text == tokenizer.Decode(encodeBare(t, tokenizer, text)), "%s, %q", name, unit)
		}
	}
}

func TestALongRunOfTokensThatSwallowSpace(t *testing.T) {
	tokenizer, err := parse([]byte(`{"added_tokens": [{"id": 1, "content": "\n", "rstrip": true}], "model": {"vocab": {"a": 0}, "merges": []}}`))
	require.NoError(t, err)
	const count = 300_000
	ids := encodeBare(t, tokenizer, strings.Repeat("\n ", count)+"a\n a")
	assert.True(t, slices.Equal(append(slices.Repeat([]int{1}, count), 0, 1, 0), ids))
}

func TestRefusalsNameTheCause(t *testing.T) {
	const model = `"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}`
	grow := strings.Repeat(`{"type": "Replace", "pattern": {"String": "a"}, "content": "aaaa"},`, 30)
	for file, message := range map[string]string{
		`{"model": {"type": "Unigram", "vocab": [["a", 0.5]], "unk_id": 1}}`:                                 "unk_id is 1",
		`{"model": {"type": "Unigram", "vocab": [["a"]]}}`:                                                   "not a token and its score",
		`{"model": {"type": "WordLevel"}}`:                                                                   `model type "WordLevel"`,
		`{"model": {"type": "BPE", "dropout": 0.1}}`:                                                         "dropout",
		`{"model": {"vocab": {"a": 0}, "merges": ["a b"]}}`:                                                  "merge 0",
		`{"model": {"vocab": {"a": 0}, "merges": ["ab"]}}`:                                                   "not two tokens",
		`{"model": {"vocab": {"a": 4000000000}, "merges": []}}`:                                              "has id 4000000000",
		`{"model": {"vocab": {"a": 0}, "merges": [], "unk_token": "?"}}`:                                     `unk_token "?"`,
		`{"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/////w=="}, ` + model + `}`:         "precompiled_charsmap is corrupt",
		`{"pre_tokenizer": {"type": "UnicodeScripts"}, ` + model + `}`:                                       `pre-tokenizer "UnicodeScripts"`,
		`{"post_processor": {"type": "Novel"}, ` + model + `}`:                                               `post-processor "Novel"`,
		`{"decoder": {"type": "CTC"}, ` + model + `}`:                                                        `decoder "CTC"`,
		`{"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[\\p{L}&&a]"}}, ` + model + `}`:           "&&",
		`{"pre_tokenizer": {"type": "Split", "pattern": {"String": "a"}, "behavior": "Odd"}, ` + model + `}`: `"Odd"`,
		`{"normalizer": {"type": "Sequence", "normalizers": [` + grow + `{"type": "NFC"}]}, ` + model + `}`:  "times as long",
		"{\n\"model\": {,}}": "line 2",
	} {
		_, err := parse([]byte(file))
		assert.ErrorContains(t, err, message, file)
	}
	tokenizer, err := parse([]byte("{" + model + "}"))
	require.NoError(t, err)
	_, err = tokenizer.Encode("caf\xe9")
	assert.ErrorContains(t, err, "not valid UTF-8")
}

func FuzzDefinition(f *testing.F) {
	for _, family := range readFamilies(f) {
		var file map[string]any
		require.NoError(f, json.Unmarshal(family.Tokenizer, &file))
		model := file["model"].(map[string]any)
		model["vocab"], model["merges"] = map[string]int{"<unk>": 0, "a": 3, "b": 4, "ab": 5, "<0xC3>": 6}, []string{"a b"}
		small, err := json.Marshal(file)
		require.NoError(f, err)
		f.Add(small, "ab é<s> word")
	}
	f.Fuzz(func(t *testing.T, file []byte, text string) {
		tokenizer, err := parse(file)
		if err != nil {
			return
		}
		ids, _ := tokenizer.Encode(text)
		for _, id := range ids {
			require.True(t, id >= 0 && id < tokenizer.Size())
			require.True(t, utf8.ValidString(tokenizer.Text(id)))
		}
		require.True(t, utf8.ValidString(tokenizer.Decode(ids)+streamed(t, tokenizer, nil, ids)))
	})
}

func BenchmarkEncode(b *testing.B) {
	text := strings.Repeat("The quick brown fox doesn't jump over 123 lazy dogs.\n", 2000)
	for _, name := range []string{"qwen", "gemma"} {
		tokenizer := readFamilies(b)[name].build(b)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				_, err := tokenizer.Encode(text)
				require.NoError(b, err)
			}
		})
	}
}
