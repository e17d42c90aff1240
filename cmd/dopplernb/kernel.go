package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"

	"github.com/dopplernb/dopplernb/kernel"
)

// runKernel leaves signals to Connect, because to a kernel SIGINT means Stop.
func runKernel(_ context.Context, flags *flag.FlagSet, arguments []string) error {
	file := flags.String("f", "", "the connection `FILE` that Jupyter wrote")
	// `jupyter run` and `jupyter console` append arguments of their own, so operands are ignored.
	if err := flags.Parse(arguments); err != nil {
		return usageError{err}
	}
	if *file == "" {
		return usageError{errors.New("-f is missing: Jupyter runs this command, after `dopplernb install`")}
	}
	command, err := worker()
	if err != nil {
		return err
	}
	return kernel.Connect(*file, command, log.New(os.Stderr, "dopplernb kernel: ", 0))
}
