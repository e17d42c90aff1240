package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Sequence is the tokens that one session has been fed.
type Sequence struct {
	model   *Model
	session *session
	warn    func(string)
	tokens  []int // by slot; a batch is added once it has run

	owner   string // if set, the next sequence of that variant may reuse the caches
	appends bool   // every cache is rewound by starting at an earlier slot
	marked  int
}

// Work says what is wanted from some tokens.
type Work struct {
	Phase graph.Phase
	Keep  []string
	// Stateless says that the sequence ends with this work.
	Stateless bool
	// Wants chooses the slots whose logits, and other picked rows, are computed; nil chooses all.
	Wants func(slot int) bool
	// Observe receives the kept tensors, and owns their data. Names for one node get the same slice.
	Observe func(Rows) error
	// Force makes what Observe leaves in the data the tensor's value for the steps that follow.
	Force bool
	// Inputs gives the rows of the graph's inputs for the slots [from, to).
	Inputs func(from, to int) map[string][]float32
	// Planned receives what each batch is about to run.
	Planned func(*graph.Program, []backend.Step)
	// Timed receives the time of each step.
	Timed func(phase graph.Phase, step backend.Step, batch *backend.Batch, elapsed time.Duration)
	// Progress receives the sequence's length after each batch, if there are several.
	Progress func(length int)
}

// Tokens returns what the sequence holds. Do not change it.
func (s *Sequence) Tokens() []int { return s.tokens }

// Mark saves the sequence as it is, in place of any earlier mark.
func (s *Sequence) Mark() error {
	s.marked = 0
	if len(s.tokens) == 0 {
		return nil
	}
	err := s.session.Snapshot()
	if err == nil {
		s.marked = len(s.tokens)
	}
	return err
}

// Rewind goes back to the mark, or with none to the start.
func (s *Sequence) Rewind() error {
	if s.tokens = s.tokens[:s.marked]; s.marked == 0 {
		return nil
	}
	return s.session.Restore()
}

// ReadCache returns the last slots of a cache, as many as its readers can see.
func (s *Sequence) ReadCache(cache *graph.Cache) (record *Record, err error) {
	record = &Record{Name: cache.Name, Shape: cache.Shape}
	for slot := range s.tokens {
		if cache.Window == 0 || slot >= len(s.tokens)-cache.Window {
			record.Positions = append(record.Positions, slot)
		}
	}
	record.Data, err = s.session.ReadCache(cache, record.Positions[0], len(s.tokens))
	return record, err
}

// Feed continues the text with more tokens. A model that is not causal takes its whole text at once.
func (s *Sequence) Feed(ctx context.Context, tokens []int, work Work) error {
	return s.run(ctx, s.model.rows(tokens, 0, len(s.tokens)), work)
}

// Pack feeds several texts to an empty sequence, none of which sees another.
func (s *Sequence) Pack(ctx context.Context, texts [][]int, work Work) error {
	var rows []backend.Row
	for _, text := range texts {
		rows = append(rows, s.model.rows(text, len(rows), len(rows))...)
	}
	return s.run(ctx, rows, work)
}

// rows places tokens from slot start on, in a text that began at slot first.
func (m *Model) rows(tokens []int, first, start int) []backend.Row {
	rows := make([]backend.Row, len(tokens))
	for i, token := range tokens {
		position, end := start+i-first, start+len(tokens)
		if m.Causal {
			end = start + i + 1
		}
		rows[i] = backend.Row{Token: token, Position: [3]int{position, position, position}, First: first, End: end}
	}
	m.Layout.place(rows, start)
	return rows
}

func (s *Sequence) run(ctx context.Context, rows []backend.Row, work Work) error {
	plan, err := s.model.Plan(ctx, work.Phase, work.Keep, work.Stateless)
	if err != nil {
		return err
	}
	defer s.model.Pool.Return(plan)
	for total := len(rows); len(rows) > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		batch, err := s.cut(plan, rows, work)
		if err != nil {
			return err
		}
		batch.Later = len(rows) - len(batch.Rows)
		s.connect(batch, plan, work)
		if err := s.model.Layout.supply(ctx, batch, work.Phase); err != nil {
			return err
		}
		if err := plan.Run(ctx, s.session.Session, batch); err != nil {
			return err
		}
		for _, row := range batch.Rows {
			s.tokens = append(s.tokens, row.Token)
		}
		if rows = rows[len(batch.Rows):]; work.Progress != nil && len(batch.Rows) < total {
			work.Progress(len(s.tokens))
		}
	}
	return nil
}

