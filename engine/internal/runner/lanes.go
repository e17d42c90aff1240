package runner

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// leastPrefix is the fewest shared tokens that are worth copying.
const leastPrefix = 8

// lane is a run of slots, and the sequence that has it now, if any.
type lane struct {
	backend.Lane
	*Sequence
	tokens []int
	done   int
}

// lanes continues sequences side by side. They are taken longest first, so any that waits fits any lane.
type lanes struct {
	model    *Model
	work     Work
	listener Listener
	plans    [2]*Plan // by phase

	session backend.Session
	lanes   []*lane
	slots   int
	started bool // a batch has run, or shown rows
	prefix  *lane
	waiting []*Sequence
}

// ContinueAll runs sequences, and the tokens that each one's Next gives. Each ends by itself, and gives its place to
// one that waits. Admit them first.
//
// With sharing, the tokens with which all of them begin may run once, unseen by any.
func (m *Model) ContinueAll(ctx context.Context, sequences []*Sequence, work Work, sharing bool, listener Listener) (shared int, err error) {
	l := &lanes{model: m, work: work, listener: listener.Quiet()}
	for _, s := range sequences {
		if !m.Alone(s) {
			l.waiting = append(l.waiting, s)
		} else if err := m.continueAlone(ctx, s, work, l.listener); err != nil {
			return 0, err
		}
	}
	if l.waiting == nil {
		return 0, nil
	}
	for phase := range l.plans {
		work.Phase = graph.Phase(phase)
		request := work.request()
		request.Together = true
		if l.plans[phase], err = m.Plan(ctx, request); err != nil {
			return 0, err
		}
		defer m.Pool.Return(l.plans[phase])
	}
	slices.SortStableFunc(l.waiting, func(a, b *Sequence) int { return cmp.Compare(b.slots(), a.slots()) })
	if sharing && !m.Varies() {
		shared = sharedPrefix(l.waiting)
	}
	waiting := l.waiting
	for count := l.fitting(shared); ; count /= 2 {
		l.waiting = waiting
		if err := l.run(ctx, count, shared); !errors.Is(err, backend.ErrFull) || l.started || count == 1 {
			return shared, err
		}
	}
}

func (m *Model) continueAlone(ctx context.Context, s *Sequence, work Work, listener Listener) error {
	run := m.Begin(s.Text(), listener)
	defer run.End()
	for work = work.alone(s); ; work.Phase = graph.Decode {
		if err := run.Finish(ctx, work); err != nil {
			return err
		}
		token, ok, err := s.Next()
		if err != nil {
			return err
		}
		if !ok {
			return s.end()
		}
		run.Append(token)
	}
}

// slots is the length of a lane that holds the sequence.
func (s *Sequence) slots() int { return (len(s.Tokens) + s.Later + 1) &^ 1 }

// sharedPrefix leaves each sequence its last token, whose results it needs.
func sharedPrefix(sequences []*Sequence) int {
	shared := len(sequences[0].Tokens)
	for _, s := range sequences {
		shared = SharedPrefix(sequences[0].Tokens[:shared], s.Tokens[:len(s.Tokens)-1])
	}
	if len(sequences) == 1 || shared < leastPrefix {
		return 0
	}
	return shared
}

// fitting is the number of lanes that the device should have room for, beside one for a prefix of that length.
func (l *lanes) fitting(prefix int) int {
	const rowsToALane = 8 // a decode step gains little from more rows than this share of a prefill's
	room, program := l.model.Device.Room(), l.plans[graph.Prefill].Program
	var slotBytes, stateBytes, widestSlot, widestState int
	for _, cache := range program.Caches() {
		slotBytes, widestSlot = slotBytes+4*cache.Shape.Width(0), max(widestSlot, 4*cache.Shape.Width(0))
	}
	for _, state := range program.States() { // a backend may keep a second, to go back to
		stateBytes, widestState = stateBytes+8*state.Size(), max(widestState, 4*state.Size())
	}
	slots := prefix
	for i, s := range l.waiting {
		slots += s.slots()
		states := i + 2
		fits := i < room.Rows/rowsToALane &&
			int64(slots*slotBytes+states*stateBytes) <= room.Bytes &&
			max(slots*widestSlot, states*widestState) <= room.CacheBytes &&
			i < l.model.mostLoad(l.plans[graph.Decode], slots).rows
		if !fits {
			return max(i, 1)
		}
	}
	return len(l.waiting)
}

