// Package doppler loads models, runs them and opens them up, from a notebook's cells. It needs no import.
//
// It is package engine without contexts and errors: Stop interrupts any call, and a failure ends the cell.
// Try returns the failure instead. Start with Load.
package doppler

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/dopplernb/dopplernb/bindings/internal/session"
	"github.com/dopplernb/dopplernb/bindings/internal/view"
	"github.com/dopplernb/dopplernb/engine"
)

// Context returns the running cell's context, which Stop cancels. Give it to slow calls of other packages.
func Context() context.Context { return session.Host.Context() }

// Try runs a function, and returns the failure that would have ended the cell, or nil. Stop still ends the cell.
func Try(run func()) (err error) {
	defer func() {
		value := recover()
		if value == nil {
			return
		}
		failure, isError := value.(error)
		if _, isBug := value.(runtime.Error); !isError || isBug || errors.Is(failure, context.Canceled) {
			panic(value)
		}
		err = failure
	}()
	run()
	return nil
}

// Assert ends the cell, and so fails a headless run, unless a claim holds. The message is formatted as by fmt.Printf.
func Assert(claim bool, format string, arguments ...any) {
	if !claim {
		check(fmt.Errorf("assertion failed: %s", fmt.Sprintf(format, arguments...)))
	}
}

// check ends the cell with an error. The kernel reports it at the line that made the call.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// patience is how long a job runs before it gets a progress bar. Downloads get one at once.
const patience = 2 * time.Second

// reporting puts a call's progress and warnings in the cell's output, unless its own options say otherwise.
// Bars with the same id replace each other, so that a loop does not fill the page with them.
func reporting(id string, options []Option) []Option {
	return reportingAt(func() string { return id }, options)
}

// reportingAt is reporting with an id that may change.
func reportingAt(id func() string, options []Option) []Option {
	start := time.Now()
	return append([]Option{
		engine.OnWarning(func(message string) { fmt.Fprintln(os.Stderr, "warning:", message) }),
		engine.OnProgress(func(progress engine.Progress) {
			if progress.Unit == "bytes" || time.Since(start) > patience {
				session.Host.Update("doppler "+id(), view.Progress(progress))
			}
		}),
	}, options...)
}
