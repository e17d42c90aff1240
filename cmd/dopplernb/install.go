package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"

	"github.com/dopplernb/dopplernb/kernel"
)

// goRunFolder matches the build cache, and the temporary folders of the go command.
var goRunFolder = regexp.MustCompile(`/go-build\d*/`)

func runInstall(_ context.Context, flags *flag.FlagSet, arguments []string) error {
	user := flags.Bool("user", false, "register for the current user, which is the default")
	prefix := flags.String("prefix", "", "register in `DIR`/share/jupyter, as for a virtual environment")
	if _, err := parse(flags, arguments, 0); err != nil {
		return err
	}
	if *user && *prefix != "" {
		return usageError{errors.New("give --user or --prefix, not both")}
	}
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	if goRunFolder.MatchString(binary) {
		return errors.New("`go run` made this binary and will delete it: use `go build` or `go install`, and run that one")
	}
	folder, err := kernel.Install(binary, *prefix)
	if err != nil {
		return err
	}
	fmt.Printf("Registered %q in %s\nIt starts %s, so install again if that file moves.\n", kernel.DisplayName, folder, binary)
	return nil
}