// cut returns the longest batch from the start of rows that the plan can take, and that ends after all that its rows attend to.
func (s *Sequence) cut(plan *Plan, rows []backend.Row, work Work) (*backend.Batch, error) {
	batch := &backend.Batch{Start: len(s.tokens), Warn: s.warn}
	most := len(rows)
	switch {
	case work.Phase == graph.Decode:
		batch.Rows, batch.Picks = rows[:1], []int{0}
		return batch, nil
	case s.model.Causal:
		most = min(most, graph.MaxRows)
	}
	maxRows, maxPicks := plan.Limits(batch.Start + most)
	var picks []int
	for i, row := range rows[:min(most, maxRows)] {
		if plan.picks && (work.Wants == nil || work.Wants(batch.Start+i)) {
			picks = append(picks, i)
		}
		if len(picks) > maxPicks {
			break
		}
		if row.End == batch.Start+i+1 {
			batch.Rows, batch.Picks = rows[:i+1], picks
		}
	}
	if batch.Rows == nil {
		return nil, fmt.Errorf("a text of %d tokens has to run all at once, but this device takes only %d with these tensors kept: keep fewer, or shorten it",
			rows[0].End-rows[0].First, min(maxRows, maxPicks))
	}
	return batch, nil
}

// connect gives a batch its inputs and callbacks.
func (s *Sequence) connect(batch *backend.Batch, plan *Plan, work Work) {
	var slots [graph.Axes][]int
	for i := range batch.Rows {
		slots[plan.Program.Rows] = append(slots[plan.Program.Rows], batch.Start+i)
	}
	for _, i := range batch.Picks {
		slots[graph.Picked] = append(slots[graph.Picked], batch.Start+i)
	}
	batch.Force = work.Force
	batch.Observe = func(node *graph.Node, data []float32) error {
		if work.Observe == nil {
			return nil
		}
		for _, name := range plan.Program.Kept[node] {
			if err := work.Observe(Rows{name, node, slots[node.Rows], batch.Keys(), data}); err != nil {
				return err
			}
		}
		return nil
	}
	batch.Edit = func(node *graph.Node, data []float32) error {
		change := s.model.Changes[plan.Program.Edits[node]]
		// Picked rows may have gaps, and a patch is told only where its rows start.
		for rest := slots[node.Rows]; len(rest) > 0; {
			count := 1
			for count < len(rest) && rest[count] == rest[0]+count {
				count++
			}
			size := count * node.Width(batch.Keys())
			if err := change.Edit(work.Phase, Rows{change.Name, node, rest[:count], batch.Keys(), data[:size]}); err != nil {
				return err
			}
			rest, data = rest[count:], data[size:]
		}
		return nil
	}
	if work.Inputs != nil {
		batch.Inputs = work.Inputs(batch.Start, batch.Keys())
	}
	if work.Planned != nil {
		work.Planned(plan.Program, plan.Steps(len(batch.Rows)))
	}
	if work.Timed != nil {
		steps := plan.Steps(len(batch.Rows))
		batch.Timed = func(step int, elapsed time.Duration) { work.Timed(work.Phase, steps[step], batch, elapsed) }
	}
}

// Sample feeds tokens, and chooses the one that follows them.
func (s *Sequence) Sample(ctx context.Context, tokens []int, work Work, sampling backend.Sampling) (int, error) {
	var logits []float32
	last, asked, shared := len(s.tokens)+len(tokens)-1, work, slices.Contains(work.Keep, Logits)
	if !shared {
		work.Keep = append(slices.Clip(work.Keep), Logits)
	}
	work.Wants = func(slot int) bool { return slot == last || asked.Wants != nil && asked.Wants(slot) }
	work.Observe = func(rows Rows) error {
		if end := len(rows.Slots) - 1; rows.Name == Logits && rows.Slots[end] == last {
			if logits = rows.Row(end); shared {
				logits = slices.Clone(logits)
			}
		}
		if asked.Observe == nil || rows.Name == Logits && !shared {
			return nil
		}
		return asked.Observe(rows)
	}
	if err := s.Feed(ctx, tokens, work); err != nil {
		return 0, err
	}
	return sampling.Sample(logits, s.tokens, len(s.tokens))
}

// Decode feeds token, samples the next and so on, until emit returns false or limit tokens are out.
// The device runs ahead of the host if it can, and nothing is kept or patched.
func (s *Sequence) Decode(ctx context.Context, token, limit int, work Work, sampling backend.Sampling, emit func(token int) bool) error {
	work.Phase, work.Progress = graph.Decode, nil
	if len(work.Keep) == 0 && work.Timed == nil && !s.model.edits() && limit > 0 {
		plan, err := s.model.Plan(ctx, graph.Decode, []string{Logits}, false)
		if err != nil {
			return err
		}
		defer s.model.Pool.Return(plan)
		if decoder, ok := plan.Plan.(backend.Decoder); ok {
			return decoder.Decode(ctx, s.session.Session, &backend.Run{
				Start: len(s.tokens), Row: s.model.rows([]int{token}, 0, len(s.tokens))[0], Limit: limit,
				Sampling: sampling, Seen: append(slices.Clone(s.tokens), token), Warn: s.warn,
				Emit: func(next int) bool {
					s.tokens, token = append(s.tokens, token), next
					return emit(next)
				},
			})
		}
	}
	for range limit {
		var err error
		if token, err = s.Sample(ctx, []int{token}, work, sampling); err != nil || !emit(token) {
			return err
		}
	}
	return nil
}
