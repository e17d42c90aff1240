package cell

import (
	"context"
	"errors"
	"fmt"
	"go/token"
	"runtime"
	"strings"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/machine"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
)

// The names of errors.
const (
	CompileError = "CompileError"
	Panic        = "Panic"
	Failure      = "Error"
	Interrupted  = "Interrupted"
)

const (
	maxFaults = 10
	maxCalls  = 16
	indent    = "    "
)

// Error is the failure of a cell.
type Error struct {
	Name, Message string
	// Traceback is the whole report in plain text, message included.
	Traceback []string
}

func (e *Error) Error() string { return e.Message }

func (s *Session) compileError(err error) *Error {
	faults, _ := errors.AsType[syntax.Errors](err)
	report := &Error{Name: CompileError}
	for _, fault := range faults[:min(len(faults), maxFaults)] {
		report.Traceback = append(report.Traceback, s.describeFault("", fault)...)
	}
	if len(faults) > maxFaults {
		report.Traceback = append(report.Traceback, fmt.Sprintf("and %d more errors", len(faults)-maxFaults))
	}
	report.Message = report.Traceback[0]
	return report
}

// describeFault gives a message its place, the line as typed, and a mark under the column.
func (s *Session) describeFault(prefix string, fault syntax.Error) []string {
	message := strings.ReplaceAll(strings.TrimSpace(fault.Message), "·show", "the cell's result")
	location := s.scope.Files.Locate(fault.Position)
	if location.Source == nil {
		return []string{prefix + message}
	}
	number, line, before := location.Line()
	padding := strings.Map(func(character rune) rune {
		if character == '\t' {
			return character
		}
		return ' '
	}, before)
	heading := fmt.Sprintf("%s%s, line %d: %s", prefix, location.Name(), number, message)
	return []string{heading, indent + line, indent + padding + "^"}
}

// failureError returns nil if the failure is nil or a successful exit.
func (s *Session) failureError(failure *machine.Failure) *Error {
	if failure == nil || failure.Cause == machine.Exited && failure.Value == 0 {
		return nil
	}
	report := &Error{}
	report.Name, report.Message = describeCause(failure)
	heading := report.Message
	if report.Name == Panic {
		heading = "panic: " + heading
	}
	if failure.InGoroutine {
		heading += " [in a goroutine]"
	}
	report.Traceback = append([]string{heading}, s.describeTrace(failure.Trace)...)
	return report
}

func describeCause(failure *machine.Failure) (name, message string) {
	err, _ := failure.Value.(error)
	_, isRuntime := failure.Value.(runtime.Error)
	switch cause := failure.Cause; {
	case cause == machine.Interrupted || cause == machine.Raised && errors.Is(err, context.Canceled):
		return Interrupted, "interrupted"
	case cause == machine.Abandoned:
		return Interrupted, "interrupted inside a compiled call that cannot be stopped: it goes on in the background, and may still print"
	case cause == machine.Overflowed:
		return Panic, fmt.Sprintf("stack overflow: calls nested %d deep", len(failure.Trace))
	case cause == machine.Exited:
		return Failure, fmt.Sprint("exit status ", failure.Value)
	case cause == machine.Raised && err != nil && !isRuntime: // how compiled packages end a cell
		return Failure, err.Error()
	}
	return Panic, fmt.Sprint(failure.Value)
}

// describeTrace lists the calls that are in cells and libraries, innermost first.
func (s *Session) describeTrace(trace []machine.Call) (lines []string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	type place struct {
		heading, line string
		repeats       int
	}
	var calls []place
	described := map[machine.Call]place{}
	for _, call := range trace {
		if _, ok := described[call]; !ok {
			heading, line := s.describeCall(call)
			described[call] = place{heading, line, 1}
		}
		if last := len(calls) - 1; last >= 0 && calls[last].heading == described[call].heading {
			calls[last].repeats++
		} else if described[call].heading != "" {
			calls = append(calls, described[call])
		}
	}
	for i, call := range calls {
		if call.repeats > 1 {
			call.heading += fmt.Sprintf(" (%d times)", call.repeats)
		}
		switch fromEnd := len(calls) - i; {
		case i < maxCalls/2 || fromEnd <= maxCalls/2:
			lines = append(lines, call.heading, call.line)
		case i == maxCalls/2:
			lines = append(lines, fmt.Sprintf("... %d more calls ...", len(calls)-maxCalls))
		}
	}
	return lines
}

// describeCall returns nothing for a call that is in no cell or library.
func (s *Session) describeCall(call machine.Call) (heading, line string) {
	location := s.scope.Files.Locate(token.Pos(call.Position))
	if location.Source == nil {
		return "", ""
	}
	number, line, _ := location.Line()
	heading = fmt.Sprintf("%s, line %d", location.Name(), number)
	if call.Function != "" {
		heading += ", in " + call.Function
	}
	return heading, indent + strings.TrimSpace(line)
}
