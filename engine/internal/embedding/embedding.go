// Package embedding gives texts their vectors, as sentence-transformers does.
package embedding

import (
	"context"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// packedTokens is about how many tokens of short texts run together.
const packedTokens = 2048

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
	progress := runner.Progress{Task: "embedding", Unit: "tokens"}
	for _, ids := range encoded {
		progress.Total += int64(len(ids))
	}
	most := packedTokens
	if m.Runner.Edits() {
		most = 0 // a patch is shown one text at a time, so that its positions mean something
	}
	var vectors []float32
	work := runner.Work{Keep: []string{arch.Embedding}, Observe: func(rows runner.Rows) error {
		vectors = append(vectors, rows.Data...)
		return nil
	}}
	for len(encoded) > 0 {
		count, tokens := 1, len(encoded[0])
		for ; count < len(encoded) && tokens+len(encoded[count]) <= most; count++ {
			tokens += len(encoded[count])
		}
		if err := m.Runner.Run(ctx, pack(encoded[:count], promptTokens), work, s.Quiet()); err != nil {
			return nil, err
		}
		encoded = encoded[count:]
		progress.Done += int64(tokens)
		if int64(tokens) < progress.Total {
			s.Report(progress)
		}
	}
	return runner.Adopt(vectors, len(texts), len(vectors)/len(texts)), nil
}

// pack lays texts end to end. The first tokens of each are a prompt's, which a model may leave out of its pooling.
func pack(texts [][]int, promptTokens int) runner.Prompt {
	p := runner.Text(slices.Concat(texts...))
	var skipped []float32
	for i, ids := range texts {
		if i > 0 {
			p.Starts = append(p.Starts, len(skipped))
		}
		count := min(promptTokens, len(ids)-1)
		skipped = append(skipped, slices.Repeat([]float32{1}, count)...)
		skipped = append(skipped, make([]float32, len(ids)-count)...)
	}
	if promptTokens > 0 {
		p.Optional = []string{arch.SkippedInput}
		p.Supply = func(_ context.Context, from, to int) (map[string][]float32, error) {
			return map[string][]float32{arch.SkippedInput: skipped[from:to]}, nil
		}
	}
	return p
}
