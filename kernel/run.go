package kernel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/dopplernb/dopplernb/internal/paths"
	"github.com/dopplernb/dopplernb/kernel/internal/notebook"
	"github.com/dopplernb/dopplernb/kernel/internal/session"
)

// RunOptions say how a notebook is run. Worker and Console are required.
type RunOptions struct {
	Worker Worker
	// Console gets each cell and its output as they happen. A terminal also gets colours and pictures.
	Console io.Writer
	// Output, if not empty, is the file that gets the notebook with its outputs, also if a cell fails.
	Output string
	// Parameters set variables of the cell tagged "parameters", each as name=value.
	Parameters []string
	// Timeout bounds each cell. Zero means no bound.
	Timeout time.Duration
	// AllowErrors goes on past a cell that fails, though not past one that is stopped.
	AllowErrors bool
	// KeepGoing does too, but the run then fails.
	KeepGoing bool
	// JUnit, if not empty, is the file that gets a report with a test for each code cell, however the run ends.
	JUnit string
	// Hurry may be closed once the context has ended. The run then waits for neither its cell nor Console,
	// and still writes Output and JUnit.
	Hurry <-chan struct{}
}

// Run executes a notebook from top to bottom in its own folder, with no Python.
func Run(ctx context.Context, file string, options RunOptions) error {
	if options.JUnit != "" {
		if sameFile(options.JUnit, file) || sameFile(options.JUnit, options.Output) {
			return fmt.Errorf("the JUnit report would replace the notebook %s: give it another file", options.JUnit)
		}
		if err := notebook.CheckWritable(options.JUnit); err != nil {
			return err
		}
	}
	report := &notebook.Report{File: file, Parameters: options.Parameters, Started: time.Now()}
	err := run(ctx, file, options, report)
	if options.JUnit != "" { // also if nothing ran, or an earlier run's report would speak for this one
		err = errors.Join(err, report.WriteJUnit(options.JUnit, err))
	}
	if err == nil {
		fmt.Fprintf(options.Console, "Ran %s in %.1f s.\n", file, time.Since(report.Started).Seconds())
	}
	return err
}

func run(ctx context.Context, file string, options RunOptions, report *notebook.Report) error {
	book, err := notebook.Read(file)
	if err != nil {
		return err
	}
	if err := errors.Join(book.CheckLanguage(), book.SetParameters(options.Parameters)); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if options.Output != "" {
		if err := notebook.CheckWritable(options.Output); err != nil {
			return err
		}
	}
	folder, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return err
	}

	err = book.Run(ctx, notebook.RunOptions{
		Kernel:      session.Options{Command: options.Worker, Directory: folder},
		Console:     notebook.NewConsole(options.Console),
		Timeout:     options.Timeout,
		AllowErrors: options.AllowErrors,
		KeepGoing:   options.KeepGoing,
		Report:      report,
		Hurry:       options.Hurry,
	})
	if err != nil {
		err = fmt.Errorf("%s: %w", file, err)
	}
	if options.Output != "" {
		err = errors.Join(err, book.Write(options.Output))
	}
	return err
}

// sameFile reports whether two paths lead to one file, which need not exist yet.
func sameFile(a, b string) bool {
	return paths.Same(a, b) || filepath.Base(a) == filepath.Base(b) && paths.Same(filepath.Dir(a), filepath.Dir(b))
}
