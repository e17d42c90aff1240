package atomicfile

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func writing(text string, err error) func(io.Writer) error {
	return func(w io.Writer) error {
		_, _ = io.WriteString(w, text)
		return err
	}
}

func TestFailureKeepsTheOldFile(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "a")
	require.NoError(t, Write(path, writing("old", nil)))
	require.ErrorIs(t, Write(path, writing("new", io.ErrShortWrite)), io.ErrShortWrite)

	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "old", string(text))
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	require.Len(t, entries, 1)

	require.ErrorContains(t, Write(folder, writing("", nil)), "not a regular file")
	require.ErrorIs(t, Write(filepath.Join(folder, "no", "a"), writing("", nil)), fs.ErrNotExist)
}

func TestLinksAndPermissionsSurvive(t *testing.T) {
	path, link := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Symlink(path, link))
	require.NoError(t, Write(link, writing("new", nil)))

	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o600), info.Mode())
	require.EqualValues(t, 3, info.Size())
}

func TestALinkToAMissingFileIsWrittenThrough(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.MkdirAll("store/deep", 0o755))
	for link, target := range map[string]string{
		"short": "store/deep", "first": "short/second", "store/deep/second": "../made", "loop": "loop", "lost": "no/folder",
	} {
		require.NoError(t, os.Symlink(target, link))
	}
	require.NoError(t, Write("first", writing("new", nil)))
	text, err := os.ReadFile("store/made")
	require.NoError(t, err)
	require.Equal(t, "new", string(text))

	require.ErrorIs(t, Write("loop", writing("", nil)), syscall.ELOOP)
	require.ErrorIs(t, Write("lost", writing("", nil)), fs.ErrNotExist)
	for _, link := range []string{"first", "short/second", "loop", "lost"} {
		_, err := os.Readlink(link)
		require.NoError(t, err, "it is still a link")
	}
}

func TestAReadOnlyFileIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a")
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o400))
	require.ErrorIs(t, Write(path, writing("new", nil)), fs.ErrPermission)

	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "old", string(text))
}

func TestOnlyANewFileFollowsTheUmask(t *testing.T) {
	folder := t.TempDir()
	defer syscall.Umask(syscall.Umask(0))
	require.NoError(t, Write(filepath.Join(folder, "old"), writing("", nil)))
	syscall.Umask(0o077)
	for name, want := range map[string]fs.FileMode{"old": 0o644, "new": 0o600} {
		require.NoError(t, Write(filepath.Join(folder, name), writing("", nil)))
		info, err := os.Stat(filepath.Join(folder, name))
		require.NoError(t, err)
		require.Equal(t, want, info.Mode(), name)
	}
}
