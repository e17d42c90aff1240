package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/dopplernb/dopplernb/internal/kernel/zmq"
)

// runKernel handles signals itself, because to a kernel SIGINT means Stop.
func runKernel(_ context.Context, flags *flag.FlagSet, arguments []string) error {
	file := flags.String("f", "", "the connection `FILE` that Jupyter wrote")
	// `jupyter run` and `jupyter console` append arguments of their own, so operands are ignored.
	if err := flags.Parse(arguments); err != nil {
		return usageError{err}
	}
	if *file == "" {
		return usageError{errors.New("-f is missing: Jupyter runs this command, after `dopplernb install`")}
	}
	connection, err := zmq.ReadConnection(*file)
	if err != nil {
		return err
	}
	options, err := kernelOptions()
	if err != nil {
		return err
	}

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	parent := os.Getppid()
	k, err := zmq.Listen(connection, options, log.New(os.Stderr, "dopplernb kernel: ", 0))
	if err != nil {
		return err
	}
	go func() {
		defer k.Close()
		for check := time.Tick(time.Second); ; {
			select {
			case received := <-signals:
				if received != os.Interrupt {
					return
				}
				k.Interrupt()
			case <-check:
				// Jupyter sets this variable for a kernel that should not outlive it.
				if os.Getenv("JPY_PARENT_PID") != "" && os.Getppid() != parent {
					return
				}
			}
		}
	}()
	k.Serve()
	return nil
}
