package check

import (
	"go/ast"
	"go/types"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/library"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/typeid"
)

// To the declarations and variables of cells, a library is one more name that can change: its path.

// LibraryUnit returns a library in the form in which it is compiled. Running it initialises the package.
func (s *Scope) LibraryUnit(version *library.Library) *Unit {
	unit := &Unit{Positions: s.Files.Positions, Package: version.Package, Info: version.Info}
	for _, file := range version.Files {
		unit.Declarations = append(unit.Declarations, file.Decls...)
		unit.Warnings = append(unit.Warnings, introspectionWarnings(version.Info, file)...)
	}
	for _, node := range unit.Declarations {
		unit.addMembers(node, func(variable *types.Var) Variable {
			if version.Earlier == nil {
				return Variable{Var: variable}
			}
			earlier := version.Earlier.Package.Scope().Lookup(variable.Name())
			return Variable{Var: variable, Replaces: sameLayout(variable, earlier), Reset: true}
		})
	}
	return unit
}

// addLibraries adds the paths of the libraries that checked syntax refers to.
func (a *attempt) addLibraries(names map[string]bool, root ast.Node) map[string]bool {
	for node := range ast.Preorder(root) {
		if name, ok := node.(*ast.Ident); ok && a.info.Uses[name] != nil && typeid.IsLibrary(a.info.Uses[name].Pkg()) {
			names[a.info.Uses[name].Pkg().Path()] = true
		}
	}
	return names
}

// changeKey is the name whose change gives a top-level object a new meaning.
func changeKey(object types.Object) string {
	if typeid.IsLibrary(object.Pkg()) {
		return object.Pkg().Path()
	}
	return object.Name()
}

// successor returns what an object's name means now, in the cell's package or in the latest version of its library.
func (a *attempt) successor(key, name string) types.Object {
	if !typeid.IsLibraryPath(key) {
		return a.pkg.Scope().Lookup(name)
	}
	latest, err := a.Importer.Import(key)
	if err != nil {
		return nil
	}
	return latest.Scope().Lookup(name)
}

// spellSuccessor names the latest version of a library's type. If there is none that takes the same type arguments,
// the name is undefined, which leaves the variable as it was.
func (a *attempt) spellSuccessor(old *types.Named) ast.Expr {
	latest, ok := a.successor(changeKey(old.Obj()), old.Obj().Name()).(*types.TypeName)
	if !ok || latest.Type().String() != old.Origin().String() {
		return ast.NewIdent("·gone")
	}
	return a.alias(latest.Type())
}
