package check

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/typeid"
)

// attempt is one run of the type checker over a cell and the declarations that depend on it.
type attempt struct {
	*Scope
	source  *syntax.Source
	cell    *syntax.Cell
	info    *types.Info
	imports importTable
	body    body
	// importedNames is those that the cell's imports declare.
	importedNames []string
	// declared is the cell's top-level names, with methods as Type.Name.
	declared map[string]bool
	// changed adds the earlier names that are checked again.
	changed map[string]bool
	// presumed is the changed names whose users are left out, on the guess that they keep their types.
	presumed  map[string]bool
	rechecked []rechecked
	retyped   []retyped
	files     []*ast.File
	closures  closureChanges
	hidden    []types.Object
	errors    syntax.Errors
}

func (s *Scope) newAttempt(source *syntax.Source, cell *syntax.Cell) *attempt {
	a := &attempt{
		Scope: s, source: source, cell: cell, info: host.NewInfo(),
		declared: map[string]bool{}, changed: map[string]bool{}, presumed: map[string]bool{},
	}
	a.hoistVariables()
	for _, node := range cell.Declarations {
		for _, name := range declaredNames(node) {
			a.declared[name] = true
		}
		if function, ok := node.(*ast.FuncDecl); ok && function.Body == nil {
			a.fail(function.Name.Pos(), "missing function body")
		}
	}
	a.layOutBody()
	byDeclaration := maps.Clone(a.declared)
	for _, defined := range a.body.defined {
		if byDeclaration[defined.name.Name] {
			a.fail(defined.name.Pos(), "%s redeclared in this cell", defined.name.Name)
		}
		if defined.name.Name == "init" {
			a.fail(defined.name.Pos(), "cannot declare init - must be func")
		}
		a.declared[defined.name.Name] = true
	}
	a.resolveImports()
	return a
}

func (a *attempt) fail(position token.Pos, format string, arguments ...any) {
	a.errors = append(a.errors, syntax.Error{Position: position, Message: fmt.Sprintf(format, arguments...)})
}

func (a *attempt) check(extra []types.Object) {
	// The package and its scope keep their identity, by which the checker knows earlier cells' names as its own.
	*a.pkg.Scope() = *types.NewScope(types.Universe, token.NoPos, token.NoPos, "cells")
	defer func() {
		if failure := recover(); failure != nil {
			a.fail(token.NoPos, "the kernel cannot check this cell: %v", failure)
		}
	}()
	// Function bodies are checked in order. The statements come first and give their variables types; then a pause
	// moves those variables to the package's scope, where the cell's functions find them.
	pause := &pause{Sizes: types.SizesFor("gc", runtime.GOARCH), marker: types.NewStruct(nil, nil), action: func() {
		a.publishVariables()
		a.restorePredeclared()
	}}
	a.files = []*ast.File{a.bodyFile(), a.pauseFile(pause)}
	a.files = append(a.files, a.file(a.cell.Declarations, a.cellImports(a.declared)))
	for i, old := range a.rechecked {
		a.rechecked[i].file = a.file([]ast.Decl{old.node}, old.imports)
		a.files = append(a.files, a.rechecked[i].file)
	}
	a.files = append(a.files, a.file(a.retypedDeclarations(), nil))
	if !a.receiversArePresent() {
		return
	}
	a.insertEarlierNames()
	for _, object := range append(a.hidden, extra...) {
		a.pkg.Scope().Insert(object)
	}

	config := types.Config{Importer: a.Importer, Sizes: pause, Error: func(err error) {
		if fault, ok := errors.AsType[types.Error](err); ok && !a.tolerates(fault) {
			a.fail(fault.Pos, "%s", fault.Msg)
		}
	}}
	checker := types.NewChecker(&config, a.Files.Positions, a.pkg, a.info)
	if checker.Files(a.files) != nil && a.errors == nil {
		// After any error, even a tolerated one, the checker does not look for generics that instantiate without end.
		_ = checker.Files(nil) // reported through config.Error
	}
	a.refuseEndlessInterfaces()
}

// refuseEndlessInterfaces refuses, as Go's compiler does and its checker does not, an interface literal that is part
// of itself, such as the inner one of `type I interface{ Next() interface{ I } }`.
func (a *attempt) refuseEndlessInterfaces() {
	var isEndless func(typ types.Type, outer []types.Type) bool
	isEndless = func(typ types.Type, outer []types.Type) bool {
		return slices.Contains(outer, typ) ||
			slices.ContainsFunc(typeid.Parts(typ), func(part types.Type) bool { return isEndless(part, append(outer, typ)) })
	}
	for _, file := range a.files {
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.InterfaceType); ok && isEndless(a.info.TypeOf(literal), nil) {
				a.fail(literal.Pos(), "invalid recursive type: anonymous interface refers to itself")
				a.retyped = nil // their types cannot be compared
			}
		}
	}
}

