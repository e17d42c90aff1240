// Package library reads and type-checks the packages that cells import as source, as in `import "./lib"`.
//
// Each edit makes a new version of a package, and of the packages that import it. The versions share a path, by which
// lower gives the new functions, variables and methods the places of the old.
package library

import (
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
)

// Library is one checked version of a package.
type Library struct {
	Package *types.Package
	Info    *types.Info
	Files   []*ast.File
	// Earlier is the version that this one replaces, if any, until the update is kept.
	Earlier *Library

	folder  string
	sources []syntax.Source
	imports []*Library
	// noticed is the sources as they were when Edited last looked.
	noticed []syntax.Source
}

// Set is the libraries of a session. It is not safe for concurrent use.
type Set struct {
	// Pending is the new versions that the last Update made, in the order of their initialisation.
	Pending []*Library

	files    *syntax.Files
	importer *host.Importer
	current  map[string]*Library // by folder
	paths    map[string]string   // by folder
}

// NewSet returns an empty set, whose libraries the importer will offer under their paths.
func NewSet(files *syntax.Files, importer *host.Importer) *Set {
	return &Set{files: files, importer: importer, current: map[string]*Library{}, paths: map[string]string{}}
}

// Resolve turns the path in a cell's import into the one by which the importer knows the package.
func (s *Set) Resolve(path string) (string, error) {
	folder, err := s.locate(".", path)
	if folder == "" {
		return path, err
	}
	if s.current[folder] == nil {
		return "", fmt.Errorf("%s has not been imported yet", path)
	}
	return s.paths[folder], nil
}

// Update reads the libraries that a cell imports, and puts the new and the edited ones in place until Keep or Discard.
// An error is a syntax.Errors, and changes nothing.
func (s *Set) Update(imports []*ast.ImportSpec) (warnings syntax.Errors, err error) {
	l := &load{Set: s, loaded: map[string]*Library{}}
	for _, spec := range imports {
		if _, faults := l.imported(".", spec); faults != nil {
			return nil, faults
		}
	}
	warnings = l.importers()
	s.Pending = l.initialisationOrder()
	for _, library := range s.Pending {
		s.install(library.folder, library)
	}
	return warnings, nil
}

// Keep ends an update.
func (s *Set) Keep() {
	for _, library := range s.Pending {
		library.Earlier = nil
	}
	s.Pending = nil
}

// Discard ends an update by putting the earlier versions back.
func (s *Set) Discard() {
	for _, library := range s.Pending {
		s.install(library.folder, library.Earlier)
	}
	s.Pending = nil
}

func (s *Set) install(folder string, library *Library) {
	if library == nil {
		delete(s.current, folder)
		s.importer.Withdraw(s.paths[folder])
		return
	}
	s.current[folder] = library
	s.importer.Offer(library.Package, library.Files, library.Info)
}

// Edited warns, once for each edit, of the libraries whose files are no longer those that were imported.
func (s *Set) Edited() (warnings syntax.Errors) {
	for _, folder := range slices.Sorted(maps.Keys(s.current)) {
		library := s.current[folder]
		sources, err := read(folder)
		if err != nil || sameText(sources, library.noticed) {
			continue
		}
		library.noticed = sources
		if !sameText(sources, library.sources) {
			const format = "%s has been edited, and cells use the earlier version until an import of it is run again"
			warnings = append(warnings, syntax.Error{Message: fmt.Sprintf(format, importName(folder))})
		}
	}
	return warnings
}

// pathOf gives a folder its package path for the whole session. That begins with a dot, as no other package's does.
func (s *Set) pathOf(folder string) string {
	if s.paths[folder] == "" {
		path := strings.Map(func(character rune) rune {
			if unicode.IsLetter(character) || unicode.IsDigit(character) || strings.ContainsRune("./-", character) {
				return character
			}
			return '_' // the checker refuses spaces and most punctuation
		}, importName(folder))
		if slices.Contains(slices.Collect(maps.Values(s.paths)), path) { // after %cd
			path = fmt.Sprint(path, "~", len(s.paths))
		}
		s.paths[folder] = path
	}
	return s.paths[folder]
}
