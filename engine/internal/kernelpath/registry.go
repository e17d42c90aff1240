package kernelpath

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/presets"
)

// Entry is a line of the registry: a built-in path, or another name for one.
type Entry struct {
	ID      string `json:"id"`
	File    string `json:"file"`
	AliasOf string `json:"aliasOf"`
	Status  string `json:"status"`
	Notes   string `json:"notes"`
}

// Registry lists the built-in paths and their aliases.
var Registry = sync.OnceValues(func() ([]Entry, error) {
	var registry struct{ Entries []Entry }
	data, err := presets.Files.ReadFile("kernel-paths/registry.json")
	if err == nil {
		err = jsonfile.Decode(data, &registry)
	}
	return registry.Entries, err
})

var named sync.Map // of built-in paths by id

// Named returns a built-in path.
func Named(id string) (*Path, error) {
	if p, ok := named.Load(id); ok {
		return p.(*Path), nil
	}
	entries, err := Registry()
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, entry := range entries {
		ids = append(ids, entry.ID)
	}
	i := slices.Index(ids, id)
	if i < 0 {
		return nil, unknown("kernel path", id, ids)
	}
	if entries[i].AliasOf != "" {
		return Named(entries[i].AliasOf)
	}
	data, err := presets.Files.ReadFile("kernel-paths/" + entries[i].File)
	if err != nil {
		return nil, err
	}
	p, err := Parse(data)
	if err == nil {
		named.Store(id, p)
	}
	return p, err
}

// Open returns the built-in path with that id, or else reads the file of that name.
func Open(idOrFile string) (*Path, error) {
	p, err := Named(idOrFile)
	if err == nil {
		return p, nil
	}
	if _, missing := os.Stat(idOrFile); errors.Is(missing, fs.ErrNotExist) && !strings.ContainsAny(idOrFile, "./") {
		return nil, err
	}
	data, err := jsonfile.Bytes(idOrFile)
	if err != nil {
		return nil, err
	}
	if p, err = parseIn(filepath.Dir(idOrFile), data); err != nil {
		return nil, fmt.Errorf("%s: %w", idOrFile, err)
	}
	return p, nil
}

// parseIn is Parse for a file in a folder, whose steps may name other files.
func parseIn(folder string, data []byte) (*Path, error) {
	f, err := decode(data)
	if err == nil {
		err = f.readKernels(folder)
	}
	if err != nil {
		return nil, err
	}
	return f.build()
}
