package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/dopplernb/dopplernb/tools"
)

func runTracer(_ context.Context, flags *flag.FlagSet, arguments []string) error {
	if _, err := parse(flags, arguments, 0); err != nil {
		return err
	}
	_, err := fmt.Print(tools.TraceTransformers)
	return err
}
