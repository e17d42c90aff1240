package main

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"slices"

	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
)

// pack makes the zip file of export data and doc comments. It holds no position or date, so it changes only when an
// API or its documentation does.
func pack(bound []*packages.Package) ([]byte, error) {
	files := map[string][]byte{}
	documented, err := alsoDocumented(bound)
	if err != nil {
		return nil, err
	}
	for _, pkg := range bound {
		var data bytes.Buffer
		if err := gcexportdata.Write(&data, token.NewFileSet(), pkg.Types); err != nil {
			return nil, err
		}
		files[host.TypesPrefix+pkg.PkgPath] = data.Bytes()
	}
	for _, pkg := range append(documented, bound...) {
		if files[host.DocsPrefix+pkg.PkgPath], err = docComments(pkg); err != nil {
			return nil, err
		}
	}

	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file, err := writer.Create(name)
		if err != nil {
			return nil, err
		}
		if _, err := file.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err = writer.Close()
	return archive.Bytes(), err
}

// alsoDocumented finds the packages that need help without being bound: those whose types are exported under an alias
// and, with the standard library, the built-in functions.
func alsoDocumented(bound []*packages.Package) ([]*packages.Package, error) {
	paths := map[string]bool{}
	for _, pkg := range bound {
		if pkg.Module == nil {
			paths["builtin"] = true
		}
		for _, name := range pkg.Types.Scope().Names() {
			object, ok := pkg.Types.Scope().Lookup(name).(*types.TypeName)
			if !ok || !object.Exported() || !object.IsAlias() {
				continue
			}
			if named, ok := types.Unalias(object.Type()).(*types.Named); ok && named.Obj().Pkg() != nil {
				paths[named.Obj().Pkg().Path()] = true
			}
		}
	}
	if len(paths) == 0 {
		return nil, nil
	}
	return packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedFiles}, slices.Collect(maps.Keys(paths))...)
}

func docComments(pkg *packages.Package) ([]byte, error) {
	positions := token.NewFileSet()
	var files []*ast.File
	for _, name := range pkg.GoFiles {
		file, err := parser.ParseFile(positions, name, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	docs := map[string]string{}
	for _, file := range files {
		if docs[""] == "" {
			docs[""] = new(doc.Package).Synopsis(file.Doc.Text())
		}
		for _, declaration := range file.Decls {
			for key, text := range host.DocComments(declaration) {
				if token.IsExported(key) || pkg.Name == "builtin" {
					docs[key] = text
				}
			}
		}
	}
	return json.Marshal(docs)
}
