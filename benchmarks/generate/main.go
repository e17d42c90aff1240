// Command generate times the engine as a compiled program uses it, for compare.py.
//
//	generate MODEL BACKEND PATH PROMPT TOKENS RUNS
//
// It prints, as JSON, the seconds that each greedy and each sampled generation took, those of a prefill,
// and the device's measured limits.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/dopplernb/dopplernb/engine"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, arguments []string) error {
	if len(arguments) != 6 {
		return errors.New("usage: generate MODEL BACKEND PATH PROMPT TOKENS RUNS, where PATH may be empty")
	}
	prompt, badPrompt := strconv.Atoi(arguments[3])
	tokens, badTokens := strconv.Atoi(arguments[4])
	runs, badRuns := strconv.Atoi(arguments[5])
	if err := errors.Join(badPrompt, badTokens, badRuns); err != nil {
		return err
	}
	options := []engine.Option{engine.Backend(arguments[1])}
	if arguments[2] != "" {
		options = append(options, engine.Path(arguments[2]))
	}
	model, err := engine.Load(ctx, arguments[0], options...)
	if err != nil {
		return err
	}
	defer model.Close()

	// The two take turns, so that a machine whose speed drifts treats them alike. The first round warms up.
	ways := [2][]engine.Option{{engine.Temperature(0)}, {engine.Temperature(0.7), engine.TopK(50), engine.TopP(0.9)}}
	var seconds [2][]float64
	for range 1 + runs {
		for i, way := range ways {
			start := time.Now()
			if _, err := model.Generate(ctx, "once", append(way, engine.MaxTokens(tokens), engine.EndTokens())...); err != nil {
				return err
			}
			seconds[i] = append(seconds[i], time.Since(start).Seconds())
		}
	}
	bench, err := model.Bench(ctx, engine.PromptTokens(prompt), engine.MaxTokens(1), engine.Repeats(runs))
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(map[string]any{
		"greedy": seconds[0][1:], "sampled": seconds[1][1:], "prefill": float64(prompt) / bench.Prefill.Median,
		"limit_gb_per_s": bench.Limits.BytesPerSecond / 1e9, "limit_teraflops": bench.Limits.FLOPsPerSecond / 1e12,
	})
}
