package tokenizer

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type files = map[string]string

// folders is tokenizers' files, and what transformers gave with them. See testdata/folders.py.
type folders struct {
	Texts   []string
	Blobs   [][]byte
	Folders map[string]struct {
		Files   map[string]int // in Blobs
		IDs     [][]int
		Decoded []string
	}
}

func readFolders(t testing.TB) (all folders) {
	packed, err := os.ReadFile(cmp.Or(os.Getenv("DOPPLERNB_FOLDER_CASES"), "testdata/folders.json.gz"))
	require.NoError(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	require.NoError(t, json.NewDecoder(reader).Decode(&all))
	require.NotEmpty(t, all.Texts)
	return all
}

// files returns those of a folder, with some replaced. An empty one is left out.
func (f folders) files(name string, changes files) files {
	all := files{}
	for file, blob := range f.Folders[name].Files {
		all[file] = string(f.Blobs[blob])
	}
	maps.Copy(all, changes)
	maps.DeleteFunc(all, func(_, contents string) bool { return contents == "" })
	return all
}

func readFiles(t testing.TB, contents files) (*Tokenizer, []string, error) {
	folder := t.TempDir()
	for name, text := range contents {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	return ReadFolder(folder)
}

func (f folders) check(t *testing.T, name string, contents files) (warnings []string) {
	tokenizer, warnings, err := readFiles(t, contents)
	require.NoError(t, err)
	for i, text := range f.Texts {
		ids, err := tokenizer.Encode(text)
		require.NoError(t, err)
		require.Equal(t, f.Folders[name].IDs[i], append([]int{}, ids...), "encoding %+q", text)
		require.Equal(t, f.Folders[name].Decoded[i], tokenizer.Decode(ids))
	}
	return warnings
}

func TestFoldersMatchTransformers(t *testing.T) {
	warned := map[string]string{
		"decoder with a gap":                  `"<think>" is 502 and not 8000`,
		"add_eos_token beside tokenizer.json": "add_eos_token is true, but tokenizer.json says otherwise",
	}
	all := readFolders(t)
	for name := range all.Folders {
		t.Run(name, func(t *testing.T) {
			warnings := all.check(t, name, all.files(name, nil))
			if warned[name] == "" {
				assert.Empty(t, warnings)
			}
			assert.Contains(t, strings.Join(warnings, "\n"), warned[name])
		})
	}
}

func TestFoldersSavedOnWindowsReadTheSame(t *testing.T) {
	all := readFolders(t)
	for _, name := range []string{"vocab.txt cased", "vocab.json of Qwen 2", "older files"} {
		contents := all.files(name, nil)
		for file, text := range contents {
			contents[file] = "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
		}
		all.check(t, name, contents)
	}
}

func TestSettingsThatAreNotAppliedAreNamed(t *testing.T) {
	all := readFolders(t)
	for config, want := range map[string]string{
		`{"auto_map": {"AutoTokenizer": ["own.Tokenizer", null]}}`:     "auto_map",
		`{"sanitize_control_tokens": true, "fix_mistral_regex": true}`: "fix_mistral_regex, sanitize_control_tokens",
		`{"fast_tokenizer_files": ["tokenizer.4.0.json"]}`:             "fast_tokenizer_files",
		`{"tokenizer_class": "Novel", "do_lower_case": true}`:          "do_lower_case of the class Novel",
	} {
		_, warnings, err := readFiles(t, all.files("decoder", files{configFile: config}))
		require.NoError(t, err)
		require.Len(t, warnings, 1, config)
		assert.True(t, strings.HasSuffix(warnings[0], ": "+want), warnings[0])
	}
	const unigram = "tokenizer.model, unigram"
	asLlama := files{configFile: `{"tokenizer_class": "LlamaTokenizer", "add_eos_token": true}`}
	assert.Contains(t, all.check(t, unigram, all.files(unigram, asLlama))[0], "is a unigram model and is run as one")
}

func TestBadFoldersNameTheCause(t *testing.T) {
	all := readFolders(t)
	model := all.files("tokenizer.model alone", nil)[sentencePieceFile]
	for _, c := range []struct{ folder, file, contents, want string }{
		{"decoder", configFile, `{"truncation_side": "middle"}`, `truncation_side is "middle"`},
		{"decoder", configFile, `{"eos_token": 2}`, "eos_token is 2, and must be a token"},
		{"decoder", configFile, `{"added_tokens_decoder": {"x": "y"}}`, "added_tokens_decoder"},
		{"decoder", configFile, `{"extra_special_tokens": 1}`, "must be a list of tokens"},
		{"older files", addedFile, "{\n]", "added_tokens.json: line 2"},
		{"vocab.txt", wordListFile, "[UNK]\ncaf\xe9", "line 2 is not valid UTF-8"},
		{"vocab.txt", wordListFile, "a\nb", `unk_token "[UNK]"`},
		{"vocab.txt", wordListFile, strings.Repeat("\n", 1<<22+1), "more than 4194304 lines"},
		{"vocab.txt", wordListFile, "", "has no tokenizer.json"},
		{"vocab.json", mergesFile, "", "but not the merges.txt"},
		{"vocab.json", configFile, `{"tokenizer_class": "CLIPTokenizer"}`, "not read for the tokenizer class CLIPTokenizer"},
		{"tokenizer.model alone", sentencePieceFile, model[:len(model)/2], "is cut short"},
		{"tokenizer.model alone", sentencePieceFile, "IQ== 0\nIg== 1\n", "tiktoken"},
		{"tokenizer.model alone", sentencePieceFile, "version https://git-lfs.github.com/spec/v1", "Git LFS pointer"},
		{"tokenizer.model alone", sentencePieceFile, strings.Repeat("x", maxModelBytes+1), "the limit is"},
		{"none", "spiece.model", model, "spiece.model is a kind of tokenizer that is not read"},
	} {
		_, _, err := readFiles(t, all.files(c.folder, files{c.file: c.contents}))
		assert.ErrorContains(t, err, c.want)
	}
}

func TestUnigramTakesLongWordsAndSaysWhatItCannotSpell(t *testing.T) {
	tokenizer, err := parse([]byte(`{"model": {"vocab": [["a", -2], ["aa", -3]], "unk_id": null}}`))
	require.NoError(t, err)
	assert.True(t, slices.Equal(slices.Repeat([]int{1}, 100_000), encodeBare(t, tokenizer, strings.Repeat("a", 200_000))))
	_, err = tokenizer.Encode("ab")
	assert.ErrorContains(t, err, "no unk_id")
}

func requireSound(t *testing.T, tokenizer *Tokenizer, text string) {
	ids, _ := tokenizer.Encode(text)
	for _, id := range ids {
		require.True(t, id >= 0 && id < tokenizer.Size())
	}
	require.True(t, utf8.ValidString(tokenizer.Decode(ids)))
}

// FuzzFolder changes one file of a folder.
func FuzzFolder(f *testing.F) {
	all := readFolders(f)
	for _, name := range []string{
		"named", "older files", "vocab.txt", "vocab.json", "unigram",
		"tokenizer.model of Mistral", "tokenizer.model, unigram",
	} {
		for file, contents := range all.files(name, nil) {
			f.Add(name, file, contents)
		}
	}
	f.Fuzz(func(t *testing.T, name, file, contents string) {
		if _, known := all.Folders[name].Files[file]; !known {
			return
		}
		if tokenizer, _, err := readFiles(t, all.files(name, files{file: contents})); err == nil {
			requireSound(t, tokenizer, "The <think> ﬁ\u0301 fox…🙂")
		}
	})
}

func FuzzCharacterMap(f *testing.F) {
	model, err := parseSentencePiece([]byte(readFolders(f).files("tokenizer.model, unigram", nil)[sentencePieceFile]))
	require.NoError(f, err)
	f.Add(model.characterMap, "Ｈｅllo… ﬁ\u0301 ｶﾞ")
	f.Fuzz(func(t *testing.T, data []byte, text string) {
		normalize, err := newCharacterMap(data)
		if err != nil || !utf8.ValidString(text) {
			return
		}
		normalized, _ := normalize(text)
		require.True(t, utf8.ValidString(normalized))
		require.LessOrEqual(t, len(normalized), maxMapGrowth*len(text))
	})
}