func (l *lanes) run(ctx context.Context, count, shared int) (err error) {
	session := l.model.takeSpare()
	defer func() { l.model.giveSpare(session, err != nil) }()
	l.session, l.lanes, l.slots, l.prefix = session.Session, nil, 0, nil
	for i, s := range l.waiting[:count] {
		l.lanes = append(l.lanes, &lane{Lane: backend.Lane{Index: i, First: l.slots}})
		l.slots += s.slots()
	}
	if shared > 0 {
		head := &Sequence{Tokens: l.waiting[0].Tokens[:shared], Wants: None}
		l.prefix = &lane{Lane: backend.Lane{Index: count, First: l.slots}, Sequence: head, tokens: head.Tokens}
		l.slots += head.slots()
		if err := l.feed(ctx, graph.Prefill, []*lane{l.prefix}); err != nil {
			return err
		}
	}
	for {
		admitted, err := l.admit()
		if err == nil {
			err = l.step(ctx, graph.Prefill, admitted)
		}
		busy := slices.DeleteFunc(slices.Clone(l.lanes), func(one *lane) bool { return one.Sequence == nil })
		if err == nil {
			err = l.step(ctx, graph.Decode, busy)
		}
		if err != nil || len(busy)+len(l.waiting) == 0 {
			return err
		}
	}
}

// admit gives each free lane a sequence that waits, and the prefix.
func (l *lanes) admit() (admitted []*lane, err error) {
	var places []backend.Lane
	for _, one := range l.lanes {
		if one.Sequence == nil && len(l.waiting) > 0 {
			one.Sequence, l.waiting = l.waiting[0], l.waiting[1:]
			one.tokens, one.done = slices.Clone(one.Tokens), 0
			admitted, places = append(admitted, one), append(places, one.Lane)
		}
	}
	if l.prefix == nil || admitted == nil {
		return admitted, nil
	}
	for _, one := range admitted {
		one.done = l.prefix.done
	}
	return admitted, l.session.Fork(l.prefix.Lane, l.prefix.done, places)
}

// step runs the tokens that some lanes have left, and gives each its next one or frees it.
func (l *lanes) step(ctx context.Context, phase graph.Phase, some []*lane) error {
	if err := l.feed(ctx, phase, some); err != nil {
		return err
	}
	for _, one := range some {
		token, ok, err := one.Next()
		if err == nil && !ok {
			err = one.end()
			one.Sequence = nil
		}
		if err != nil {
			return err
		}
		one.tokens = append(one.tokens, token)
	}
	return nil
}

// feed cuts a sequence only if no batch would hold it whole.
func (l *lanes) feed(ctx context.Context, phase graph.Phase, some []*lane) error {
	plan := l.plans[phase]
	most := l.model.mostLoad(plan, l.slots)
	for len(some) > 0 {
		var segments []*Segment
		var total load
		for len(some) > 0 {
			one, end := some[0], len(some[0].tokens)
			if total = total.plus(plan.loadOf(one.Sequence, one.done, end)); !total.within(most) {
				if segments != nil {
					break
				}
				end = min(end, one.done+most.rows)
				for !plan.loadOf(one.Sequence, one.done, end).within(most) {
					end = one.done + (end-one.done)/2
				}
			}
			segments = append(segments, &Segment{
				Sequence: one.Sequence, Length: len(one.Tokens), From: one.done, To: end, First: one.First,
				lane: one.Index, tokens: one.tokens,
			})
			if one.done = end; end < len(one.tokens) {
				break
			}
			some = some[1:]
		}
		if err := l.runBatch(ctx, phase, segments); err != nil {
			return err
		}
	}
	return nil
}

func (l *lanes) runBatch(ctx context.Context, phase graph.Phase, segments []*Segment) error {
	work := l.work
	work.Phase = phase
	pass := l.model.newPass(l.plans[phase], work, l.listener, segments)
	pass.batch.Lanes, pass.batch.Slots = len(l.lanes), l.slots
	if l.prefix != nil {
		pass.batch.Lanes++
	}
	if l.started {
		pass.batch.Start = l.slots
	}
	err := pass.run(ctx, l.session)
	l.started = l.started || err == nil || pass.shown
	return err
}
