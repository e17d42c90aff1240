package main

import (
	"context"
	"flag"
	"os"
	"time"

	"github.com/dopplernb/dopplernb/cmd/dopplernb/internal/tune"
)

func runTune(ctx context.Context, flags *flag.FlagSet, arguments []string) error {
	var settings tune.Settings
	flags.StringVar(&settings.Output, "o", "tuned.json", "the kernel path to write, which Ctrl-C leaves with the best so far")
	flags.DurationVar(&settings.Budget, "budget", 5*time.Minute, "the longest that the sweep may take")
	flags.StringVar(&settings.Path, "path", "", "the kernel path to start from: an id or a file")
	flags.StringVar(&settings.Quantize, "quantize", "", "pack the matrices as q8_0 or q4_k")
	operands, err := parse(flags, arguments, 1)
	if err != nil {
		return err
	}
	return tune.Run(ctx, operands[0], settings, os.Stdout, os.Stderr)
}
