package main

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"

	"github.com/dopplernb/dopplernb/notebooks"
)

func runExamples(_ context.Context, flags *flag.FlagSet, arguments []string) error {
	operands, err := parse(flags, arguments, 1)
	if err != nil {
		return err
	}
	kept, err := notebooks.Write(operands[0])
	if err != nil {
		return err
	}
	for _, file := range kept {
		fmt.Printf("Kept your %s, which differs from this version's.\n", file)
	}
	fmt.Printf("The examples are in %s. Start with: dopplernb run %s\n", operands[0], filepath.Join(operands[0], "01-tour.ipynb"))
	return nil
}