func (a *attempt) tolerates(fault types.Error) bool {
	unusedName := fault.Soft && strings.Contains(fault.Msg, "and not used")
	// An earlier declaration keeps its imports, whatever names later cells have taken.
	shadowedImport := strings.Contains(fault.Msg, " already declared through import of ")
	continuation := strings.HasPrefix(fault.Msg, "\t")
	last := a.body.lastCall
	return unusedName || shadowedImport || continuation ||
		last != nil && strings.HasSuffix(fault.Msg, " is not used") && last.Pos() <= fault.Pos && fault.Pos <= ast.Unparen(last.X).Pos()
}

func (a *attempt) insertEarlierNames() {
	for _, file := range a.files {
		for node := range ast.Preorder(file) {
			name, ok := node.(*ast.Ident)
			if ok && a.Objects[name.Name] != nil && !a.changed[name.Name] {
				a.pkg.Scope().Insert(a.Objects[name.Name])
			}
		}
	}
}

// pause gets control in the middle of a check, when the checker asks for the size of a marker type.
type pause struct {
	types.Sizes
	marker types.Type
	action func()
}

func (p *pause) Sizeof(typ types.Type) int64 {
	if typ == p.marker {
		p.action()
	}
	return p.Sizes.Sizeof(typ)
}

func (a *attempt) pauseFile(pause *pause) *ast.File {
	marker := a.hide(types.NewVar(token.NoPos, a.pkg, "·marker", pause.marker))
	size := &ast.CallExpr{Fun: &ast.SelectorExpr{X: ast.NewIdent("·unsafe"), Sel: ast.NewIdent("Sizeof")}, Args: []ast.Expr{marker}}
	return a.file([]ast.Decl{function("_", assign(ast.NewIdent("_"), size))}, map[string]string{"·unsafe": "unsafe"})
}

// hide adds an object that only made-up syntax refers to, and returns such a reference.
func (a *attempt) hide(object types.Object) *ast.Ident {
	a.hidden = append(a.hidden, object)
	return ast.NewIdent(object.Name())
}

// finish turns a successful attempt into a unit.
func (a *attempt) finish() *Unit {
	unit := &Unit{Positions: a.Files.Positions, Package: a.pkg, Info: a.info, attempt: a}
	a.finishBody(unit)
	for _, file := range a.files[2:] {
		unit.Declarations = append(unit.Declarations, file.Decls[len(file.Imports):]...)
	}
	for _, node := range unit.Declarations {
		a.raiseDroppedErrors(node)
		unit.addMembers(node, func(variable *types.Var) Variable {
			return Variable{variable, sameLayout(variable, a.Objects[variable.Name()]), a.declared[variable.Name()]}
		})
	}
	// A whole program runs as it would outside a notebook, unless the cell calls main itself.
	if main, ok := a.pkg.Scope().Lookup("main").(*types.Func); ok && a.declared["main"] && !a.uses(a.body.function, a.pkg.Scope())["main"] {
		unit.Entries = append(unit.Entries, main)
	}
	unit.Shown = a.showLastCall()
	unit.Warnings = slices.Concat(
		introspectionWarnings(a.info, a.files[0], a.files[2]), a.earlyUseWarnings(), a.closureWarnings())
	return unit
}

// addMembers lists what a declaration declares. place says where a variable's memory comes from.
func (unit *Unit) addMembers(node ast.Decl, place func(*types.Var) Variable) {
	if declared, ok := node.(*ast.FuncDecl); ok && declared.Name.Name != "_" {
		if object := unit.Info.Defs[declared.Name].(*types.Func); !host.IsGeneric(object) {
			unit.Functions = append(unit.Functions, object)
		}
	}
	for _, name := range declaredIdentifiers(node) {
		object := unit.Info.Defs[name]
		if variable, ok := object.(*types.Var); ok {
			unit.Variables = append(unit.Variables, place(variable))
		} else if named, ok := object.Type().(*types.Named); ok && named.TypeParams().Len() == named.TypeArgs().Len() {
			unit.Types = append(unit.Types, named)
		}
	}
}

// sameLayout returns the earlier object if it is a variable whose memory can hold the new one.
func sameLayout(variable *types.Var, earlier types.Object) *types.Var {
	if old, ok := earlier.(*types.Var); ok && typeid.Layout(old.Type()) == typeid.Layout(variable.Type()) {
		return old
	}
	return nil
}

func function(name string, statements ...ast.Stmt) *ast.FuncDecl {
	return &ast.FuncDecl{Name: ast.NewIdent(name), Type: &ast.FuncType{Params: &ast.FieldList{}}, Body: &ast.BlockStmt{List: statements}}
}

func assign(target, value ast.Expr) ast.Stmt {
	return &ast.AssignStmt{Lhs: []ast.Expr{target}, Tok: token.ASSIGN, Rhs: []ast.Expr{value}}
}

func variableDeclaration(name *ast.Ident, typ ast.Expr) *ast.GenDecl {
	return &ast.GenDecl{Tok: token.VAR, Specs: []ast.Spec{&ast.ValueSpec{Names: []*ast.Ident{name}, Type: typ}}}
}
