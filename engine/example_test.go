package engine_test

import (
	"context"
	"fmt"
	"log"

	"github.com/dopplernb/dopplernb/engine"
)

// A program that imports the engine alone: it generates text, and then looks inside the model.
func Example() {
	ctx := context.Background()
	m, err := engine.Load(ctx, "HuggingFaceTB/SmolLM2-135M-Instruct")
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()

	g, err := m.Generate(ctx, "The capital of France is", engine.MaxTokens(2), engine.Keep("layer.0.q_rope"))
	if err != nil {
		log.Fatal(err)
	}
	queries, err := g.Trace.Get("layer.0.q_rope")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%q %v\n", g.Text, queries.Shape())
	// Output: " Paris." [6 9 64]
}
