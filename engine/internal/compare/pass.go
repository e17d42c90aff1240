package compare

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// visitor is shown one row of a tensor.
type visitor func(name string, position int, row []float32)

func (visit visitor) all(record *runner.Record) {
	for i, position := range record.Positions {
		visit(record.Name, position, record.Row(i))
	}
}

// pass is one of the runs that a comparison keeps in step. It is shown a row only after its leader has been.
type pass struct {
	*runner.Run
	side   *side
	work   runner.Work
	visit  visitor
	leader *pass
	fed    int

	// A pass that pauses runs only when its follower needs a tensor, and only as far as that one.
	pauses bool
	resume func() (name string, ok bool)
	stop   func()
	seen   map[string]bool
	err    error
}

// through runs the batches that the model would take by itself, until the slot end has been reached.
// The leader goes first, and no further ahead than one of its own batches, which bounds the rows that are held.
func (p *pass) through(ctx context.Context, phase graph.Phase, end int) error {
	for p != nil && p.fed < end {
		p.work.Phase = phase
		next, err := p.Next(ctx, p.work)
		if err != nil {
			return err
		}
		if err := p.leader.through(ctx, phase, next); err != nil {
			return err
		}
		if err := p.feed(ctx, next); err != nil {
			return err
		}
	}
	return nil
}

// feed runs the rows before the slot end, or, if the pass pauses, readies them for reach.
func (p *pass) feed(ctx context.Context, end int) error {
	p.fed = end
	run := func(yield func(name string) bool) {
		p.work.Observe = func(rows runner.Rows) error {
			rows = p.side.aliased(rows)
			if err := p.leader.reach(rows.Name); err != nil {
				return err
			}
			p.visit.all(&rows.Record)
			if !yield(rows.Name) {
				return context.Canceled
			}
			return nil
		}
		p.err = p.Feed(ctx, end, p.work)
	}
	if p.pauses {
		p.resume, p.stop = iter.Pull(run)
		return nil
	}
	run(func(string) bool { return true })
	return p.err
}

// reach lets a pass that pauses run until it has been shown a tensor.
func (p *pass) reach(name string) error {
	for p != nil && p.pauses && !p.seen[name] {
		shown, ok := p.resume()
		if !ok {
			return cmp.Or(p.err, fmt.Errorf("%s was never computed", name))
		}
		p.seen[shown] = true
	}
	return nil
}

func (p *pass) end() {
	if p.stop != nil {
		p.stop()
	}
	p.End()
}
