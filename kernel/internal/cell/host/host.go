// Package host describes compiled packages to the cells that import them: their types for the checker, their
// functions and variables for the interpreter, and their doc comments for help.
package host

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
)

// A generated archive names each file by one of these prefixes and an import path.
const (
	TypesPrefix = "types:" // export data
	DocsPrefix  = "docs:"  // a JSON object from "", "Name" or "Type.Member" to a doc comment
)

// OwnModule begins the import path of each of the notebook's own packages.
const OwnModule = "github.com/dopplernb/dopplernb/"

// Package is a compiled package that cells can import. The command cell/bind generates them.
type Package struct {
	Path, Name string
	// FormerPath, if not empty, is another path by which cells import the same package.
	FormerPath string
	// Symbols maps each exported name to its function, to a pointer to its variable, or to a nil pointer to its type.
	Symbols func() map[string]any
	Archive *Archive
}

// Archive holds the export data and doc comments of some packages. Nothing is unpacked until it is needed.
type Archive struct {
	files func() (map[string]*zip.File, error)
}

// NewArchive wraps the bytes of a generated zip file.
func NewArchive(data string) *Archive {
	return &Archive{files: sync.OnceValues(func() (map[string]*zip.File, error) {
		reader, err := zip.NewReader(strings.NewReader(data), int64(len(data)))
		if err != nil {
			return nil, err
		}
		files := make(map[string]*zip.File, len(reader.File))
		for _, file := range reader.File {
			files[file.Name] = file
		}
		return files, nil
	})}
}

func (a *Archive) read(name string) ([]byte, error) {
	files, err := a.files()
	if err != nil {
		return nil, err
	}
	if files[name] == nil {
		return nil, fmt.Errorf("the generated archive lacks %s", name)
	}
	file, err := files[name].Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// docs returns the doc comments of a package, or nil if the archive has none.
func (a *Archive) docs(path string) map[string]string {
	var docs map[string]string
	data, err := a.read(DocsPrefix + path)
	if err != nil || json.Unmarshal(data, &docs) != nil {
		return nil
	}
	return docs
}
