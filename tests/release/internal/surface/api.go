// Package surface describes what users see of dopplernb, as text that a release can be held to.
package surface

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

const module = "github.com/dopplernb/dopplernb"

// API returns the promised packages of the source tree at root, as Flatten writes them.
func API(root string) (string, error) {
	doppler, err := findDoppler(root)
	if err != nil {
		return "", err
	}
	paths := []string{module + "/engine/tensor", module + "/engine/picture", module + "/engine", doppler}
	loaded, err := loadTypes(root, paths)
	if err != nil {
		return "", err
	}
	var promised []*types.Package
	for _, path := range paths {
		promised = append(promised, loaded[path])
	}
	return Flatten(module, promised...)
}

// Linked returns the module's packages that are in the binary, with their files.
func Linked(root string) ([]*packages.Package, error) {
	const files = packages.NeedName | packages.NeedFiles | packages.NeedEmbedFiles
	const mode = files | packages.NeedImports | packages.NeedDeps
	command, err := packages.Load(&packages.Config{Mode: mode, Dir: root}, "./cmd/dopplernb")
	var linked []*packages.Package
	packages.Visit(command, nil, func(pkg *packages.Package) {
		if within(module, pkg.PkgPath) {
			linked = append(linked, pkg)
		}
	})
	return linked, err
}

// findDoppler goes by the package's name, as cells do, so that its folder is free to move.
func findDoppler(root string) (path string, err error) {
	linked, err := Linked(root)
	if err != nil {
		return "", err
	}
	for _, pkg := range linked {
		if pkg.Name == "doppler" {
			return pkg.PkgPath, nil
		}
	}
	return "", fmt.Errorf("the binary of %s links no package named doppler", root)
}

// Incompatible lists the changes between two results of Flatten that could break a program.
func Incompatible(released, current string) ([]string, error) {
	before, err := Parse(released)
	if err != nil {
		return nil, err
	}
	after, err := Parse(current)
	if err != nil {
		return nil, err
	}
	var messages []string
	for _, change := range apidiff.Changes(before, after).Changes {
		if !change.Compatible {
			messages = append(messages, change.Message)
		}
	}
	return messages, nil
}

// Parse type-checks a result of Flatten.
func Parse(source string) (*types.Package, error) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, "api.go", source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, spec := range file.Imports {
		paths = append(paths, strings.Trim(spec.Path.Value, `"`))
	}
	imports, err := loadTypes("", paths)
	if err != nil {
		return nil, err
	}
	return (&types.Config{Importer: imports}).Check("api", positions, []*ast.File{file}, nil)
}

// byPath is a types.Importer of packages that are already loaded.
type byPath map[string]*types.Package

func (loaded byPath) Import(path string) (*types.Package, error) { return loaded[path], nil }

func loadTypes(root string, paths []string) (byPath, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	list, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: root}, paths...)
	if err != nil {
		return nil, err
	}
	loaded := byPath{}
	for _, pkg := range list {
		if len(pkg.Errors) > 0 {
			return nil, pkg.Errors[0]
		}
		loaded[pkg.PkgPath] = pkg.Types
	}
	return loaded, nil
}

func within(module, path string) bool { return strings.HasPrefix(path+"/", module+"/") }
