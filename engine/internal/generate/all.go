package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

// All continues many prompts. After an error the results are what they had been so far, and nil if not begun.
func All(ctx context.Context, m *model.Model, prompts any, s *call.Settings) ([]*Result, error) {
	m, err := m.Having(ctx, s.Keep)
	if err != nil {
		return nil, err
	}
	sequences, err := prompt.Many(ctx, m, prompts, s)
	if err != nil {
		return nil, err
	}
	s.Listener = s.Once()
	b := &batch{model: m, settings: s, jobs: make([]*job, len(sequences)), sequences: sequences}
	if err := b.prepare(); err != nil {
		return nil, err
	}
	err = b.run(ctx)
	results := make([]*Result, len(b.jobs))
	for i, j := range b.jobs {
		if j.Tokens != nil {
			results[i] = j.finish()
		}
	}
	return results, err
}

// ChatAll is All, in which a string is a user's message.
func ChatAll(ctx context.Context, m *model.Model, prompts any, s *call.Settings) ([]*Result, error) {
	switch given := prompts.(type) {
	case []string:
		chats := make([][]int, len(given))
		for i, question := range given {
			var err error
			if chats[i], err = prompt.Chat(m, question, s.TemplateValues, nil); err != nil {
				return nil, prompt.Fault(i, err)
			}
		}
		prompts = chats
	case [][]int:
		return nil, errors.New("chats are a []string or a [][]Message: ids go to GenerateAll")
	}
	return All(ctx, m, prompts, s)
}

// batch is many generations under way.
type batch struct {
	model     *model.Model
	settings  *call.Settings
	sequences []*runner.Sequence
	jobs      []*job
	tally     runner.Tally
	rounded   bool
	tied      []int // the prompts that have to start again, with all their logits
}

// prepare refuses whatever is wrong with any prompt.
func (b *batch) prepare() error {
	m, s := b.model, b.settings
	b.tally = runner.Tally{Listener: s.Listener, Progress: runner.Progress{Task: "generating", Unit: "tokens"}}
	var bytes int64
	for i, sequence := range b.sequences {
		own := s.Of(i)
		own.Listener = s.Quiet()
		j, err := newJob(m, sequence.Text(), own)
		if err != nil {
			return prompt.Fault(i, err)
		}
		b.jobs[i], sequence.Later = j, j.prompt.Later
		b.tally.Total += int64(j.end.limit)
		bytes += trace.Bytes(m.Graph, j.prompt, j.work.Keep, cmp.Or(len(own.Positions), j.prompt.Length))
	}
	if err := host.CheckMore("keeping these tensors of "+quantity.Counted(len(b.jobs), "prompt"), bytes); err != nil {
		return fmt.Errorf("%w: keep fewer, or fewer tokens with Positions", err)
	}
	if sampling := b.jobs[0].sampling; s.Seeds != nil && (sampling.Temperature == 0 || sampling.TopK == 1) {
		s.Warn("SeedEach has no effect, since decoding is greedy: sample with a Temperature above 0, and no TopK(1)")
	}
	if !slices.ContainsFunc(b.sequences, func(sequence *runner.Sequence) bool { return sequence.Later > 0 }) {
		m.Runner.WarnOfNoDecode(s.Listener)
	}
	m.Runner.WarnOfKernel(s.Listener, graph.Prefill, graph.Decode)
	return m.Runner.Admit(len(b.sequences), b.sequences...)
}

func (b *batch) run(ctx context.Context) error {
	var together []*runner.Sequence
	for i, j := range b.jobs {
		if !b.model.Runner.Alone(b.sequences[i]) {
			together = append(together, b.sequences[i])
			continue
		}
		if err := j.run(ctx, nil); err != nil {
			return prompt.Fault(i, err)
		}
		b.tally.Add(j.end.limit)
	}
	if together == nil {
		return nil
	}
	c, err := newChooser(b.model, b.candidates(), b.settings.LogProbs)
	if err != nil {
		return err
	}
	kept := b.jobs[0].work.Keep
	work := runner.Work{Keep: append(slices.Clip(kept), c.keep)}
	if kept != nil {
		work.Planned = func(_ *graph.Program, steps []backend.Step) { b.rounded = b.rounded || runner.Rounds(steps) }
	}
	start := time.Now()
	for _, sequence := range together {
		b.connect(sequence, c, start)
	}
	shared, err := c.runner.ContinueAll(ctx, together, work, kept == nil, b.settings.Listener)
	for _, sequence := range together {
		b.jobs[sequence.Prompt].Stats.ReusedTokens = shared
	}
	for i := 0; i < len(b.tied) && err == nil; i++ {
		err = b.redo(ctx, b.tied[i])
	}
	return err
}

// redo generates a prompt's text by itself, with the same draws.
func (b *batch) redo(ctx context.Context, index int) error {
	old := b.jobs[index]
	j, err := newJob(b.model, old.prompt, old.settings)
	if err != nil {
		return err
	}
	j.sampling, b.jobs[index] = old.sampling, j
	defer b.tally.Add(j.end.limit - len(old.Tokens))
	return j.run(ctx, nil)
}

// candidates is the most that any sequence needs, or zero if one needs all the logits.
func (b *batch) candidates() (most int) {
	for _, j := range b.jobs {
		own := j.sampling.Candidates(j.prompt.Length)
		if own == 0 {
			return 0
		}
		most = max(most, own)
	}
	return most
}

// connect has a sequence choose its tokens, and record what its job keeps.
func (b *batch) connect(s *runner.Sequence, c *chooser, start time.Time) {
	j := b.jobs[s.Prompt]
	tokens := slices.Clone(s.Tokens)
	var row []float32
	s.Wants = func(position int) bool { return position == len(tokens)-1 || j.work.Wants(position) }
	s.Observe = func(rows runner.Rows) error {
		if last := len(rows.Positions) - 1; rows.Name == c.keep && rows.Positions[last] == len(tokens)-1 {
			row = rows.Row(last)
		}
		if !slices.Contains(j.work.Keep, rows.Name) {
			return nil
		}
		j.recorder.Rounded = b.rounded
		return j.recorder.Observe(rows)
	}
	s.Next = func() (int, bool, error) {
		token, logProb, err := c.choose(row, j.sampling, tokens, b.settings.LogProbs)
		if row = nil; errors.Is(err, errTied) {
			b.tied = append(b.tied, s.Prompt)
			return 0, false, nil
		}
		if err != nil {
			return 0, false, prompt.Fault(s.Prompt, err)
		}
		if j.Tokens == nil {
			j.Stats.Prefill = time.Since(start)
		}
		if b.settings.LogProbs {
			j.LogProbs = append(j.LogProbs, logProb)
		}
		j.Stats.Decode = time.Since(start) - j.Stats.Prefill
		tokens = append(tokens, token)
		more := j.emit(token)
		if b.tally.Add(1); !more {
			b.tally.Add(j.end.limit - len(j.Tokens))
		}
		return token, more, nil
	}
}
