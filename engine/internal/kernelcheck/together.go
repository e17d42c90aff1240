package kernelcheck

import (
	"context"
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// promptLengths are those that test a header's "//! batches". There are more than a platform takes for few rows.
var promptLengths = []int{5, 1, 70, 12, 3, 33, 8, 2, 19, 7, 4, 26, 9}

// AtOnce ends the name of that case.
var AtOnce = fmt.Sprintf(", %d prompts at once", len(promptLengths))

// together is a player that runs several sequences in the same batches. In decode they end at different steps.
func (t trial) together(
	ctx context.Context, e *excerpt, on backend.Device, path *kernelpath.Path, planned func(*graph.Program, []backend.Step),
) (records, error) {
	seen := make([]records, len(promptLengths))
	sequences := make([]*runner.Sequence, len(promptLengths))
	for i, length := range promptLengths {
		seen[i] = records{}
		sequences[i] = &runner.Sequence{Prompt: i, Tokens: e.tokens(i, length), Observe: seen[i].observe}
		if t.phase == graph.Decode {
			decodeAfter(sequences[i], e.tokens(i+length, 1+i/2))
		}
	}
	m := e.model(on, path)
	defer m.Pool.Close()
	work := runner.Work{Keep: e.Outputs, Planned: planned, Supply: e.supplyEach}
	var err error
	if t.phase == graph.Decode {
		_, err = m.ContinueAll(ctx, sequences, work, false, runner.Listener{})
	} else {
		err = m.RunAll(ctx, runner.Listed(sequences), work, runner.Listener{})
	}
	results := records{}
	for _, one := range seen {
		for name, list := range one {
			results[name] = append(results[name], list...)
		}
	}
	return results, err
}

func decodeAfter(s *runner.Sequence, tokens []int) {
	s.Later = len(tokens)
	s.Next = func() (token int, ok bool, err error) {
		if len(tokens) == 0 {
			return 0, false, nil
		}
		token, tokens = tokens[0], tokens[1:]
		return token, true, nil
	}
}

// supplyEach gives random inputs that depend only on a row's sequence and position.
func (e *excerpt) supplyEach(in *runner.Inputs) {
	inputs := e.Inputs()
	for i, n := range inputs {
		in.Each(n.Name, func(at runner.Place, row []float32) {
			seed := (at.Position*len(promptLengths)+at.Prompt)*len(inputs) + i
			copy(row, e.random(n, seed, at.Position, 1))
		})
	}
}
