package cell

import (
	"context"
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/library"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/lower"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/machine"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
)

// reload brings in the libraries that one cell imports, if they are new or edited. It takes effect together with the
// cell's declarations, or not at all.
type reload struct {
	*Session
	pending  []*library.Library
	compiled []*lower.Cell
}

// startReload reads the libraries, and checks the cell against them, so that a faulty one runs none of their code.
func (s *Session) startReload(source *syntax.Source) (*reload, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var imports []*ast.ImportSpec
	if strings.Contains(source.Text, "import") { // most cells need not be parsed twice
		parsed, err := s.scope.Files.Parse(source)
		if err != nil {
			return nil, s.compileError(err)
		}
		imports = parsed.Imports
	}
	warnings, err := s.scope.Libraries.Update(imports)
	if err != nil {
		return nil, s.compileError(err)
	}
	s.warnOf(append(warnings, s.scope.Libraries.Edited()...))
	r := &reload{Session: s, pending: s.scope.Libraries.Pending}
	if r.pending != nil {
		if _, err := s.scope.Check(source); err != nil {
			s.scope.Libraries.Discard()
			return nil, s.compileError(err)
		}
	}
	return r, nil
}

// initialise compiles and runs the libraries, up to the first that fails.
func (r *reload) initialise(ctx context.Context) (*machine.Failure, error) {
	for _, version := range r.pending {
		compiled, err := r.compileLibrary(version)
		if err != nil {
			return nil, err
		}
		failure := r.machine.Run(ctx, compiled.Run)
		r.mutex.Lock()
		r.running--
		r.mutex.Unlock()
		if failure != nil {
			return failure, nil
		}
	}
	return nil, nil
}

func (r *reload) compileLibrary(version *library.Library) (*lower.Cell, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	unit := r.scope.LibraryUnit(version)
	compiled, err := r.compiler.Compile(unit, nil)
	if err != nil {
		return nil, r.compileError(err)
	}
	r.compiled = append(r.compiled, compiled)
	r.warnOf(unit.Warnings)
	r.running++
	return compiled, nil
}

// keep lets go of the earlier versions.
func (r *reload) keep() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, version := range r.pending {
		if version.Earlier != nil {
			r.release(members(version.Earlier.Package))
		}
	}
	r.scope.Libraries.Keep()
}

// revert puts the earlier versions back, with the values of their variables.
func (r *reload) revert() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for i, compiled := range slices.Backward(r.compiled) {
		compiled.Revert()
		r.release(members(r.pending[i].Package))
	}
	r.scope.Libraries.Discard()
}

func members(pkg *types.Package) (objects []types.Object) {
	for _, name := range pkg.Scope().Names() {
		objects = append(objects, pkg.Scope().Lookup(name))
	}
	return objects
}
