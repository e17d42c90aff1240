// Package extension is the one interface between the kernel, which knows
// nothing of models, and the bindings that make them available to cells.
package extension

import (
	"context"
	"fmt"

	"github.com/dopplernb/dopplernb/kernel/display"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
)

// Factory builds the extension of one worker process. It is called once, before
// the first cell, and delays that cell: slow work belongs in the first use.
type Factory func(Host) Extension

// Extension is what the kernel gains besides plain Go.
type Extension struct {
	// Packages are the compiled packages that cells can use.
	Packages []Package
	// Magics are the cell magics.
	Magics []Magic
	// Render is asked first for every value shown. It reports false for a value
	// that it does not know, and may be nil.
	Render func(value any) (display.Bundle, bool)
	// Suggest lists what a string may say when Tab is pressed inside it, and may be nil. Each text replaces all that
	// was typed. The paths of files are offered too, unless it says that only these fit.
	Suggest func(Literal) (texts []string, only bool)
}

// Literal is a string that is being typed: what it says so far, the call that it is in, and the values at hand.
type Literal = host.Literal

// Package is a compiled package that cells can import. The command kernel/internal/cell/bind generates them.
type Package = host.Package

// NewArchive wraps the types and doc comments that were generated with some packages.
func NewArchive(data string) *host.Archive { return host.NewArchive(data) }

// Host is the kernel as bindings see it. Its methods are safe on any goroutine,
// and what they show keeps its order with what is written to os.Stdout and os.Stderr.
type Host interface {
	// Context is cancelled when the user stops the running cell or, between cells, presses Stop at all.
	Context() context.Context
	// Show displays a value as a cell's last expression is displayed.
	Show(value any)
	// Update displays a value under an id of the caller's choice. A later call in
	// the same cell with that id replaces it in place; calls that come too fast are merged.
	Update(id string, value any)
	// Clear removes the cell's output as soon as the next output arrives.
	Clear()
	// Input asks the user for a line of text, which a password prompt hides.
	Input(prompt string, password bool) (string, error)
	// Define declares a variable for later code, as `name := value` would.
	// It is for magics, and must not be called from a cell's Go code.
	Define(name string, value any) error
}

// Magic is a cell that starts with the line `%%name arguments` and whose body is not Go.
type Magic struct {
	// Name is spelled without the percent signs.
	Name string
	// Arguments and Summary are the magic's line in %help.
	Arguments, Summary string
	// Run returns a *LineError, wrapped or not, to point into the body.
	Run func(arguments, body string) error
}

// LineError is a fault at a place in a magic's body. The kernel reports it at
// the cell's own line, and quotes that line.
type LineError struct {
	// Line and Column count from 1 within the body. Column is 0 when unknown.
	Line, Column int
	Message      string
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }
