package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/dopplernb/dopplernb/kernel"
)

func runNotebook(ctx context.Context, flags *flag.FlagSet, arguments []string) error {
	options := kernel.RunOptions{Console: os.Stdout}
	flags.StringVar(&options.Output, "o", "", "write the notebook with its outputs to `FILE`, also if a cell fails")
	parameters := repeated(flags, "p", "set a variable of the cell tagged \"parameters\", as `name=value`")
	flags.BoolVar(&options.AllowErrors, "allow-errors", false, "go on past cells that fail, and exit 0")
	flags.BoolVar(&options.KeepGoing, "keep-going", false, "go on past cells that fail, and then exit 1")
	flags.StringVar(&options.JUnit, "junit", "", "write a JUnit report to `FILE`, with a test for each code cell")
	flags.DurationVar(&options.Timeout, "timeout", 0, "stop at a cell that takes longer than this, such as 90s or 10m")
	operands, err := parse(flags, arguments, 1)
	if err != nil {
		return err
	}
	if options.Timeout < 0 {
		return usageError{errors.New("--timeout cannot be negative")}
	}
	if options.AllowErrors && options.KeepGoing {
		return usageError{errors.New("give --allow-errors, which exits 0 after a failure, or --keep-going, not both")}
	}
	if options.Output != "" || options.JUnit != "" {
		// A reader that goes away, as `head` does, must not cost the file.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	}
	options.Parameters = *parameters
	if options.Worker, err = worker(); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	options.Hurry = watchSignals(stop)
	return kernel.Run(ctx, operands[0], options)
}

// savingTime is how long further signals are held off after the second, for the outputs to be saved.
const savingTime = 5 * time.Second

// watchSignals calls stop at the first signal, and closes hurry at the second.
func watchSignals(stop context.CancelCauseFunc) (hurry chan struct{}) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // under nohup, the run is meant to outlast its terminal
		signal.Notify(signals, syscall.SIGHUP)
	}
	hurry = make(chan struct{})
	go func() {
		stop(fmt.Errorf("%v signal received", <-signals))
		<-signals
		close(hurry)
		time.Sleep(savingTime)
		signal.Stop(signals)
	}()
	return hurry
}
