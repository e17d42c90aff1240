package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/dopplernb/dopplernb/tools"
)

func runTracer(_ context.Context, flags *flag.FlagSet, arguments []string) error {
	return printScript(tools.TraceTransformers, flags, arguments)
}

func runCluster(_ context.Context, flags *flag.FlagSet, arguments []string) error {
	return printScript(tools.RunOnCluster, flags, arguments)
}

func printScript(script string, flags *flag.FlagSet, arguments []string) error {
	if _, err := parse(flags, arguments, 0); err != nil {
		return err
	}
	_, err := fmt.Print(script)
	return err
}
