// Package embedding gives texts their vectors, as sentence-transformers does.
package embedding

import (
	"context"
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Embed returns a vector for each text, [texts, width].
func Embed(ctx context.Context, m *model.Model, texts []string, s *call.Settings) (*tensor.Tensor, error) {
	if m.Pooling == nil {
		return nil, fmt.Errorf("%s does not say how to pool a text, as modules.json does: "+
			`say so with Config("pooling", map[string]any{"mode": "mean", "normalize": true})`, m.Source)
	}
	encoded, promptTokens, err := encode(m, texts, s)
	if err != nil {
		return nil, err
	}
	var vectors []float32
	tally := &runner.Tally{Listener: s.Listener, Progress: runner.Progress{Task: "embedding", Unit: "tokens"}}
	sequences := make([]*runner.Sequence, len(encoded))
	for i, ids := range encoded {
		sequences[i] = &runner.Sequence{Prompt: i, Tokens: ids, Observe: func(rows runner.Rows) error {
			vectors = append(vectors, rows.Data...)
			return nil
		}}
		tally.Count(sequences[i], len(ids))
		tally.Total += int64(len(ids))
	}
	m.Runner.WarnOfNoDecode(s.Listener)
	if err := m.Runner.Admit(len(sequences), sequences...); err != nil {
		return nil, err
	}
	if err := m.Runner.RunAll(ctx, runner.Listed(sequences), pooling(promptTokens), s.Listener); err != nil {
		return nil, err
	}
	return runner.Adopt(vectors, len(texts), len(vectors)/len(texts)), nil
}

// pooling returns the work of texts whose first tokens are a prompt's, which the pooling leaves out.
func pooling(promptTokens int) runner.Work {
	work := runner.Work{Keep: []string{arch.Embedding}}
	if promptTokens == 0 {
		return work
	}
	work.Optional = []string{arch.SkippedInput}
	work.Supply = func(in *runner.Inputs) {
		in.Each(arch.SkippedInput, func(at runner.Place, row []float32) {
			if at.Position < min(promptTokens, at.Length-1) {
				row[0] = 1
			}
		})
	}
	return work
}
