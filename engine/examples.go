package engine

import (
	"context"
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/examples"
	prompts "github.com/dopplernb/dopplernb/engine/internal/prompt"
)

// Example is the place in one prompt where a unit is largest. A notebook shows a list of them as a table.
type Example struct {
	Value            float32
	Prompt, Position int
	Pieces           []string // the text of each of the prompt's tokens
}

// Examples has, for each unit of a tensor, the prompts in which it is largest, best first. A unit is an index into
// a row that is laid flat.
type Examples [][]Example

// String describes the examples in brief.
func (e Examples) String() string {
	return fmt.Sprintf("the top examples of %s: index it by one", counted(len(e), "unit"))
}

// TopExamples finds the k prompts of a corpus in which each unit of a tensor, such as "layer.5.ffn_act", is largest,
// and where, among any Positions. Only each prompt's peaks leave the device. The corpus is as for TraceEach.
func (m *Model) TopExamples(ctx context.Context, corpus any, name string, k int, options ...Option) (Examples, error) {
	return within(m, "TopExamples", options, func(s *call.Settings) (Examples, error) {
		best, err := examples.Top(ctx, m.model, conversations(corpus), name, k, s)
		pieces := map[int][]string{}
		wrap := func(e examples.Example) Example {
			if pieces[e.Prompt] == nil {
				pieces[e.Prompt] = prompts.Pieces(m.model, e.Tokens)
			}
			return Example{Value: e.Value, Prompt: e.Prompt, Position: e.Position, Pieces: pieces[e.Prompt]}
		}
		return convert(best, func(own []examples.Example) []Example { return convert(own, wrap) }), err
	})
}
