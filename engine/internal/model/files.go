package model

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/gguf"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
)

// files is an open checkpoint. Devices know a weight by its pointer, so models that share files share device memory.
type files struct {
	*checkpoint.Checkpoint
	pooling *arch.Pooling

	key   string
	users int // guarded by opened
}

var opened = struct {
	sync.Mutex
	files map[string]*files
}{files: map[string]*files{}}

// shareFiles returns the files that a key stands for, which must be released. Their first user opens them.
func shareFiles(key string, open func() (*files, error)) (*files, error) {
	opened.Lock()
	defer opened.Unlock()
	if f := opened.files[key]; f == nil || f.Weights.CheckUnchanged() != nil {
		f, err := open()
		if err != nil {
			return nil, err
		}
		f.key, opened.files[key] = key, f
	}
	opened.files[key].users++
	return opened.files[key], nil
}

// IsLoaded reports whether a file holds the weights of any model that is open.
func IsLoaded(file os.FileInfo) bool {
	opened.Lock()
	defer opened.Unlock()
	for _, f := range opened.files {
		if f.Weights.Maps(file) {
			return true
		}
	}
	return false
}

// stamp identifies a file, or the model's files in a folder, as they are now:
// a checkpoint that was saved again is another one.
func stamp(path string) string {
	key := []byte(path)
	for _, name := range sourcesOf(path) {
		// A copy can keep the size and the time of the contents, but not the time of the status.
		var status unix.Stat_t
		if unix.Stat(name, &status) == nil && status.Mode&unix.S_IFMT != unix.S_IFDIR {
			key = fmt.Appendln(key, name, status.Size, status.Mtim, status.Ctim, status.Ino)
		}
	}
	return string(key)
}

// sourcesOf lists the files that opening a path may read.
func sourcesOf(path string) []string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return modelFiles(path, 1) // an embedding model's pooling and dense layers are in subfolders
	}
	if gguf.Is(path) {
		return gguf.Parts(path)
	}
	return append(modelFiles(filepath.Dir(path), 1), path) // its config and its shards are beside it
}

// modelFiles lists the files that a model may be read from, in a folder and in so many levels below it.
func modelFiles(folder string, levels int) (names []string) {
	entries, _ := os.ReadDir(folder) // a file has none, and opening the model reports any other fault
	for _, entry := range entries {
		switch name := filepath.Join(folder, entry.Name()); strings.ToLower(filepath.Ext(name)) {
		case ".json", ".safetensors", ".sft", ".gguf", ".bin", ".pt", ".pth", ".ckpt", ".jinja", ".model", ".txt":
			names = append(names, name)
		default:
			if levels > 0 && entry.IsDir() {
				names = append(names, modelFiles(name, levels-1)...)
			}
		}
	}
	return names
}

// path returns the kernel path that an RDRR manifest describes, or nil.
func (f *files) path() (*kernelpath.Path, error) {
	if f.Manifest == nil {
		return nil, nil
	}
	var manifest struct{ Inference json.RawMessage }
	if err := jsonfile.Decode(f.Manifest, &manifest); err != nil {
		return nil, err
	}
	path, err := kernelpath.FromManifest(manifest.Inference)
	if err != nil {
		return nil, fmt.Errorf("the manifest's execution steps: %w; Path(\"fast\") runs the model without them", err)
	}
	return path, nil
}

func (f *files) retain() {
	opened.Lock()
	defer opened.Unlock()
	f.users++
}

func (f *files) release() {
	opened.Lock()
	defer opened.Unlock()
	f.users--
	if f.users == 0 {
		if opened.files[f.key] == f { // or else they changed, and were opened again
			delete(opened.files, f.key)
		}
		_ = f.Close() // unmapping fails only for a bad address
	}
}
