// Package notebooks embeds the example notebooks, which are also the end-to-end tests.
package notebooks

import (
	"bytes"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dopplernb/dopplernb/internal/atomicfile"
)

// The pattern leaves out what a user makes beside them in JupyterLab.
//
//go:embed [0-9][0-9]-*.ipynb data
var files embed.FS

// Write copies the notebooks and their data into a folder, which it makes if need be.
// A file that is already there is never replaced: kept lists those that differ from ours.
func Write(folder string) (kept []string, err error) {
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := filepath.Join(folder, name)
		if entry.IsDir() {
			return os.MkdirAll(target, 0o755)
		}
		ours, err := files.ReadFile(name)
		if err != nil {
			return err
		}
		theirs, err := os.ReadFile(target)
		if errors.Is(err, fs.ErrNotExist) {
			return atomicfile.WriteBytes(target, ours)
		}
		if err == nil && !bytes.Equal(ours, theirs) {
			kept = append(kept, target)
		}
		return err
	})
	return kept, err
}
