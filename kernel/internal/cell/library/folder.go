package library

import (
	"errors"
	"fmt"
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
)

// locate finds the folder that an import means to the code in another. It is empty if the path names no source.
func (s *Set) locate(from, path string) (folder string, err error) {
	if s.importer.IsBuiltIn(path) {
		return "", nil
	}
	if filepath.IsAbs(path) {
		return "", fmt.Errorf("cannot import %s: give a path that begins with ./ or ../", path)
	}
	if from, err = realPath(from); err != nil {
		return "", fmt.Errorf("cannot import %s: %w", path, err)
	}
	folder = filepath.Join(from, path)
	if !build.IsLocalImport(path) {
		inModule := moduleFolder(from, path)
		if inModule == "" {
			if sources, _ := read(folder); sources != nil {
				return "", fmt.Errorf("there is no package %q: for the folder, write %q", path, "./"+path)
			}
			return "", nil
		}
		folder = inModule
	}
	switch info, err := os.Stat(folder); {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("cannot import %s: there is no folder %s to hold its Go files", path, folder)
	case err == nil && !info.IsDir():
		return "", fmt.Errorf("cannot import %s, which is a file: put it in a folder, and import that", path)
	}
	return realPath(folder)
}

// realPath gives a folder one name, so that it is one package however it is reached.
func realPath(folder string) (string, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(folder)
}

// moduleFolder finds a package of the module that a folder is in. Go's own tools know no other way to import source.
func moduleFolder(from, path string) string {
	if strings.HasPrefix(path, host.OwnModule) { // a checkout's packages are compiled, never interpreted
		return ""
	}
	for root := from; ; root = filepath.Dir(root) {
		if data, err := os.ReadFile(filepath.Join(root, "go.mod")); err == nil {
			module := modfile.ModulePath([]byte(strings.TrimPrefix(string(data), byteOrderMark)))
			if rest, ok := strings.CutPrefix(path+"/", module+"/"); ok {
				return filepath.Join(root, rest)
			}
			return ""
		}
		if root == filepath.Dir(root) {
			return ""
		}
	}
}

const byteOrderMark = "\uFEFF"

// read returns the files of a folder that the go command would build with cgo off, in its order.
func read(folder string) (sources []syntax.Source, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	system := build.Default
	system.CgoEnabled = false
	for _, entry := range entries {
		name := entry.Name()
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || name[0] == '.' || name[0] == '_' {
			continue
		}
		file := filepath.Join(folder, name)
		if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
			continue
		}
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		if slices.Contains(text, 0) {
			return nil, fmt.Errorf("%s is not UTF-8 text: save it in that encoding", shortName(file))
		}
		matches, err := system.MatchFile(folder, name)
		if err != nil {
			return nil, err
		}
		if matches {
			source := syntax.Source{File: shortName(file), Text: strings.TrimPrefix(string(text), byteOrderMark)}
			sources = append(sources, source)
		}
	}
	if sources == nil {
		return nil, fmt.Errorf("%s has no .go files, but for tests and what build constraints leave out", folder)
	}
	return sources, nil
}

// sameText ignores the folder in the names, which depends on the working one.
func sameText(a, b []syntax.Source) bool {
	return slices.EqualFunc(a, b, func(a, b syntax.Source) bool {
		return filepath.Base(a.File) == filepath.Base(b.File) && a.Text == b.Text
	})
}

// shortName names a file from the working folder, if there is one.
func shortName(file string) string {
	working, _ := realPath(".") // Rel refuses an empty one
	if relative, err := filepath.Rel(working, file); err == nil {
		return relative
	}
	return file
}

// importName is how a cell would import a folder.
func importName(folder string) string {
	name := shortName(folder)
	if build.IsLocalImport(name) {
		return name
	}
	return "./" + name
}
