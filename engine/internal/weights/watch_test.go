package weights

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestOnlyAWriteChangesAMappedFile(t *testing.T) {
	old := time.Unix(1e9, 0)
	edit := func(path string) error {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		require.NoError(t, err)
		defer file.Close()
		_, err = file.WriteAt([]byte{1}, 2*sampleBytes) // between two samples
		return err
	}
	for _, test := range []struct {
		name    string
		act     func(path string) error
		changes bool
	}{
		{"edit", edit, true},
		{"edit and restore the time", func(path string) error {
			require.NoError(t, edit(path))
			return os.Chtimes(path, old, old)
		}, true},
		{"truncate", func(path string) error { return os.Truncate(path, 10) }, true},
		{"delete", os.Remove, false},
		{"move", func(path string) error { return os.Rename(path, path+"2") }, false},
		{"link", func(path string) error { return os.Link(path, path+"2") }, false},
		{"protect", func(path string) error { return os.Chmod(path, 0o400) }, false},
		{"replace", func(path string) error { return os.Rename(write(t, filepath.Dir(path), "new", "x"), path) }, false},
	} {
		for _, size := range []int64{4 * sampleBytes, wholeBytes + 1} {
			path := write(t, t.TempDir(), "weights", "")
			require.NoError(t, os.Truncate(path, size))
			require.NoError(t, os.Chtimes(path, old, old))
			if size > wholeBytes {
				time.Sleep(clockTick) // as loading a large model takes
			}
			set := NewSet(path)
			_, err := set.Map(path)
			require.NoError(t, err)
			require.NoError(t, set.CheckUnchanged())
			require.NoError(t, test.act(path))
			if err := set.CheckUnchanged(); test.changes {
				assert.ErrorContains(t, err, path+" was overwritten or truncated", "%s, %d bytes", test.name, size)
			} else {
				assert.NoError(t, err, "%s, %d bytes", test.name, size)
			}
			require.NoError(t, set.Close())
		}
	}
}

func TestAFaultInAnotherMappingStillReachesGo(t *testing.T) {
	reference(t) // installs the handler
	file, err := os.Open(write(t, t.TempDir(), "empty", ""))
	require.NoError(t, err)
	defer file.Close()
	data, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ, unix.MAP_SHARED)
	require.NoError(t, err)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	assert.Panics(t, func() { t.Log(data[0]) })
	require.NoError(t, unix.Munmap(data))
}
