package main

import (
	"context"
	"flag"
	"os"

	"github.com/dopplernb/dopplernb/cmd/dopplernb/internal/doctor"
	"github.com/dopplernb/dopplernb/kernel"
)

func runDoctor(_ context.Context, flags *flag.FlagSet, arguments []string) error {
	if _, err := parse(flags, arguments, 0); err != nil {
		return err
	}
	return doctor.Report(os.Stdout, kernel.Installed)
}
