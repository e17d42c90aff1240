package engine

import (
	"context"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Lens is what a model would predict if it stopped at each layer. A notebook shows it as a table.
type Lens struct {
	Names     []string       // the layers' outputs, such as "layer.0.layer_out"
	Positions []int          // indices into Tokens
	Tokens    []int          // the prompt's ids
	Pieces    map[int]string // the text of each id in Tokens and Top

	Top           *tensor.Tensor // [names, positions, 5]: the likeliest ids, from the likeliest
	Probabilities *tensor.Tensor // [names, positions, 5]: theirs
	Next          *tensor.Tensor // [names, positions]: the probability of the prompt's next token; NaN at its end
}

// Lens is the logit lens: it puts each layer's output through Unembed, and keeps the likeliest tokens.
func (m *Model) Lens(ctx context.Context, prompt any, options ...Option) (*Lens, error) {
	return predicting(m, "Lens", options, func(s *call.Settings) (*Lens, error) {
		t, err := trace.Run(ctx, m.model, prompt, "layer.*.layer_out", s)
		if err != nil {
			return nil, err
		}
		return m.lensOf(ctx, t, s)
	})
}

func (m *Model) lensOf(ctx context.Context, t *trace.Trace, s *call.Settings) (*Lens, error) {
	const ranks = 5
	l := &Lens{Names: t.Names(), Positions: t.Records[0].Positions, Tokens: t.Tokens, Pieces: map[int]string{}}
	tally := runner.Tally{Listener: s.Listener}
	tally.Progress = runner.Progress{Task: "logit lens", Unit: "layers", Total: int64(len(l.Names))}
	// Each row goes back to its position, which a patch of the final norm may depend on.
	rows, settings := make([]int, len(t.Tokens)), *s
	for row, position := range l.Positions {
		rows[position] = row
	}
	settings.Positions = l.Positions

	var top []int
	var likeliest []*tensor.Tensor
	var next []float32
	for _, record := range t.Records {
		logits, err := trace.Unembed(ctx, m.model, record.Tensor().Take(0, rows), &settings)
		if err != nil {
			return nil, err
		}
		probabilities := logits.Softmax(-1)
		values, ids := probabilities.TopK(min(ranks, logits.Dim(-1)))
		top, likeliest = append(top, ids...), append(likeliest, values)
		for row, position := range l.Positions {
			p := float32(math.NaN())
			if position+1 < len(t.Tokens) && t.Tokens[position+1] < logits.Dim(-1) {
				p = probabilities.At(row, t.Tokens[position+1])
			}
			next = append(next, p)
		}
		tally.Add(1)
	}
	l.Probabilities, l.Next = tensor.Stack(likeliest...), tensor.New(next, len(l.Names), -1)
	l.Top = tensor.FromInts(top, l.Probabilities.Shape()...)
	ids := slices.Concat(t.Tokens, top)
	for i, piece := range prompt.Pieces(m.model, ids) {
		l.Pieces[ids[i]] = piece
	}
	return l, nil
}
