package check

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/typeid"
)

// rechecked is an earlier declaration, parsed again.
type rechecked struct {
	*declaration
	node ast.Decl
	file *ast.File
}

// findings is what the earlier attempts at a cell have shown.
type findings struct {
	left    map[any]bool    // the declarations and variables that stay as they were
	altered map[string]bool // the variables and functions that get another type
}

func newFindings() findings { return findings{left: map[any]bool{}, altered: map[string]bool{}} }

// search follows a cell's names to the earlier declarations and variables that they affect.
type search struct {
	*attempt
	findings
	included map[any]bool
	extended map[string]bool // owners whose own declaration has been included
}

// includeDependents sets what the attempt checks again.
func (a *attempt) includeDependents(found findings) {
	s := &search{attempt: a, findings: found, included: maps.Clone(found.left), extended: map[string]bool{}}
	for name := range a.declared {
		s.change(name)
	}
	for _, version := range a.Libraries.Pending {
		s.change(version.Package.Path())
	}
	for _, name := range a.unsettled {
		s.extend(name)
		for d := range a.declarations.byUse[name] {
			s.include(d)
		}
	}
	slices.SortFunc(a.rechecked, func(x, y rechecked) int { return x.serial - y.serial })
	slices.SortFunc(a.retyped, func(x, y retyped) int { return strings.Compare(x.old.Name(), y.old.Name()) })
	a.parseAgain()
}

func (s *search) change(name string) {
	if s.changed[name] {
		return
	}
	s.changed[name] = true
	s.extend(owner(name))
	// The new variable or function takes over the memory of the old, unless the attempt shows that its type differs.
	// The order of hoisted variables, though, depends on the functions that use them.
	mayStay := !s.altered[name] && s.body.hoisted == nil && hasMemory(s.Objects[name])
	for d := range s.declarations.byUse[name] {
		if mayStay && !d.generic {
			s.presumed[name] = true
		} else {
			s.include(d)
		}
	}
	for variable := range s.variablesByType[name] {
		if !s.included[variable] && s.mentionsChanged(variable.Type()) {
			s.included[variable] = true
			s.retyped = append(s.retyped, retyped{old: variable, name: ast.NewIdent(variable.Name())})
			s.change(variable.Name())
		}
	}
}

// extend includes the declaration of a name. The checker takes a method only together with its type.
func (s *search) extend(name string) {
	if s.extended[name] {
		return
	}
	s.extended[name] = true
	for d := range s.declarations.byOwner[name] {
		if slices.Contains(d.names, name) {
			s.include(d)
		}
	}
}

func (s *search) include(d *declaration) {
	if s.included[d] {
		return
	}
	s.included[d] = true
	names := s.liveNames(d)
	if len(names) > 0 {
		s.rechecked = append(s.rechecked, rechecked{declaration: d})
	}
	for _, name := range names {
		s.change(name)
	}
}

// hasMemory reports whether compiled code reaches an object through an address, and knows only its type.
func hasMemory(object types.Object) bool {
	function, isFunction := object.(*types.Func)
	_, isVariable := object.(*types.Var)
	return isVariable || isFunction && !host.IsGeneric(function)
}

func (a *attempt) parseAgain() {
	cells := map[*syntax.Source]*syntax.Cell{}
	for i, old := range a.rechecked {
		if cells[old.source] == nil {
			cells[old.source], _ = a.Files.Parse(old.source) // it parsed before
		}
		a.rechecked[i].node = cells[old.source].Declarations[old.index]
		live := a.liveNames(old.declaration)
		for _, name := range declaredIdentifiers(a.rechecked[i].node) {
			if !slices.Contains(live, name.Name) {
				name.Name = "_"
			}
		}
	}
}

// findAltered adds to altered the names whose users the attempt was wrong to leave out, and reports whether there are any.
func (a *attempt) findAltered(altered map[string]bool) bool {
	before := len(altered)
	compare := func(name string, object types.Object) {
		old := a.Objects[name]
		if a.presumed[name] && (reflect.TypeOf(object) != reflect.TypeOf(old) || !hasMemory(object) || !types.Identical(object.Type(), old.Type())) {
			altered[name] = true
		}
	}
	for name := range a.presumed {
		compare(name, a.pkg.Scope().Lookup(name))
	}
	for _, defined := range a.body.defined { // the memory is handed on through each definition in the cell
		compare(defined.name.Name, a.info.Defs[defined.name])
	}
	return len(altered) > before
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

// mentionsChanged reports whether a type is written with one that the attempt declares again.
func (a *attempt) mentionsChanged(typ types.Type) bool {
	return slices.ContainsFunc(typeid.Mentioned(typ), a.isChanged)
}

func (a *attempt) isChanged(named *types.Named) bool {
	if typeid.IsLibrary(named.Obj().Pkg()) {
		return a.changed[changeKey(named.Obj())]
	}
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
