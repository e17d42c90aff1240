// Package cell runs Go notebook cells, and answers questions about them from their types.
//
// A cell passes through the packages below this one: syntax splits and parses it, check type-checks it against the
// earlier cells, lower rewrites it for the yaegi interpreter, and machine runs it. host, bind and stdlib supply the
// compiled packages, library those that are source, and forge makes the cell's types real at run time.
// docs/go-differences.md has the user's view.
package cell

import (
	"context"
	"fmt"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/check"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/forge"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/lower"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/machine"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/stdlib"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
)

// Package is a compiled package that cells can import. The command cell/bind generates them.
type Package = host.Package

// Options configure a Session. Cells print straight to os.Stdout and os.Stderr.
type Options struct {
	// Packages come on top of the standard library and gonum. Each imports itself under its name.
	Packages []Package
	// Show receives the value of a cell's last expression, once for each value. Nil drops them.
	Show func(value any)
	// Stderr receives warnings, and panics of goroutines that outlive their cell. Nil means os.Stderr.
	Stderr io.Writer
}

// Session holds the declarations and variables of the cells run so far. Cells run one at a time, and the other
// methods may be called meanwhile.
type Session struct {
	options Options
	machine *machine.Machine

	mutex    sync.Mutex // not held while a cell runs
	scope    *check.Scope
	compiler *lower.Compiler
	running  int
}

// New starts an empty session.
func New(options Options) (*Session, error) {
	if err := forge.SelfTest(); err != nil {
		return nil, err
	}
	s := &Session{options: options, scope: check.NewScope(slices.Concat(options.Packages, stdlib.Packages()))}
	s.machine = machine.New(func(failure *machine.Failure) {
		if report := s.failureError(failure); report != nil {
			s.warn(report.Traceback)
		}
	})
	s.compiler = lower.NewCompiler(s.scope.Importer, s.machine)
	return s, nil
}

// Run compiles and runs one cell. A failure is an *Error. Cancelling ctx stops the cell and, even after it has
// ended, the goroutines that it started.
func (s *Session) Run(ctx context.Context, count int, source string) error {
	return s.run(ctx, &syntax.Source{Count: count, Text: strings.TrimPrefix(source, "\uFEFF")}, map[types.Object]any{})
}

// Define declares a variable that holds a compiled value, as `name := value` would.
func (s *Session) Define(name string, value any) error {
	if !token.IsIdentifier(name) || value == nil {
		return fmt.Errorf("cannot define a variable named %q with the value %v", name, value)
	}
	s.mutex.Lock()
	typ, ok := s.scope.Importer.StaticType(reflect.TypeOf(value))
	s.mutex.Unlock()
	if !ok {
		return fmt.Errorf("cannot define %s: cells do not know the type %T", name, value)
	}
	signature := types.NewSignatureType(nil, nil, nil, nil, types.NewTuple(types.NewParam(token.NoPos, nil, "", typ)), false)
	getter := types.NewFunc(token.NoPos, s.scope.Package(), "_valueOf_"+name, signature)
	get := reflect.MakeFunc(reflect.FuncOf(nil, []reflect.Type{reflect.TypeOf(value)}, false),
		func([]reflect.Value) []reflect.Value { return []reflect.Value{reflect.ValueOf(value)} })
	source := &syntax.Source{Text: name + " := " + getter.Name() + "()"}
	return s.run(context.Background(), source, map[types.Object]any{getter: get.Interface()})
}

// Close stops the goroutines that cells left running.
func (s *Session) Close() { s.machine.Close() }

func (s *Session) run(ctx context.Context, source *syntax.Source, natives map[types.Object]any) error {
	libraries, err := s.startReload(source)
	if err != nil {
		return err
	}
	if failure, err := libraries.initialise(ctx); failure != nil || err != nil {
		libraries.revert()
		if report := s.failureError(failure); report != nil {
			return report
		}
		return err
	}
	unit, cell, err := s.compile(source, natives)
	if err != nil {
		libraries.revert()
		return err
	}
	libraries.keep()
	failure := s.machine.Run(ctx, cell.Run)

	s.mutex.Lock()
	s.running--
	s.release(s.scope.Settle(unit, cell.Finish()))
	s.mutex.Unlock()
	if report := s.failureError(failure); report != nil {
		return report
	}
	return nil
}

func (s *Session) compile(source *syntax.Source, natives map[types.Object]any) (*check.Unit, *lower.Cell, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	unit, err := s.scope.Check(source, slices.Collect(maps.Keys(natives))...)
	if err != nil {
		return nil, nil, s.compileError(err)
	}
	natives[s.scope.Show], natives[s.scope.Raise] = s.shower(unit.Shown), raise
	cell, err := s.compiler.Compile(unit, natives)
	if err != nil {
		return nil, nil, s.compileError(err)
	}
	s.release(s.scope.Commit(unit))
	s.warnOf(unit.Warnings)
	s.running++
	return unit, cell, nil
}

func (s *Session) release(objects []types.Object) {
	for _, object := range objects {
		s.compiler.Release(object)
	}
}

func (s *Session) shower(shown check.Shown) func(...any) {
	return func(values ...any) {
		if last := len(values) - 1; shown.EndsInError && values[last] == nil {
			values = values[:last]
		}
		for i, value := range values {
			if !shown.Hidden && i >= shown.Skip && s.options.Show != nil {
				s.options.Show(value)
			}
		}
	}
}

func raise(err error) {
	if err != nil {
		panic(err)
	}
}

func (s *Session) warnOf(warnings syntax.Errors) {
	for _, warning := range warnings {
		s.warn(s.describeFault("warning: ", warning))
	}
}

func (s *Session) warn(lines []string) {
	var out io.Writer = os.Stderr
	if s.options.Stderr != nil {
		out = s.options.Stderr
	}
	fmt.Fprintln(out, strings.Join(lines, "\n"))
}
