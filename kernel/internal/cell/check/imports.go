package check

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// importTable maps package names to import paths. A dot import is filed under a dot and its path.
type importTable struct {
	explicit map[string]string
	guessed  map[string]string // the last choice for a name that no cell imported
}

// preferred are the packages that win over others of the same name.
var preferred = []string{"math/rand", "math/rand/v2", "text/template", "text/scanner", "image/draw"}

// resolveImports adds the cell's imports to the session's, and picks a package for each other name that needs one.
func (a *attempt) resolveImports() {
	a.imports = importTable{explicit: map[string]string{}, guessed: map[string]string{}}
	maps.Copy(a.imports.explicit, a.Scope.imports.explicit)
	maps.Copy(a.imports.guessed, a.Scope.imports.guessed)
	for _, spec := range a.cell.Imports {
		if pkg, err := a.imported(spec); err != nil {
			a.fail(spec.Path.Pos(), "%v", err)
		} else if name := importName(spec, pkg); name != "_" {
			a.imports.explicit[name] = pkg.Path()
			a.importedNames = append(a.importedNames, name)
		}
	}

	selected := map[string][]string{}
	note := func(root ast.Node) {
		for node := range ast.Preorder(root) {
			if selector, ok := node.(*ast.SelectorExpr); ok && selector.Sel.IsExported() {
				if name, ok := selector.X.(*ast.Ident); ok {
					selected[name.Name] = append(selected[name.Name], selector.Sel.Name)
				}
			}
		}
	}
	note(a.body.block)
	for _, node := range a.cell.Declarations {
		note(node)
	}
	for name, members := range selected {
		if a.imports.explicit[name] == "" && a.Objects[name] == nil && a.Importer.Paths(name) != nil {
			a.imports.guessed[name] = a.guess(name, members)
		}
	}
}

func (a *attempt) imported(spec *ast.ImportSpec) (*types.Package, error) {
	path, _ := strconv.Unquote(spec.Path.Value)
	path, err := a.Libraries.Resolve(path)
	if err != nil {
		return nil, err
	}
	return a.Importer.Import(path)
}

func importName(spec *ast.ImportSpec, pkg *types.Package) string {
	switch {
	case spec.Name == nil:
		return pkg.Name()
	case spec.Name.Name == ".":
		return "." + pkg.Path()
	}
	return spec.Name.Name
}

// guess picks the package with a name that has the most of the wanted members.
func (a *attempt) guess(name string, members []string) string {
	missing := func(path string) (count int) {
		pkg, err := a.Importer.Import(path)
		for _, member := range members {
			// Whoever writes rand.Read wants bytes that cannot be predicted.
			if err != nil || pkg.Scope().Lookup(member) == nil || path == "math/rand" && member == "Read" {
				count++
			}
		}
		return count
	}
	paths := a.Importer.Paths(name)
	candidates := slices.DeleteFunc(slices.Concat([]string{a.imports.guessed[name]}, preferred, paths),
		func(path string) bool { return !slices.Contains(paths, path) })
	if missing(candidates[0]) == 0 {
		return candidates[0]
	}
	return slices.MinFunc(candidates, func(x, y string) int { return cmp.Compare(missing(x), missing(y)) })
}

// cellImports returns the packages that the cell's own files can see, given the names that are taken.
func (a *attempt) cellImports(taken map[string]bool) map[string]string {
	visible := maps.Clone(a.imports.guessed)
	maps.DeleteFunc(visible, func(name, _ string) bool { return a.Objects[name] != nil })
	maps.Copy(visible, a.imports.explicit)
	maps.DeleteFunc(visible, func(name, _ string) bool { return taken[name] })
	return visible
}

// file makes a file of declarations, which imports those of the packages that it may use.
func (a *attempt) file(declarations []ast.Decl, packages map[string]string) *ast.File {
	mentioned := map[string]bool{}
	for _, declaration := range declarations {
		for node := range ast.Preorder(declaration) {
			if name, ok := node.(*ast.Ident); ok {
				mentioned[name.Name] = true
			}
		}
	}
	file := &ast.File{Name: ast.NewIdent("main")}
	for _, name := range slices.Sorted(maps.Keys(packages)) {
		spec := &ast.ImportSpec{Name: ast.NewIdent(name), Path: &ast.BasicLit{Kind: token.STRING, Value: strconv.Quote(packages[name])}}
		if strings.HasPrefix(name, ".") {
			spec.Name.Name = "."
		} else if !mentioned[name] {
			continue
		}
		file.Imports = append(file.Imports, spec)
		file.Decls = append(file.Decls, &ast.GenDecl{Tok: token.IMPORT, Specs: []ast.Spec{spec}})
	}
	file.Decls = append(file.Decls, declarations...)
	return file
}

// PackageNames lists the names by which a cell can refer to packages.
func (s *Scope) PackageNames() []string {
	names := slices.AppendSeq(s.Importer.Names(), maps.Keys(s.imports.explicit))
	return slices.DeleteFunc(names, func(name string) bool { return name[0] == '.' })
}
