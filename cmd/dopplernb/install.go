package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"

	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/kernel"
)

// goRunFolder matches the build cache, and the temporary folders of the go command.
var goRunFolder = regexp.MustCompile(`/go-build\d*/`)

const libraryVariable = "DOPPLERNB_RUNTIME_LIBRARY"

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
	// Jupyter may be started without the variable, and its kernel would then take the slower runtime in silence.
	environment := map[string]string{}
	if library := os.Getenv(libraryVariable); library != "" {
		if err := engine.UseRuntimeLibrary(library); err != nil {
			return fmt.Errorf("%w: correct or unset %s", err, libraryVariable)
		}
		environment[libraryVariable] = library
	}
	folder, err := kernel.InstallWith(binary, *prefix, environment)
	if err != nil {
		return err
	}
	fmt.Printf("Registered %q in %s\nIt starts %s, so install again if that file moves.\n", kernel.DisplayName, folder, binary)
	for name, value := range environment {
		fmt.Printf("Its kernel.json sets %s=%s.\n", name, value)
	}
	return nil
}
