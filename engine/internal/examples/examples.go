// Package examples finds where in a corpus each unit of a tensor is largest.
package examples

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Example is a unit's largest value in one prompt.
type Example struct {
	Value            float32
	Prompt, Position int
	Tokens           []int
}

const (
	peaksName     = "peaks"
	positionInput = "peaks: position"
	exampleBytes  = 48
)

// Top returns, for each value in a row of a tensor, its k best prompts, best first. Of equals the earlier comes first.
func Top(ctx context.Context, m *model.Model, prompts any, name string, k int, s *call.Settings) ([][]Example, error) {
	m, err := m.Having(ctx, name)
	if err != nil {
		return nil, err
	}
	n, err := find(m, name)
	if err != nil {
		return nil, err
	}
	units := n.Width(0)
	if k < 1 {
		return nil, fmt.Errorf("got %d examples for each unit, but it must be at least 1", k)
	}
	bytes := int64(min(k, math.MaxInt32)) * int64(units) * exampleBytes
	if err := host.CheckMore(fmt.Sprintf("keeping %d examples of %d units", k, units), bytes); err != nil {
		return nil, err
	}
	limited := s.Positions != nil || s.PositionsEach != nil
	g, err := m.Given().Extend(func(b *graph.Builder) []*graph.Node {
		return []*graph.Node{peaks(b, n, limited).As(peaksName)}
	})
	if err != nil {
		return nil, err
	}
	sequences, count, err := prompt.Each(ctx, m, prompts, s, func(sequence *runner.Sequence) error {
		positions, err := names.Resolve("position", s.Of(sequence.Prompt).Positions, len(sequence.Tokens))
		if err != nil {
			return prompt.Fault(sequence.Prompt, err)
		}
		sequence.Data = positions
		return nil
	})
	if err != nil {
		return nil, err
	}

	best := make([][]Example, units)
	tally := &runner.Tally{Listener: s.Listener, Progress: runner.Progress{Task: "searching", Unit: "prompts", Total: int64(count)}}
	ranked := runner.Prepared(sequences, func(sequence *runner.Sequence) {
		tally.Count(sequence, 1)
		sequence.Observe = func(rows runner.Rows) error {
			for unit, value := range rows.Data[:units] {
				if math.IsNaN(float64(value)) {
					return prompt.Fault(sequence.Prompt, fmt.Errorf("unit %d of %s is NaN", unit, name))
				}
				best[unit] = rank(best[unit], k, Example{value, sequence.Prompt, int(rows.Data[units+unit]), sequence.Tokens})
			}
			return nil
		}
	})
	work := runner.Work{Keep: []string{peaksName}, Supply: func(in *runner.Inputs) {
		in.Each(positionInput, func(at runner.Place, row []float32) {
			row[0] = float32(at.Position)
			if limited && !slices.Contains(at.Data.([]int), at.Position) {
				row[0] = -1
			}
		})
	}}
	g.Outputs = nil // only as much of the model runs as the tensor needs
	part := fmt.Sprint("peaks of ", n.Name, limited)
	if err := m.Runner.On(part, g).RunAll(ctx, ranked, work, s.Listener); err != nil {
		return nil, err
	}
	if best[0] == nil {
		return nil, prompt.ErrNone
	}
	return best, nil
}

func find(m *model.Model, name string) (*graph.Node, error) {
	g := m.Given()
	matched, err := m.Choose(g, name, g.Names(), nil)
	if err != nil {
		return nil, err
	}
	switch n := g.Node(matched[0]); {
	case len(matched) > 1:
		return nil, fmt.Errorf("%q matches %d tensors: name one", name, len(matched))
	case n.Rows != graph.Tokens || n.ByKey():
		return nil, fmt.Errorf("%s does not have the same units at every token, as a tensor such as ffn_act does", n.Name)
	default:
		return n, nil
	}
}

// peaks adds a row for each sequence: each unit's largest value, and then the last position at which it has that.
// If it is limited, it leaves out the rows whose position is given as -1.
func peaks(b *graph.Builder, n *graph.Node, limited bool) *graph.Node {
	x, position := b.Reshape(n, n.Width(0)), b.InputOf(graph.Tokens, positionInput, 1)
	if limited {
		x = b.Map(graph.Where, b.Map(graph.Less, b.Number(-1), position), x, b.Number(-math.MaxFloat32))
	}
	largest := b.Running(x, "peak values", graph.PoolMax)
	records := b.Map(graph.Times, b.Map(graph.Equal, x, largest), position)
	return b.Concatenate(b.AtEnds(largest), b.AtEnds(b.Running(records, "peak positions", graph.PoolMax)))
}

// rank puts an example among the best, of which it keeps k.
func rank(best []Example, k int, e Example) []Example {
	place := len(best)
	for place > 0 && best[place-1].Value < e.Value {
		place--
	}
	if place == k {
		return best
	}
	return slices.Insert(best[:min(len(best), k-1)], place, e)
}
