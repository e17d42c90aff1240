// Package kernelfolder writes a kernel, with all that launches and tests it, as a folder that other programs can read.
// docs/kernels.md describes the form.
package kernelfolder

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/internal/atomicfile"
)

// The files that every folder has.
const (
	manifestFile = "kernel.json"
	SourceFile   = "kernel.wgsl"
)

// format marks a manifest as ours.
const format = "dopplernb kernel 1"

// Manifest is kernel.json. Where WebGPU has a name for a thing, it has that name here.
type Manifest struct {
	Format       string    `json:"format"`
	Kernel       string    `json:"kernel"`
	Op           string    `json:"op"`
	Computes     []string  `json:"computes"`
	Rows         int       `json:"rows"`
	Features     []string  `json:"features"`
	SubgroupSize int       `json:"subgroupSize,omitempty"`
	Passes       []Pass    `json:"passes"`
	Bindings     []Binding `json:"bindings"`
	Tolerance    float64   `json:"tolerance"`
	// SHA256 has each other file's digest, by which a later save tells them from the user's.
	SHA256 map[string]string `json:"sha256"`
}

// Pass is one dispatch.
type Pass struct {
	EntryPoint string    `json:"entryPoint"`
	Workgroups [3]uint32 `json:"workgroups"`
}

// Binding is a buffer of group 0.
type Binding struct {
	Name     string    `json:"name"`
	Binding  int       `json:"binding"`
	Type     string    `json:"type"`
	Size     int       `json:"size"`
	Holds    string    `json:"holds,omitempty"`
	File     string    `json:"file,omitempty"`
	Expected *Expected `json:"expected,omitempty"`
}

// Expected is the f32 values that some rows of a buffer should hold after the last pass.
type Expected struct {
	File     string `json:"file"`
	FirstRow int    `json:"firstRow"`
	Rows     int    `json:"rows"`
	Columns  int    `json:"columns"`
}

// Write saves a manifest and its files. It replaces or removes only what an earlier Write left, and nobody has changed
// since. If anything else is in the way it writes nothing.
func Write(folder string, m Manifest, files map[string][]byte) error {
	if folder == "" {
		return errors.New(`the folder has no name: "." is the working one`)
	}
	ours, err := leftEarlier(folder)
	if err != nil {
		return err
	}
	m.Format, m.SHA256 = format, map[string]string{}
	for name, data := range files {
		m.SHA256[name] = fmt.Sprintf("%x", sha256.Sum256(data))
	}
	files = maps.Clone(files)
	if files[manifestFile], err = json.MarshalIndent(m, "", "  "); err != nil {
		return err
	}
	files[manifestFile] = append(files[manifestFile], '\n')
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if _, err := os.Lstat(filepath.Join(folder, name)); err == nil && !slices.Contains(ours, name) {
			return fmt.Errorf("%s is in the way: it is not a saved kernel's file, or has been changed since. "+
				"Move it, or choose another folder", filepath.Join(folder, name))
		}
	}
	if err := os.MkdirAll(folder, 0o777); err != nil { //nolint:gosec // less the umask, as any folder
		return err
	}
	// With the old files gone and the manifest first, a save that is cut short leaves nothing in the next one's way.
	for _, name := range ours {
		if err := os.Remove(filepath.Join(folder, name)); err != nil {
			return err
		}
	}
	for _, name := range append([]string{manifestFile}, slices.Sorted(maps.Keys(m.SHA256))...) {
		if err := atomicfile.WriteBytes(filepath.Join(folder, name), files[name]); err != nil {
			return err
		}
	}
	return nil
}

// leftEarlier lists the folder's files that are as Write left them, with the manifest last.
func leftEarlier(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !entry.Type().IsRegular() })
	var old Manifest
	if !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == manifestFile }) ||
		jsonfile.Read(filepath.Join(folder, manifestFile), &old) != nil || old.Format != format {
		return nil, nil //nolint:nilerr // then it is somebody else's
	}
	var names []string
	for _, entry := range entries {
		if want, ok := old.SHA256[entry.Name()]; ok && digest(filepath.Join(folder, entry.Name())) == want {
			names = append(names, entry.Name())
		}
	}
	return append(names, manifestFile), nil
}

// digest is no digest at all for a file that cannot be read.
func digest(name string) string {
	const unreadable = "unreadable"
	file, err := os.Open(name)
	if err != nil {
		return unreadable
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return unreadable
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}
