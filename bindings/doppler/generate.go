package doppler

import (
	"context"
	"fmt"
	"strings"

	"github.com/dopplernb/dopplernb/bindings/internal/session"
	"github.com/dopplernb/dopplernb/bindings/internal/view"
	"github.com/dopplernb/dopplernb/engine"
)

// String returns the text.
func (g *Generation) String() string { return g.Text }

// generateInCell prints the text as it comes, unless Quiet is given.
func (m *Model) generateInCell(prompt any, options ...Option) *Generation {
	return stream(unwrapModel(m).Generate, prompt, options)
}

// chatInCell prints the reply as it comes, and says if MaxTokens cut it off, unless Quiet is given.
func (m *Model) chatInCell(prompt any, options ...Option) *Generation {
	g := stream(unwrapModel(m).Chat, prompt, options)
	if note := g.cutNote(); note != "" && g.streamedIn != nil {
		session.Host.Show(view.Remark(note))
		g.saidCut = true
	}
	return g
}

// cutNote is empty unless MaxTokens ended the text.
func (g *Generation) cutNote() string {
	if g.Ended != "max tokens" {
		return ""
	}
	return fmt.Sprintf("Cut off by MaxTokens(%d): raise it for more.", g.Stats.NewTokens)
}

// draw leaves out what the running cell has already said.
func (g *Generation) draw() *Figure {
	onPage := g.streamedIn == Context()
	if note := g.cutNote(); note != "" && (!onPage || !g.saidCut) {
		return view.Generation(g.Text, g.Stats, !onPage, note)
	}
	return view.Generation(g.Text, g.Stats, !onPage)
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
