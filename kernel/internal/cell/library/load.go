package library

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
)

// load is one reading of the libraries that a cell leads to.
type load struct {
	*Set
	loaded map[string]*Library // by folder; the current version if nothing has changed
	stack  []string            // the folders whose imports are being followed
}

func faultAt(position token.Pos, format string, arguments ...any) syntax.Errors {
	return syntax.Errors{{Position: position, Message: fmt.Sprintf(format, arguments...)}}
}

func pathIn(spec *ast.ImportSpec) string {
	path, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
	return path
}

// imported loads what an import names. The library is nil for a package that is not source.
func (l *load) imported(from string, spec *ast.ImportSpec) (*Library, syntax.Errors) {
	folder, err := l.locate(from, pathIn(spec))
	if err != nil {
		return nil, faultAt(spec.Path.Pos(), "%v", err)
	}
	if folder == "" {
		return nil, nil
	}
	return l.library(folder, spec.Path.Pos())
}

// library loads a folder. Faults that have no line of their own are put at the import.
func (l *load) library(folder string, importedAt token.Pos) (*Library, syntax.Errors) {
	if library := l.loaded[folder]; library != nil {
		return library, nil
	}
	l.stack = append(l.stack, folder)
	defer func() { l.stack = l.stack[:len(l.stack)-1] }()
	if first := slices.Index(l.stack, folder); first < len(l.stack)-1 {
		var names []string
		for _, member := range l.stack[first:] {
			names = append(names, importName(member))
		}
		return nil, faultAt(importedAt, "import cycle not allowed: %s", strings.Join(names, " imports "))
	}
	sources, err := read(folder)
	if err != nil {
		return nil, faultAt(importedAt, "%v", err)
	}
	library := l.current[folder]
	if library == nil || !sameText(sources, library.sources) || slices.ContainsFunc(library.imports, l.hasChanged) {
		library = &Library{Earlier: library, folder: folder, sources: sources, noticed: sources}
		if faults := l.parse(library); faults != nil {
			return nil, faults
		}
		if faults := l.check(library); faults != nil {
			return nil, faults
		}
	}
	l.loaded[folder] = library
	return library, nil
}

// hasChanged is also true after a fault, which checking the importer then reports at its place.
func (l *load) hasChanged(version *Library) bool {
	latest, _ := l.library(version.folder, token.NoPos)
	return latest != version
}

func (l *load) parse(library *Library) syntax.Errors {
	for i := range library.sources {
		file, faults := l.files.ParseFile(&library.sources[i])
		if faults != nil {
			return faults
		}
		library.Files = append(library.Files, file)
		switch name, first := file.Name, library.Files[0].Name; {
		case name.Name == "main":
			return faultAt(name.Pos(), "package main is a program, and cannot be imported: give it another name")
		case name.Name != first.Name:
			const format = "this is package %s, and %s is package %s: give each a folder of its own"
			return faultAt(name.Pos(), format, name.Name, library.sources[0].File, first.Name)
		}
		for _, declaration := range file.Decls {
			if function, ok := declaration.(*ast.FuncDecl); ok && function.Body == nil {
				return faultAt(function.Name.Pos(), "missing function body: assembly needs `dopplernb build`")
			}
		}
	}
	return nil
}

// packages is the imports of one library, by the paths in its files.
type packages map[string]*types.Package

func (p packages) Import(path string) (*types.Package, error) { return p[path], nil }

func (l *load) importsOf(library *Library) (packages, syntax.Errors) {
	found := packages{}
	for _, file := range library.Files {
		for _, spec := range file.Imports {
			other, faults := l.imported(library.folder, spec)
			if faults != nil {
				return nil, faults
			}
			if other != nil {
				found[pathIn(spec)] = other.Package
				library.imports = append(library.imports, other)
				continue
			}
			compiled, err := l.importer.Import(pathIn(spec))
			if err != nil {
				return nil, faultAt(spec.Path.Pos(), "%v", err)
			}
			found[pathIn(spec)] = compiled
		}
	}
	return found, nil
}

func (l *load) check(library *Library) (faults syntax.Errors) {
	imports, faults := l.importsOf(library)
	if faults != nil {
		return faults
	}
	defer func() {
		if failure := recover(); failure != nil {
			faults = faultAt(library.Files[0].Package, "the kernel cannot check this package: %v", failure)
		}
	}()
	config := types.Config{Importer: imports, Sizes: types.SizesFor("gc", runtime.GOARCH), Error: func(err error) {
		if fault, ok := errors.AsType[types.Error](err); ok {
			faults = append(faults, syntax.Error{Position: fault.Pos, Message: fault.Msg})
		}
	}}
	library.Info = host.NewInfo()
	// Its error is the first of those that config.Error gets.
	library.Package, _ = config.Check(l.pathOf(library.folder), l.files.Positions, library.Files, library.Info)
	slices.SortStableFunc(faults, func(a, b syntax.Error) int { return cmp.Compare(a.Position, b.Position) })
	return faults
}

// importers loads the libraries that the cell does not lead to, but which import one that has a new version.
// One that no longer compiles stays as it was, since the user may have no more use for it.
func (l *load) importers() (warnings syntax.Errors) {
	waiting := slices.Sorted(maps.Keys(l.current))
	isReplaced := func(version *Library) bool {
		return l.loaded[version.folder] != nil && l.loaded[version.folder] != l.current[version.folder]
	}
	for {
		i := slices.IndexFunc(waiting, func(folder string) bool {
			return slices.ContainsFunc(l.current[folder].imports, isReplaced)
		})
		if i < 0 {
			return warnings
		}
		if _, faults := l.library(waiting[i], token.NoPos); faults != nil {
			const format = "%s no longer compiles, and keeps the earlier definitions: %s"
			warning := faultAt(faults[0].Position, format, importName(waiting[i]), faults[0].Message)
			warnings = append(warnings, warning...)
		}
		waiting = slices.Delete(waiting, i, i+1)
	}
}

// initialisationOrder lists the new versions by Go's rule: next comes the first, by path, that waits for no other.
func (l *load) initialisationOrder() (ordered []*Library) {
	var waiting []*Library
	for _, folder := range slices.Sorted(maps.Keys(l.loaded)) {
		if l.loaded[folder] != l.current[folder] {
			waiting = append(waiting, l.loaded[folder])
		}
	}
	isWaiting := func(library *Library) bool { return slices.Contains(waiting, library) }
	isReady := func(library *Library) bool { return !slices.ContainsFunc(library.imports, isWaiting) }
	for len(waiting) > 0 {
		i := slices.IndexFunc(waiting, isReady)
		ordered = append(ordered, waiting[i])
		waiting = slices.Delete(waiting, i, i+1)
	}
	return ordered
}
