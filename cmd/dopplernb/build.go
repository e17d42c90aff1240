package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dopplernb/dopplernb/cmd/dopplernb/internal/custom"
)

func runBuild(ctx context.Context, flags *flag.FlagSet, arguments []string) error {
	output := flags.String("o", "dopplernb-custom", "write the new binary to `FILE`")
	source := flags.String("source", "", "build from the checkout of dopplernb in `DIR`, and not from this binary's")
	packages, err := parseAny(flags, arguments)
	if err != nil {
		return err
	}
	if len(packages) == 0 {
		return usageError{errors.New("name a package, or a folder with a go.mod")}
	}
	binary, err := filepath.Abs(*output)
	if err != nil {
		return err
	}
	options := custom.Options{Packages: packages, Source: *source, Output: binary, Log: os.Stderr}
	if err := custom.Build(ctx, options); err != nil {
		return err
	}
	fmt.Printf("Wrote %s\nUse it in the place of dopplernb. Its `install` command has Jupyter start it.\n", binary)
	return nil
}
