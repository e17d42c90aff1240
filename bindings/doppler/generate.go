package doppler

import (
	"context"
	"fmt"
	"strings"

	"github.com/dopplernb/dopplernb/engine"
)

// String returns the text.
func (g *Generation) String() string { return g.Text }

// generateInCell prints the text as it comes, unless Quiet is given.
func (m *Model) generateInCell(prompt any, options ...Option) *Generation {
	return stream(unwrapModel(m).Generate, prompt, options)
}

// chatInCell prints the reply as it comes, unless Quiet is given.
func (m *Model) chatInCell(prompt any, options ...Option) *Generation {
	return stream(unwrapModel(m).Chat, prompt, options)
}

type generator func(context.Context, any, ...Option) (*engine.Generation, error)

func stream(generate generator, prompt any, options []Option) *Generation {
	var streamedIn context.Context
	ctx, lineOpen := Context(), false
	printing := engine.OnText(func(text string) {
		if text != "" {
			fmt.Print(text)
			streamedIn, lineOpen = ctx, !strings.HasSuffix(text, "\n")
		}
	})
	generated, err := generate(ctx, prompt, reporting("Generate", append([]Option{printing}, options...))...)
	if lineOpen {
		fmt.Println()
	}
	g := wrapGeneration(must(generated, err))
	g.streamedIn = streamedIn
	return g
}
