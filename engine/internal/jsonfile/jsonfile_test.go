package jsonfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type sample struct {
	Size int       `json:"size"`
	Ends List[int] `json:"ends"`
}

func read(t *testing.T, text string) (sample, error) {
	path := filepath.Join(t.TempDir(), "config.json")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	var s sample
	err := Read(path, &s)
	return s, err
}

func TestReadsFilesAsEditorsLeaveThem(t *testing.T) {
	for text, want := range map[string]sample{
		"\ufeff{\r\n\"ends\": [1, 2],\r\n\"new\": {},\r\n\"size\": 3}\r\n": {3, List[int]{1, 2}},
		`{"size": null, "ends": 7}`:                                        {0, List[int]{7}},
		`{"ends": null}`:                                                   {},
	} {
		got, err := read(t, text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestErrorsNameTheFileAndTheCause(t *testing.T) {
	for text, message := range map[string]string{
		"{\n\"size\": 1,\n}": "config.json: line 3 is not valid JSON",
		`{"size": "3"}`:      `config.json: "size" cannot be a JSON string`,
		`[]`:                 "unexpected JSON array",
		"\xff\xfe{\x00}\x00": "config.json is in UTF-16",
		"version https://git-lfs.github.com/spec/v1\n": "config.json is a Git LFS pointer",
	} {
		_, err := read(t, text)
		assert.ErrorContains(t, err, message)
	}
	assert.ErrorIs(t, Read(filepath.Join(t.TempDir(), "absent.json"), new(sample)), fs.ErrNotExist)
	assert.ErrorContains(t, Read(t.TempDir(), new(sample)), "not a regular file")
}
