// Package check type-checks each cell against the names that earlier cells left.
//
// All cells belong to one package. When a cell redefines a name, the earlier declarations that use it are checked
// again along with the cell, as if the user had run them again; one that no longer compiles stays as it was. A variable
// or function that keeps its type needs none of that, since the new one takes over the memory of the old.
package check

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/library"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/typeid"
)

// BodyName is the name of the function that holds a cell's statements. Like the other names that this package makes
// up, it is not an identifier, so no cell can clash with it.
const BodyName = "·cell"

// Scope is the top-level names of a session. It is not safe for concurrent use.
type Scope struct {
	Files    *syntax.Files
	Importer *host.Importer
	// Libraries holds the packages that are source. A cell is checked against those that its update has put in place.
	Libraries *library.Set
	// Objects holds the names, and Docs their comments under the keys of host.DocKey.
	Objects map[string]types.Object
	Docs    map[string]string
	// Checked cells call two functions that have no body: Show, a func(...any), with their last expression, and Raise,
	// a func(error), with an error that must end the cell unless it is nil.
	Show, Raise *types.Func

	pkg             *types.Package
	imports         importTable
	declarations    declarations
	variablesByType index[*types.Var] // under each name that their type is written with
	closureUses     closureUses
	// unsettled is the names that kept their earlier meaning because the last cell failed before it defined them.
	// Their users were compiled for the meaning that never came.
	unsettled []string
}

// Unit is a checked cell, with the earlier declarations that it affects, or a checked library.
type Unit struct {
	Positions    *token.FileSet
	Package      *types.Package
	Info         *types.Info
	Declarations []ast.Decl
	Variables    []Variable
	Types        []*types.Named // those that are not generic
	// Functions lists the declared functions and methods that are not generic. Entries run the cell, in order.
	Functions, Entries []*types.Func
	// Shown says which of the values that Show gets matter.
	Shown Shown
	// Reached is an int that counts the variables whose defining statement has run.
	Reached  *types.Var
	Warnings syntax.Errors

	attempt *attempt
}

// Variable is a top-level variable that a cell declares.
type Variable struct {
	*types.Var
	// Replaces, if not nil, is the earlier variable whose memory it takes over, so that old functions see it.
	Replaces *types.Var
	// Reset says that the memory must be zeroed before the cell runs, and put back if Reached stays zero.
	Reset bool
}

// NewScope returns a scope with no names, in which the packages can be imported.
func NewScope(packages []host.Package) *Scope {
	s := &Scope{
		Files: syntax.NewFiles(), Objects: map[string]types.Object{}, Docs: map[string]string{},
		pkg: types.NewPackage(typeid.Main, "main"), variablesByType: index[*types.Var]{},
		declarations: declarations{byOwner: index[*declaration]{}, byUse: index[*declaration]{}},
		closureUses:  closureUses{byHolder: index[closureUse]{}, byName: index[closureUse]{}},
	}
	s.Show = nativeFunction(s.pkg, "·show", types.NewSlice(types.Universe.Lookup("any").Type()), true)
	s.Raise = nativeFunction(s.pkg, "·raise", errorType, false)
	s.Importer = host.NewImporter(packages, s.Files.Positions)
	s.Libraries = library.NewSet(s.Files, s.Importer)
	return s
}

// Package returns the package of all cells.
func (s *Scope) Package() *types.Package { return s.pkg }

// Check checks a cell, which can also use the extra objects. It changes no name. An error is a syntax.Errors.
func (s *Scope) Check(source *syntax.Source, extra ...types.Object) (*Unit, error) {
	var warnings syntax.Errors
	found := newFindings()
	for {
		// Each attempt has syntax of its own, since checking rewrites it.
		cell, err := s.Files.Parse(source)
		if err != nil {
			return nil, err
		}
		a := s.newAttempt(source, cell)
		a.includeDependents(found)
		a.check(extra)
		if a.findAltered(found.altered) {
			continue
		}
		if casualties, again := a.casualties(found.left); again {
			warnings = append(warnings, casualties...)
			continue
		}
		if a.errors != nil {
			slices.SortStableFunc(a.errors, s.Files.Compare)
			return nil, a.errors
		}
		unit := a.finish()
		unit.Warnings = append(warnings, unit.Warnings...)
		return unit, nil
	}
}

// Probe checks a cell as far as it can be checked, for completion and help. It returns the checked files.
func (s *Scope) Probe(source *syntax.Source) ([]*ast.File, *types.Info) {
	cell, _ := s.Files.Parse(source)
	a := s.newAttempt(source, cell)
	a.includeDependents(newFindings())
	a.check(nil)
	return a.files, a.info
}

// Commit makes a compiled unit's declarations the session's. It returns the objects that they replace.
func (s *Scope) Commit(unit *Unit) (replaced []types.Object) {
	a := unit.attempt
	s.imports, s.unsettled = a.imports, nil
	s.closureUses.apply(a.closures)
	for _, name := range a.importedNames {
		replaced = s.bind(replaced, name, nil)
	}
	a.recordDeclarations()
	for _, node := range unit.Declarations {
		for _, name := range declaredIdentifiers(node) {
			if name.Name != BodyName && a.isSettled(name.Name) {
				replaced = s.bind(replaced, name.Name, a.info.Defs[name])
			}
		}
		if function := a.genericFunction(node); function != nil {
			s.Importer.Bodies[function] = host.Body{Syntax: node, Info: a.info}
		}
	}
	for _, carried := range a.body.carried {
		replaced = s.bind(replaced, carried.global.Name(), carried.global)
	}
	return replaced
}

// Settle names the variables whose defining statements ran, given the final value of unit.Reached.
// It returns the objects that no later cell can use.
func (s *Scope) Settle(unit *Unit, reached int) (dropped []types.Object) {
	for i, variable := range unit.attempt.definedVariables() {
		if i < reached {
			dropped = s.bind(dropped, variable.Name(), variable)
			continue
		}
		dropped = append(dropped, variable)
		if s.Objects[variable.Name()] != nil {
			s.unsettled = append(s.unsettled, variable.Name())
		}
	}
	for _, node := range unit.attempt.cell.Declarations {
		for _, name := range declaredNames(node) {
			delete(s.Docs, name)
		}
		maps.Copy(s.Docs, host.DocComments(node))
	}
	return append(dropped, unit.Reached)
}

// bind gives a name to an object, or to nothing, and adds the object that had it to a list.
func (s *Scope) bind(replaced []types.Object, name string, object types.Object) []types.Object {
	old := s.Objects[name]
	if old != nil && old != object {
		replaced = append(replaced, old)
	}
	fileByType(old, s.variablesByType.remove)
	fileByType(object, s.variablesByType.add)
	if _, ok := object.(*types.Var); ok || object == nil {
		delete(s.Docs, name)
		s.declarations.take(name, func(*declaration, string) bool { return true })
	}
	if s.Objects[name] = object; object == nil {
		delete(s.Objects, name)
	} else {
		delete(s.imports.explicit, name)
	}
	return replaced
}

func fileByType(object types.Object, file func(typeName string, variable *types.Var)) {
	if variable, ok := object.(*types.Var); ok {
		for _, named := range typeid.Mentioned(variable.Type()) {
			file(changeKey(named.Obj()), variable)
		}
	}
}
