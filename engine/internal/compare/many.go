package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// many is the prompts of a comparison that has several. They count as one long text: all their prefilled rows end to
// end, and then all their decoded ones.
type many struct {
	prompts []*runner.Sequence
	starts  []int   // of each one's prefilled rows
	steps   int     // of each
	decoded [][]int // the tokens that the given side chose for each
}

// readMany takes a slice of prompts, and returns the longest, by which the rest is settled.
func (p *pairing) readMany(ctx context.Context, value any, s *call.Settings) (longest []int, err error) {
	if len(p.models) < 2 || s.Pictures != nil {
		return nil, errors.New("many prompts are compared between two models, and with no pictures")
	}
	p.many = &many{}
	for _, one := range p.models {
		own, err := prompt.Many(ctx, one.Model, value, s)
		if err != nil {
			return nil, err
		}
		for i, first := range p.many.prompts {
			if err := sameTokens(first.Tokens, own[i].Tokens); err != nil {
				return nil, prompt.Fault(i, err)
			}
		}
		p.many.prompts = own
	}
	return slices.MaxFunc(p.many.prompts, func(a, b *runner.Sequence) int { return len(a.Tokens) - len(b.Tokens) }).Tokens, nil
}

// runMany runs the prompts as LogitsAll does, and then as GenerateAll does.
func (p *pairing) runMany(ctx context.Context, listener runner.Listener) error {
	m := p.many
	m.steps, p.prompt, p.steps = p.steps, 0, p.steps*len(m.prompts)
	var bytes int64
	for _, s := range m.prompts {
		m.starts, s.Later = append(m.starts, p.prompt), m.steps
		p.prompt += len(s.Tokens)
		for _, name := range p.names {
			bytes += int64(4 * (len(s.Tokens) + m.steps) * p.shapes[name].Width(len(s.Tokens)+m.steps))
		}
	}
	if err := host.CheckShare(fmt.Sprintf("comparing %d tensors of %d tokens", len(p.names), p.prompt), bytes, 2); err != nil {
		return fmt.Errorf("%w: choose fewer with Keep or Layers, or give fewer prompts", err)
	}
	for _, one := range p.models {
		if err := one.Model.Runner.Admit(len(m.prompts), m.prompts...); err != nil {
			return err
		}
	}
	p.tested.Model.Runner.WarnOfKernel(listener, p.tested.Model.Phases()...)

	rounds := []bool{false}
	if p.tested.Model.Generates() && p.given.Model.Generates() {
		if !slices.Contains(p.names, arch.Logits) {
			return errors.New("many prompts are continued by their logits, so MapNames must leave those paired")
		}
		rounds = append(rounds, true)
	}
	const passes = 3
	tally := &runner.Tally{Listener: listener}
	tally.Progress = runner.Progress{Task: "comparing", Unit: "runs", Total: int64(passes * len(rounds) * len(m.prompts))}
	force := func(name string, position int, row []float32) { p.force(ctx, name, position, row) }
	for _, continued := range rounds {
		p.reset()
		m.decoded = make([][]int, len(m.prompts))
		for _, pass := range [passes]struct {
			*side
			work  runner.Work
			visit visitor
		}{
			{p.given, p.work(p.given), p.want},
			{p.tested, p.work(p.tested), p.accumulate},
			{p.tested, p.forcing(p.work(p.tested)), force},
		} {
			sequences := make([]*runner.Sequence, len(m.prompts))
			for i := range sequences {
				sequences[i] = p.sequence(pass.side, i, continued, pass.visit)
				tally.Count(sequences[i], 1)
			}
			var err error
			if continued {
				_, err = pass.Model.Runner.ContinueAll(ctx, sequences, pass.work, false, listener)
			} else {
				err = pass.Model.Runner.RunAll(ctx, runner.Listed(sequences), pass.work, listener)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// positionInPrompt is where a row of the one long text lies in its own prompt.
func (p *pairing) positionInPrompt(row int) int {
	m := p.many
	if decoded := row - p.prompt; decoded >= 0 {
		return len(m.prompts[decoded/m.steps].Tokens) + decoded%m.steps
	}
	next, _ := slices.BinarySearch(m.starts, row+1)
	return row - m.starts[next-1]
}

// sequence returns one of a prompt. If it is continued, that is by the given side's likeliest tokens.
func (p *pairing) sequence(of *side, index int, continued bool, visit visitor) *runner.Sequence {
	m, length := p.many, len(p.many.prompts[index].Tokens)
	place := func(position int) int {
		if position < length {
			return m.starts[index] + position
		}
		return p.prompt + index*m.steps + position - length
	}
	s := &runner.Sequence{Prompt: index, Tokens: m.prompts[index].Tokens}
	s.Observe = func(rows runner.Rows) error {
		rows = of.aliased(rows)
		for i, position := range rows.Positions {
			visit(rows.Name, place(position), rows.Row(i))
		}
		return nil
	}
	if !continued {
		return s
	}
	step := 0
	s.Later, s.Wants = m.steps, func(position int) bool { return position >= length-1 }
	s.Next = func() (int, bool, error) {
		if step == m.steps {
			return 0, false, nil
		}
		if step == len(m.decoded[index]) {
			m.decoded[index] = append(m.decoded[index], likeliest(p.wanted[arch.Logits][place(length-1+step)]))
		}
		step++
		return m.decoded[index][step-1], true, nil
	}
	return s
}
