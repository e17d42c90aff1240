package check

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/internal/kernel/cell/host"
	"github.com/dopplernb/dopplernb/internal/kernel/cell/syntax"
	"github.com/dopplernb/dopplernb/internal/kernel/cell/typeid"
)

// declaration is a function, a method, or a group of types or constants from an earlier cell.
type declaration struct {
	source  *syntax.Source
	index   int      // among the cell's declarations
	names   []string // those that no later cell has taken; a method is Type.Name
	uses    map[string]bool
	imports map[string]string
}

// rechecked is an earlier declaration, parsed again.
type rechecked struct {
	*declaration
	node ast.Decl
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

// liveNames returns the names of a declaration that the cell does not take over. A type that is declared again also
// loses the methods that came in the same cell as it, so that deleting one from that cell deletes it.
func (a *attempt) liveNames(d *declaration) []string {
	return slices.DeleteFunc(slices.Clone(d.names), func(name string) bool {
		if name == owner(name) || !a.declared[owner(name)] {
			return a.declared[name]
		}
		old := a.Objects[owner(name)]
		return a.declared[name] || old == nil || a.Files.Locate(old.Pos()).Source == d.source
	})
}

// includeDependents finds the earlier declarations and variables that the cell's names reach, apart from those left out.
func (a *attempt) includeDependents(left map[any]bool) {
	a.changed = map[string]bool{}
	for name := range a.declared {
		if name == owner(name) {
			a.changed[name] = true
		}
	}
	extended := map[string]bool{} // types that get a new method, or a new body for one
	for name := range a.declared {
		extended[owner(name)] = true
	}
	included := maps.Clone(left)
	for count := -1; count != len(included); {
		count = len(included)
		for _, d := range a.declarations {
			names := a.liveNames(d)
			if included[d] || len(names) == 0 || !anyIn(slices.Collect(maps.Keys(d.uses)), a.changed) && !anyIn(names, extended) {
				continue
			}
			included[d] = true
			a.rechecked = append(a.rechecked, rechecked{d, a.parseAgain(d, names)})
			for _, name := range names {
				extended[owner(name)], a.changed[name] = true, true
			}
		}
		for _, name := range slices.Sorted(maps.Keys(a.Objects)) {
			if variable, ok := a.Objects[name].(*types.Var); ok && !included[variable] && a.mentionsChanged(variable.Type()) {
				included[variable], a.changed[name] = true, true
				a.retyped = append(a.retyped, retyped{old: variable, name: ast.NewIdent(name)})
			}
		}
	}
}

func anyIn(names []string, set map[string]bool) bool {
	return slices.ContainsFunc(names, func(name string) bool { return set[name] })
}

func (a *attempt) parseAgain(d *declaration, live []string) ast.Decl {
	cell, _ := a.Files.Parse(d.source) // it parsed before
	node := cell.Declarations[d.index]
	for _, name := range declaredIdentifiers(node) {
		if !slices.Contains(live, name.Name) {
			name.Name = "_"
		}
	}
	return node
}

// casualties adds to left what the attempt showed to be incompatible with the cell, and explains each.
func (a *attempt) casualties(left map[any]bool) (warnings syntax.Errors, found bool) {
	before := len(left)
	for _, old := range a.rechecked {
		for _, fault := range a.errors {
			if old.node.Pos() <= fault.Position && fault.Position <= old.node.End() && !left[old.declaration] {
				left[old.declaration] = true
				names := a.liveNames(old.declaration)
				outcome := "keeps the earlier definitions"
				if names[0] != owner(names[0]) {
					outcome = "is left out of its type"
				}
				message := fmt.Sprintf("%s no longer compiles, and %s: %s", strings.Join(names, ", "), outcome, fault.Message)
				warnings = append(warnings, syntax.Error{Position: fault.Position, Message: message})
			}
		}
	}
	if len(left) > before {
		return warnings, true // their errors may have caused the others
	}
	var stale []string
	for _, variable := range a.retyped {
		if object, ok := a.info.Defs[variable.name].(*types.Var); ok && sameLayout(object, variable.old) == nil {
			if left[variable.old] = true; !a.declared[variable.old.Name()] {
				stale = append(stale, variable.old.Name())
			}
		}
	}
	if stale != nil {
		message := "these variables keep the earlier definition of their type until they are defined again: "
		warnings = append(warnings, syntax.Error{Message: message + strings.Join(stale, ", ")})
	}
	return warnings, len(left) > before
}

// uses returns the top-level names that checked syntax refers to.
func (a *attempt) uses(root ast.Node) map[string]bool {
	names := map[string]bool{}
	for node := range ast.Preorder(root) {
		if name, ok := node.(*ast.Ident); ok && a.info.Uses[name] != nil && a.info.Uses[name] == a.pkg.Scope().Lookup(name.Name) {
			names[name.Name] = true
		}
	}
	return names
}

// survivingDeclarations returns the session's declarations after the cell.
func (a *attempt) survivingDeclarations() (surviving []*declaration) {
	for _, d := range a.declarations {
		if d.names = a.liveNames(d); len(d.names) > 0 {
			surviving = append(surviving, d)
		}
	}
	imports := a.cellImports(a.declared)
	for i, node := range a.cell.Declarations {
		names := slices.DeleteFunc(declaredNames(node), func(name string) bool {
			_, isVariable := a.pkg.Scope().Lookup(name).(*types.Var)
			return isVariable || name == "_" || name == "init"
		})
		surviving = append(surviving, &declaration{source: a.source, index: i, names: names, uses: a.uses(node), imports: imports})
	}
	return surviving
}

// mentionsChanged reports whether a type is written with one that the attempt declares again.
func (a *attempt) mentionsChanged(typ types.Type) bool {
	return slices.ContainsFunc(typeid.Mentioned(typ), a.isChanged)
}

func (a *attempt) isChanged(named *types.Named) bool {
	return a.changed[named.Obj().Name()] && a.Objects[named.Obj().Name()] == named.Obj()
}

// receiversArePresent refuses the methods whose type is from an earlier cell and is not checked again, which the
// checker cannot cope with. That is a type behind an alias, or one that no longer compiles.
func (a *attempt) receiversArePresent() (present bool) {
	var methods []*ast.FuncDecl
	aliases := map[string]string{}
	for _, file := range a.files {
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok && spec.Assign.IsValid() {
				aliases[spec.Name.Name] = host.BaseName(spec.Type)
			} else if function, ok := node.(*ast.FuncDecl); ok && function.Recv != nil {
				methods = append(methods, function)
			}
		}
	}
	present = true
	for _, method := range methods {
		name := owner(host.DeclaredName(method))
		for range aliases { // they may form a cycle
			name = cmp.Or(aliases[name], name)
		}
		if _, isType := a.Objects[name].(*types.TypeName); isType && !a.changed[name] {
			present = false
			a.fail(method.Name.Pos(), "cannot add this method to %s: name the type itself, and declare it again if it no longer compiles", name)
		}
	}
	return present
}
