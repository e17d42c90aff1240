package main

import (
	"context"
	"flag"
	"os"

	"github.com/dopplernb/dopplernb/cmd/dopplernb/internal/bench"
)

func runBench(ctx context.Context, flags *flag.FlagSet, arguments []string) error {
	var settings bench.Settings
	flags.BoolVar(&settings.JSON, "json", false, "print one JSON object")
	flags.StringVar(&settings.Backend, "backend", "", "webgpu, cpu or xla; by default a hardware GPU if there is one, else cpu")
	flags.StringVar(&settings.Path, "path", "", "a kernel path's id or file")
	flags.StringVar(&settings.Quantize, "quantize", "", "pack the matrices as q8_0 or q4_k")
	flags.IntVar(&settings.Prompt, "prompt", 512, "tokens to prefill")
	flags.IntVar(&settings.Tokens, "tokens", 128, "tokens to decode")
	flags.IntVar(&settings.Depth, "depth", 0, "tokens already in the cache when the clock starts")
	flags.IntVar(&settings.Runs, "runs", 5, "timed runs, after one to warm up")
	operands, err := parse(flags, arguments, 1)
	if err != nil {
		return err
	}
	return bench.Run(ctx, operands[0], settings, os.Stdout, os.Stderr)
}
