package check

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
)

// index files things under names, so that a cell visits only what its own names lead to, however long the session.
type index[T comparable] map[string]map[T]bool

func (x index[T]) add(name string, item T) {
	if x[name] == nil {
		x[name] = map[T]bool{}
	}
	x[name][item] = true
}

func (x index[T]) remove(name string, item T) {
	if delete(x[name], item); len(x[name]) == 0 {
		delete(x, name)
	}
}

// declaration is a function, a method, or a group of types or constants from an earlier cell.
type declaration struct {
	source *syntax.Source
	index  int      // among the cell's declarations
	serial int      // among the session's
	names  []string // those that no later cell has taken; a method is Type.Name
	// generic marks a function or method whose checked syntax is kept, and so refers to the very objects that it uses.
	generic           bool
	uses, predeclared map[string]bool
	imports           map[string]string
}

// declarations is those of a session that still have a name.
type declarations struct {
	byOwner, byUse index[*declaration]
	added          int
}

func (all *declarations) add(d *declaration) {
	d.serial = all.added
	all.added++
	for _, name := range d.names {
		all.byOwner.add(owner(name), d)
	}
	for name := range d.uses {
		all.byUse.add(name, d)
	}
}

// take removes from the declarations those names of an owner that lost picks.
func (all *declarations) take(ownerName string, lost func(d *declaration, name string) bool) {
	isOwned := func(name string) bool { return owner(name) == ownerName }
	for d := range all.byOwner[ownerName] {
		d.names = slices.DeleteFunc(d.names, func(name string) bool { return isOwned(name) && lost(d, name) })
		if !slices.ContainsFunc(d.names, isOwned) {
			all.byOwner.remove(ownerName, d)
		}
		if len(d.names) == 0 {
			for name := range d.uses {
				all.byUse.remove(name, d)
			}
		}
	}
}

// takesOver reports whether the cell takes a name from an earlier declaration. A type that is declared again also
// loses the methods that came in the same cell as it, so that deleting one from that cell deletes it.
func (a *attempt) takesOver(d *declaration, name string) bool {
	if name == owner(name) || !a.declared[owner(name)] {
		return a.declared[name]
	}
	old := a.Objects[owner(name)]
	return a.declared[name] || old == nil || a.Files.Locate(old.Pos()).Source == d.source
}

func (a *attempt) liveNames(d *declaration) []string {
	return slices.DeleteFunc(slices.Clone(d.names), func(name string) bool { return a.takesOver(d, name) })
}

// isSettled reports whether a declared name gets its meaning before the cell runs. The cell's own variables do not.
func (a *attempt) isSettled(name string) bool {
	_, isVariable := a.pkg.Scope().Lookup(name).(*types.Var)
	return name != "_" && name != "init" && (!isVariable || !a.declared[name])
}

// recordDeclarations puts the cell's declarations in the place of their namesakes.
func (a *attempt) recordDeclarations() {
	var added []*declaration
	owners, imports := map[string]bool{}, a.cellImports(a.declared)
	for i, node := range a.cell.Declarations {
		names := slices.DeleteFunc(declaredNames(node), func(name string) bool { return !a.isSettled(name) })
		for _, name := range names {
			owners[owner(name)] = true
		}
		if len(names) > 0 {
			added = append(added, &declaration{
				source: a.source, index: i, names: names, generic: a.genericFunction(node) != nil,
				uses:        a.addLibraries(a.uses(node, a.pkg.Scope()), node),
				predeclared: a.uses(node, types.Universe), imports: imports,
			})
		}
	}
	for name := range owners {
		a.declarations.take(name, a.takesOver)
	}
	for _, d := range added {
		a.declarations.add(d)
	}
}

// restorePredeclared lets the earlier functions go on using a built-in, such as max, whose name a later cell has taken.
func (a *attempt) restorePredeclared() {
	for _, old := range a.rechecked {
		for name := range old.predeclared {
			a.info.Scopes[old.file].Insert(types.Universe.Lookup(name))
		}
	}
}

// genericFunction returns nil unless a checked declaration is a generic function, or a method of a generic type.
func (a *attempt) genericFunction(node ast.Decl) *types.Func {
	if declared, ok := node.(*ast.FuncDecl); ok {
		if function := a.info.Defs[declared.Name].(*types.Func); host.IsGeneric(function) {
			return function
		}
	}
	return nil
}

// uses returns the names of a scope that checked syntax refers to.
func (a *attempt) uses(root ast.Node, scope *types.Scope) map[string]bool {
	names := map[string]bool{}
	for node := range ast.Preorder(root) {
		if name, ok := node.(*ast.Ident); ok && a.info.Uses[name] != nil && a.info.Uses[name] == scope.Lookup(name.Name) {
			names[name.Name] = true
		}
	}
	return names
}

func declaredIdentifiers(node ast.Decl) (names []*ast.Ident) {
	switch node := node.(type) {
	case *ast.FuncDecl:
		if node.Recv == nil {
			names = append(names, node.Name)
		}
	case *ast.GenDecl:
		for _, spec := range node.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				names = append(names, spec.Name)
			case *ast.ValueSpec:
				names = append(names, spec.Names...)
			}
		}
	}
	return names
}

func declaredNames(node ast.Decl) (names []string) {
	if function, ok := node.(*ast.FuncDecl); ok {
		return []string{host.DeclaredName(function)}
	}
	for _, name := range declaredIdentifiers(node) {
		names = append(names, name.Name)
	}
	return names
}

// owner returns a method's type, or any other name itself.
func owner(name string) string {
	typ, _, _ := strings.Cut(name, ".")
	return typ
}
