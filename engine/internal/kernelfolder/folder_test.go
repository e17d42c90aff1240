package kernelfolder

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func contents(t *testing.T, folder string) map[string]string {
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		require.NoError(t, err)
		files[entry.Name()] = string(data)
	}
	return files
}

func put(t *testing.T, folder, name, text string) {
	require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
}

var first = map[string][]byte{SourceFile: []byte("one"), "x.bin": []byte("x"), "w.bin": []byte("w")}

func TestASecondSaveReplacesOnlyTheFirst(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "new", "folder")
	require.NoError(t, Write(folder, Manifest{}, first))
	put(t, folder, "index.html", "mine")
	put(t, folder, "w.bin", "edited")
	require.NoError(t, Write(folder, Manifest{}, map[string][]byte{SourceFile: []byte("abc")}))

	files := contents(t, folder)
	require.Contains(t, files[manifestFile], "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad") // FIPS 180's
	delete(files, manifestFile)
	require.Equal(t, map[string]string{SourceFile: "abc", "index.html": "mine", "w.bin": "edited"}, files)
}

func TestNothingOfTheUsersIsOverwritten(t *testing.T) {
	for name, prepare := range map[string]func(folder string){
		"x.bin":      func(folder string) { put(t, folder, "x.bin", "x") },
		manifestFile: func(folder string) { put(t, folder, manifestFile, `{"argv": ["python"]}`) },
		SourceFile: func(folder string) {
			require.NoError(t, Write(folder, Manifest{}, first))
			put(t, folder, SourceFile, "an hour's work")
		},
		"w.bin": func(folder string) {
			put(t, folder, "weights", "w")
			require.NoError(t, os.Symlink("weights", filepath.Join(folder, "w.bin")))
		},
	} {
		folder := t.TempDir()
		prepare(folder)
		before := contents(t, folder)
		require.ErrorContains(t, Write(folder, Manifest{}, first), name+" is in the way")
		require.Equal(t, before, contents(t, folder))
	}
	folder := t.TempDir()
	put(t, folder, "file", "mine")
	require.ErrorContains(t, Write(filepath.Join(folder, "file"), Manifest{}, first), "not a directory")
	require.ErrorContains(t, Write("", Manifest{}, first), "no name")
}

func FuzzAnOldManifest(f *testing.F) {
	f.Add(`{"format": "dopplernb kernel 1", "sha256": {"mine": "", "../mine": "unreadable", "kernel.json": "0"}}`)
	f.Add("\ufeff[")
	f.Fuzz(func(t *testing.T, manifest string) {
		folder := t.TempDir()
		put(t, folder, "mine", "kept")
		put(t, folder, manifestFile, manifest)
		_ = Write(folder, Manifest{}, first) // it may refuse
		require.Equal(t, "kept", contents(t, folder)["mine"])
	})
}
