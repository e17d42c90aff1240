package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dopplernb/dopplernb/internal/kernel/notebook"
)

func runNotebook(ctx context.Context, flags *flag.FlagSet, arguments []string) error {
	var options notebook.RunOptions
	destination := flags.String("o", "", "write the notebook with its outputs to `FILE`, also if a cell fails")
	parameters := repeated(flags, "p", "set a variable of the cell tagged \"parameters\", as `name=value`")
	flags.BoolVar(&options.AllowErrors, "allow-errors", false, "go on past cells that fail")
	flags.DurationVar(&options.Timeout, "timeout", 0, "stop at a cell that takes longer than this, such as 90s or 10m")
	operands, err := parse(flags, arguments, 1)
	if err != nil {
		return err
	}
	if options.Timeout < 0 {
		return usageError{errors.New("--timeout cannot be negative")}
	}
	source := operands[0]
	book, err := notebook.Read(source)
	if err != nil {
		return err
	}
	if err := errors.Join(book.CheckLanguage(), book.SetParameters(*parameters)); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	if *destination != "" {
		if err := notebook.CheckWritable(*destination); err != nil {
			return err
		}
		// A reader that goes away, as `head` does, must not cost the file.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	}
	if options.Kernel, err = kernelOptions(); err != nil {
		return err
	}
	if options.Kernel.Directory, err = filepath.Abs(filepath.Dir(source)); err != nil {
		return err
	}
	options.Console = notebook.NewConsole(os.Stdout)

	started := time.Now()
	if err = book.Run(ctx, options); err != nil {
		err = fmt.Errorf("%s: %w", source, err)
	} else {
		fmt.Printf("Ran %s in %.1f s.\n", source, time.Since(started).Seconds())
	}
	if *destination != "" {
		err = errors.Join(err, book.Write(*destination))
	}
	return err
}
