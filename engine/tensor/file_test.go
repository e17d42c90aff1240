package tensor

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fixtures(t testing.TB, pattern string) [][]byte {
	files, err := filepath.Glob(filepath.Join("testdata", "npy", pattern+".npy"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	contents := make([][]byte, len(files))
	for i, file := range files {
		contents[i], err = os.ReadFile(file)
		require.NoError(t, err)
	}
	return contents
}

func TestReadsWhatNumPyWrites(t *testing.T) {
	for pattern, want := range map[string]*Tensor{
		"signed-*": Range(24).Sub(5).Reshape(2, 3, 4),
		"unsigned": New([]float32{0, 200, 255}),
		"boolean":  New([]float32{1, 0}),
		"scalar":   Full(1.5),
		"empty":    Full(0, 0, 3),
	} {
		for _, content := range fixtures(t, pattern) {
			got, _, err := decodeNPY(content)
			require.NoError(t, err)
			assert.Equal(t, want, got, "%q", content[:80])
		}
	}
}

func TestWritesWhatNumPyWrites(t *testing.T) {
	var written bytes.Buffer
	require.NoError(t, encodeNPY(&written, Range(24).Sub(5).Reshape(2, 3, 4)))
	want := bytes.Replace(fixtures(t, "signed-f4")[0], []byte("(2, 3, 4), }"), []byte("(2,3,4,), } "), 1)
	assert.Equal(t, want, written.Bytes())
}

func TestSaveAndRead(t *testing.T) {
	for _, name := range []string{"x.npy", "x.safetensors"} {
		for _, x := range []*Tensor{Noise(1, 3, 5), Full(2), New([]float32{nan, -inf})} {
			file := filepath.Join(t.TempDir(), name)
			require.NoError(t, x.Save(file))
			got, err := Read(file)
			require.NoError(t, err)
			assert.Equal(t, fmt.Sprintf("%b", x), fmt.Sprintf("%b", got))
		}
	}
	assert.ErrorContains(t, Full(1).Save(filepath.Join(t.TempDir(), "x.txt")), "must end in .npy or .safetensors")
	_, err := Read("testdata/numpy.safetensors")
	assert.ErrorContains(t, err, "holds 40 tensors, not one")
}

func TestBadFilesNameTheCause(t *testing.T) {
	good := fixtures(t, "signed-f4")[0]
	edited := func(old, replacement string) []byte { return bytes.Replace(good, []byte(old), []byte(replacement), 1) }
	for message, content := range map[string][]byte{
		"not a .npy file":                []byte("version https://git-lfs"),
		"version 9.0":                    edited("Y\x01", "Y\x09"),
		"header claims 118 bytes":        good[:40],
		"takes 96 bytes, but 95 follow":  good[:len(good)-1],
		"takes 96 bytes, but 320 follow": bytes.Repeat(good, 2),
		"past the limit":                 edited("(2, 3, 4), }        ", "(0, 999999, 999999)}"),
		"negative length":                edited("(2, 3, 4)", "(2,-3,-4)"),
		"lacks descr":                    edited("shape", "shope"),
		"'<c8', and only floats":         fixtures(t, "complex")[0],
		"[, and only floats":             fixtures(t, "record")[0],
		"is not a list of up to 64":      edited("(2, 3, 4)", "(2, x, 4)"),
		"truncated before its header":    good[:8],
	} {
		_, _, err := decodeNPY(content)
		assert.ErrorContains(t, err, message)
	}
}

func FuzzNPY(f *testing.F) {
	for _, content := range fixtures(f, "*") {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		x, _, err := decodeNPY(content)
		if err != nil {
			return
		}
		require.LessOrEqual(t, x.Len(), len(content))
		var written bytes.Buffer
		require.NoError(t, encodeNPY(&written, x))
		again, _, err := decodeNPY(written.Bytes())
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint(x.shape, x), fmt.Sprint(again.shape, again))
	})
}
