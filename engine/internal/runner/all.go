package runner

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/host"
)

// A batch that forms attention's scores, whose size is the square of its rows, has a share of the usual number.
const (
	shareWithKeys = 4
	leastWithKeys = 256
)

// packer lays whole sequences end to end, in batches that each start afresh.
type packer struct {
	model    *Model
	plan     *Plan
	work     Work
	listener Listener

	most    load
	waiting []*Sequence
	load    load // theirs
}

// RunAll does some work on sequences, as many at once as suit the device, and keeps nothing for later.
// They end in order, and it takes each only when there may be room for it. Admit them first.
func (m *Model) RunAll(ctx context.Context, sequences iter.Seq2[*Sequence, error], work Work, listener Listener) error {
	work.Stateless = true
	p := &packer{model: m, work: work, listener: listener.Quiet()}
	defer func() {
		if p.plan != nil {
			m.Pool.Return(p.plan)
		}
	}()
	for s, err := range sequences {
		if err != nil {
			return errors.Join(p.flush(ctx), err)
		}
		if err := p.add(ctx, s); err != nil {
			return err
		}
	}
	return p.flush(ctx)
}

// Listed returns sequences for RunAll.
func Listed(sequences []*Sequence) iter.Seq2[*Sequence, error] {
	return func(yield func(*Sequence, error) bool) {
		for _, s := range sequences {
			if !yield(s, nil) {
				return
			}
		}
	}
}

// Prepared returns copies of some sequences, each of which prepare has been shown. A copy is dropped once it has run.
func Prepared(sequences iter.Seq2[*Sequence, error], prepare func(*Sequence)) iter.Seq2[*Sequence, error] {
	return func(yield func(*Sequence, error) bool) {
		for s, err := range sequences {
			if err == nil {
				s = new(*s)
				prepare(s)
			}
			if !yield(s, err) {
				return
			}
		}
	}
}

// Counted is Listed, and reports each sequence's end as a unit of a task.
func Counted(sequences []*Sequence, listener Listener, task, unit string) iter.Seq2[*Sequence, error] {
	tally := &Tally{Listener: listener, Progress: Progress{Task: task, Unit: unit, Total: int64(len(sequences))}}
	for _, s := range sequences {
		tally.Count(s, 1)
	}
	return Listed(sequences)
}

func (p *packer) compile(ctx context.Context) (err error) {
	request := p.work.request()
	request.Together = true
	if p.plan, err = p.model.Plan(ctx, request); err != nil {
		return err
	}
	room := p.model.Device.Room()
	keys := room.Rows
	if p.plan.Program.Has((*graph.Node).ByKey) {
		keys = min(keys, max(leastWithKeys, keys/shareWithKeys))
	}
	if kept := keptForDerivatives(p.plan.Program, keys); kept > 0 {
		keys = int(max(1, min(int64(keys), room.Bytes/kept)))
	}
	p.most = p.model.mostLoad(p.plan, keys)
	p.most.rows = min(p.most.rows, keys)
	return nil
}

func (p *packer) add(ctx context.Context, s *Sequence) error {
	alone := p.model.Alone(s)
	if p.plan == nil && !alone {
		if err := p.compile(ctx); err != nil {
			return err
		}
	}
	var own load
	if !alone {
		own = p.plan.loadOf(s, 0, len(s.Tokens))
	}
	if alone || !p.load.plus(own).within(p.most) {
		if err := p.flush(ctx); err != nil {
			return err
		}
	}
	if !alone && own.within(p.most) {
		p.waiting, p.load = append(p.waiting, s), p.load.plus(own)
		return nil
	}
	if err := p.runAlone(ctx, s); err != nil {
		return err
	}
	return s.end()
}

// keptForDerivatives is the bytes in a row of all the tensors that have to last until the way back.
func keptForDerivatives(program *graph.Program, keys int) (bytes int64) {
	kept := map[*graph.Node]bool{}
	for _, n := range program.Nodes {
		for _, input := range n.Inputs {
			if n.Backward && !input.Backward && !kept[input] && input.Rows == program.Rows {
				kept[input] = true
				bytes += int64(4 * input.Width(keys))
			}
		}
	}
	return bytes
}

func (p *packer) runAlone(ctx context.Context, s *Sequence) error {
	if p.work.Derivatives == nil {
		return p.model.Run(ctx, s.Text(), p.work.alone(s), p.listener)
	}
	// Cut into batches, it would lose the derivatives that go back through earlier keys.
	request, length := p.work.request(), len(s.Tokens)
	request.Together, request.Stretch = true, p.model.Graph.Stretch(length)
	plan, err := p.model.Plan(ctx, request)
	if err != nil {
		return err
	}
	defer p.model.Pool.Return(plan)
	if p.model.Custom && length > graph.MaxRows {
		err = fmt.Errorf("a kernel of yours takes at most %d rows", graph.MaxRows)
	} else if !p.model.Device.Info().Hardware {
		const atOnce = 8 // about as many of the widest tensors as are in use together
		row, picked := ledger.Widest(plan.Program, length)
		own := plan.loadOf(s, 0, length)
		bytes := int64(length)*keptForDerivatives(plan.Program, length) + 4*atOnce*int64(own.rows*row+own.picks*picked)
		err = host.CheckMemory("that", bytes)
	}
	if err == nil {
		_, err = p.run(ctx, plan, []*Sequence{s})
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("prompt %d: derivatives need its %d tokens in one batch: %w", s.Prompt, length, err)
	}
	return err
}

// flush runs those that wait. If the device has no room for them, batches are half as large from then on.
func (p *packer) flush(ctx context.Context) error {
	waiting, rows := p.waiting, p.load.rows
	if p.waiting, p.load = nil, (load{}); waiting == nil {
		return ctx.Err()
	}
	shown, err := p.run(ctx, p.plan, waiting)
	if errors.Is(err, backend.ErrFull) && !shown {
		p.most.rows = rows / 2
		for _, s := range waiting {
			if err := p.add(ctx, s); err != nil {
				return err
			}
		}
		return p.flush(ctx)
	}
	for i := 0; i < len(waiting) && err == nil; i++ {
		err = waiting[i].end()
	}
	return err
}

func (p *packer) run(ctx context.Context, plan *Plan, sequences []*Sequence) (shown bool, err error) {
	var segments []*Segment
	slot := 0
	for _, s := range sequences {
		length := len(s.Tokens)
		segments = append(segments, &Segment{
			Sequence: s, Length: length - s.Continuation, To: length, First: slot, tokens: s.Tokens,
		})
		slot += length
	}
	session := p.model.takeSpare()
	defer func() { p.model.giveSpare(session, err != nil) }()
	pass := p.model.newPass(plan, p.work, p.listener, segments)
	err = pass.run(ctx, session.Session)
	return pass.shown, err
}
