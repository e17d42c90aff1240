package runner

import (
	"context"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/gradient"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// pass is one batch on its way through a plan. It shows each sequence its own rows, as if it ran alone.
type pass struct {
	model    *Model
	plan     *Plan
	work     Work
	listener Listener
	batch    *backend.Batch
	segments []*Segment // in the order of the batch's rows
	prompt   *Prompt    // which has a picture's sizes and tokens; empty for many sequences
	shown    bool       // some rows have reached the host
}

// run connects the batch to the work and the model's changes, and runs it.
func (p *pass) run(ctx context.Context, session backend.Session) error {
	batch, work := p.batch, p.work
	batch.Force, batch.Warn, batch.Edit = work.Force, p.listener.Warn, p.edit
	if slices.ContainsFunc(p.segments, func(s *Segment) bool { return s.Observe != nil }) {
		batch.Observe = p.observe // with none, nothing is read back
	}
	if work.shelf != nil {
		batch.Shelve = p.shelve
	}
	if len(p.plan.inputs) > 0 {
		p.supply()
	}
	if work.Derivatives != nil && len(p.plan.inputs) > 0 {
		gradient.Supply(p.plan.Program, batch)
	}
	if work.Planned != nil {
		work.Planned(p.plan.Program, p.plan.Steps(len(batch.Rows), len(batch.Picks)))
	}
	if work.Timed != nil {
		steps := p.plan.Steps(len(batch.Rows), len(batch.Picks))
		batch.Timed = func(step int, elapsed time.Duration) { work.Timed(work.Phase, steps[step], batch, elapsed) }
	}
	return p.plan.Run(ctx, session, batch)
}

func (p *pass) observe(n *graph.Node, data []float32) error {
	for _, name := range p.plan.Program.Kept[n] {
		err := p.eachSegment(n, name, data, func(s *Segment, rows Rows) error {
			parts := []Rows{rows}
			if n.Sparse {
				parts = p.runs(rows)
			}
			for i := 0; i < len(parts) && s.Observe != nil; i++ {
				if err := s.Observe(parts[i]); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) edit(n *graph.Node, data []float32) error {
	change := p.model.Changes[p.plan.Program.Edits[n]]
	return p.eachSegment(n, change.Name, data, func(_ *Segment, rows Rows) error {
		// A patch is told only where its rows start.
		for _, part := range p.runs(rows) {
			if err := change.Edit(p.work.Phase, part, p.listener); err != nil {
				return err
			}
		}
		return nil
	})
}

// places lists the rows of an axis.
func (p *pass) places(axis graph.Axis) []Place {
	all := make([]Place, 0, len(p.batch.Rows))
	for _, s := range p.segments {
		for position := s.From; position < s.To; position++ {
			all = append(all, Place{s, position})
		}
	}
	if axis != graph.Picked && axis != graph.Sequences {
		return all
	}
	var chosen []Place
	for _, row := range p.batch.Chosen(axis) {
		chosen = append(chosen, all[row])
	}
	return chosen
}

// positions lists those at which a segment, whose rows begin at top, has rows of an axis.
func (p *pass) positions(s *Segment, top int, axis graph.Axis) []int {
	if axis == graph.Single {
		return []int{0}
	}
	if axis != graph.Picked && axis != graph.Sequences {
		return Span(s.From, s.To)
	}
	chosen := p.batch.Chosen(axis)
	from, _ := slices.BinarySearch(chosen, top)
	to, _ := slices.BinarySearch(chosen, top+s.To-s.From)
	positions := make([]int, to-from)
	for i, row := range chosen[from:to] {
		positions[i] = s.From + row - top
	}
	return positions
}

// eachSegment shows visit each segment's share of a node's values, and keeps what it writes to them.
func (p *pass) eachSegment(n *graph.Node, name string, data []float32, visit func(*Segment, Rows) error) error {
	p.shown = true
	keys, top := p.batch.Keys(), 0
	shape := p.prompt.Shape(n)
	for _, s := range p.segments {
		rows := Rows{Node: n, Prompt: s.Prompt, PromptLength: s.Length}
		rows.Record = Record{Name: name, Shape: shape.At(s.To), Positions: p.positions(s, top, n.Rows)}
		rows.Split = s.From < s.Length && (s.From > 0 || s.To < s.Length)
		size := len(rows.Positions) * shape.Width(keys)
		share := data[:size:size]
		rows.Data, data, top = share, data[size:], top+s.To-s.From
		switch {
		case size == 0:
			continue
		case n.Rows == graph.Pixels:
			rows.Layout = ByPixel
		case n.ByKey():
			rows.Layout = ByKey
		}
		if !n.ByKey() || s.To == keys { // then its keys are all that there are
			if err := visit(s, rows); err != nil {
				return err
			}
			continue
		}
		rows.Data = nil // the sequence sees only its own keys
		for run := range slices.Chunk(share, keys) {
			rows.Data = append(rows.Data, run[s.First:][:s.To]...)
		}
		if err := visit(s, rows); err != nil {
			return err
		}
		for i := range size / keys {
			copy(share[i*keys+s.First:], rows.Data[i*s.To:][:s.To])
		}
	}
	return nil
}

// runs cuts rows where their positions have gaps, and leaves out those at which a sparse tensor means nothing.
func (p *pass) runs(rows Rows) []Rows {
	shown := func(i int) bool { return !rows.Node.Sparse || p.prompt.Covers(rows.Positions[i]) }
	width := rows.Shape.Width(0)
	var runs []Rows
	for from := 0; from < len(rows.Positions); {
		to := from + 1
		if shown(from) {
			for to < len(rows.Positions) && shown(to) && rows.Positions[to] == rows.Positions[to-1]+1 {
				to++
			}
			run := rows
			run.Positions, run.Data = rows.Positions[from:to], rows.Data[from*width:to*width]
			runs = append(runs, run)
		}
		from = to
	}
	return runs
}

// newPass returns the pass of some segments, whose batch has their rows and nothing else yet.
func (m *Model) newPass(plan *Plan, work Work, listener Listener, segments []*Segment) *pass {
	count := 0
	for _, s := range segments {
		count += s.To - s.From
	}
	batch := &backend.Batch{Rows: make([]backend.Row, 0, count)}
	for i, s := range segments {
		for position := s.From; position < s.To; position++ {
			row := backend.Row{
				Sequence: i, Lane: s.lane, Token: s.tokens[position], Position: [3]int{position, position, position},
				First: s.First, End: s.First + position + 1,
			}
			if !m.Graph.Causal {
				row.End = s.First + s.To
			}
			if plan.picks && s.wants(position) {
				batch.Picks = append(batch.Picks, len(batch.Rows))
			}
			batch.Rows = append(batch.Rows, row)
		}
		if s.To == len(s.tokens) {
			batch.Ends = append(batch.Ends, len(batch.Rows)-1)
		}
	}
	return &pass{model: m, plan: plan, work: work, listener: listener, batch: batch, segments: segments, prompt: &Prompt{}}
}

// load is the rows and picks of a batch, or the most that it may have.
type load struct{ rows, picks int }

func (l load) plus(other load) load  { return load{l.rows + other.rows, l.picks + other.picks} }
func (l load) within(most load) bool { return l.rows <= most.rows && l.picks <= most.picks }

// loadOf counts the positions [from, to) of a sequence.
func (p *Plan) loadOf(s *Sequence, from, to int) load {
	l := load{rows: to - from}
	for position := from; position < to && p.picks; position++ {
		if s.wants(position) {
			l.picks++
		}
	}
	return l
}

// mostLoad is that of a batch of several sequences which ends at slot keys.
func (m *Model) mostLoad(plan *Plan, keys int) load {
	rows, picks := plan.Limits(keys)
	rows = min(rows, m.Device.Room().Rows)
	if m.Custom { // Check has tried a user's kernel on no more
		rows = min(rows, graph.MaxRows)
	}
	return load{rows, picks}
}
