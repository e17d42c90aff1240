// Package cell runs Go notebook cells.
package cell

import (
	"context"
	"errors"
	"io"

	"github.com/dopplernb/dopplernb/internal/kernel/cell/host"
)

// Package is a compiled package that cells can import. The command cell/bind generates them.
type Package = host.Package

// Options configure a Session. Cells print straight to os.Stdout and os.Stderr.
type Options struct {
	// Packages come on top of the standard library and gonum plot. Each imports itself under its name.
	Packages []Package
	// Show receives the value of a cell's last expression, once for each value. Nil drops them.
	Show func(value any)
	// Stderr receives warnings, and panics of goroutines that outlive their cell. Nil means os.Stderr.
	Stderr io.Writer
}

// Session holds the declarations and variables of the cells run so far.
// Complete, Inspect and Vars may be called while Run is running.
type Session struct{}

// New starts an empty session.
func New(Options) (*Session, error) { return &Session{}, nil }

// Run compiles and runs one cell. Cancelling ctx stops it. A failure is an *Error.
func (s *Session) Run(ctx context.Context, count int, source string) error {
	return &Error{Name: CompileError, Message: errors.ErrUnsupported.Error()}
}

// Define declares a variable that holds a compiled value, as `name := value` would.
func (s *Session) Define(name string, value any) error { return errors.ErrUnsupported }

// Close stops the goroutines that cells left running and drops the variables.
func (s *Session) Close() {}

// The names of errors.
const (
	CompileError = "CompileError"
	Panic        = "Panic"
	Failure      = "Error"
	Interrupted  = "Interrupted"
)

// Error is the failure of a cell.
type Error struct {
	Name, Message string
	// Traceback is the whole report in plain text, message included.
	Traceback []string
}

func (e *Error) Error() string { return e.Message }

// Match is one way to complete a name.
type Match struct{ Text, Kind, Signature string }

// Completion says that each match could replace source[Start:End].
type Completion struct {
	Matches    []Match
	Start, End int
}

// Complete lists the names that fit at a byte offset.
func (s *Session) Complete(source string, cursor int) Completion {
	return Completion{Start: cursor, End: cursor}
}

// Inspect describes the name at a byte offset, or the call around it.
func (s *Session) Inspect(source string, cursor int) (text string, found bool) { return "", false }

// IsComplete returns Jupyter's "complete", "incomplete" or "invalid", and the indent of the next line.
func IsComplete(source string) (status, indent string) { return "complete", "" }

// Var describes a variable.
type Var struct{ Name, Type, Value string }

// Vars lists the variables by name.
func (s *Session) Vars() []Var { return nil }
