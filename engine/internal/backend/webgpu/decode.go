package webgpu

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// What kernels/sample.wgsl records in place of a token.
const (
	tokenFault    = math.MaxUint32
	tokenNoChoice = math.MaxUint32 - 1
)

var errEnough = errors.New("no more tokens are wanted")

// decoder is one call of Decode.
type decoder struct {
	*backend.Run
	plan    *plan
	session *session
	tokens  []int // the one fed first, and then each that was emitted
}

// Decode keeps the token and its position on the device, and encodes each step while earlier ones run.
func (p *plan) Decode(ctx context.Context, session backend.Session, run *backend.Run) error {
	s, err := p.sessionOf(session)
	if err != nil {
		return err
	}
	d := &decoder{Run: run, plan: p, session: s, tokens: []int{run.Row.Token}}
	s.wideCaches = s.wideCaches && run.Start > 0
	for err == nil && len(d.tokens) <= run.Limit {
		first := len(d.tokens) - 1
		var fault *overflow
		if err = d.stream(ctx, first); errors.As(err, &fault) {
			err = d.recover(ctx, first)
		}
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// batch holds count steps from the i-th. Tokens that are not sampled yet are left zero.
func (d *decoder) batch(i, count int) *backend.Batch {
	b := &backend.Batch{Start: d.Start + i, Warn: d.Warn}
	for ; len(b.Rows) < count; i++ {
		row := backend.Row{First: d.Row.First, End: d.Row.End + i}
		for axis, position := range d.Row.Position {
			row.Position[axis] = position + i
		}
		if i < len(d.tokens) {
			row.Token = d.tokens[i]
		}
		b.Rows = append(b.Rows, row)
	}
	return b
}

func (d *decoder) emit(token int) error {
	if d.tokens = append(d.tokens, token); !d.Emit(token) {
		return errEnough
	}
	return nil
}

// stream runs the steps from first on.
func (d *decoder) stream(ctx context.Context, first int) error {
	s := d.session
	sched, err := d.plan.schedule(ctx, size{wideCaches: s.wideCaches})
	if err != nil {
		return err
	}
	if sched.sampler == nil {
		return errors.New("only a decode program that keeps its logits alone, and has no edits, can decode without the host")
	}
	batch := d.batch(first, 1)
	// The last step's position is checked too, against a table of positions.
	if err := errors.Join(ledger.Check(d.plan.program, batch), ledger.Check(d.plan.program, d.batch(d.Limit-1, 1))); err != nil {
		return err
	}
	if err := s.record(d.plan.program, batch); err != nil {
		return err
	}
	if err := errors.Join(s.prepare(ctx, sched, batch, extentOf(batch)), d.writeSampling(sched)); err != nil {
		return err
	}
	q := &queue{session: s, schedule: sched}
	defer q.abandon()
	most := sched.tokensPerSubmit()
	for next := first; next < d.Limit; {
		// Submissions grow slowly, or the device would finish one before the host has encoded the next.
		count := min(most, 1+(next-first)/4, d.Limit-next)
		if next == first {
			count = 1 // its slot is on record already
		} else if err := s.record(d.plan.program, d.batch(next, count)); err != nil {
			return err
		}
		if err := errors.Join(ctx.Err(), d.submit(ctx, q, next, count)); err != nil {
			return err
		}
		if err := q.land(s.device.platform.Ahead); err != nil {
			return err
		}
		next += count
	}
	return q.land(0)
}

// tokensPerSubmit is the most steps in a submission. The device idles between two, but steps past a stop are wasted,
// so a small model, whose steps are short, takes twice as many.
func (s *schedule) tokensPerSubmit() int {
	const smallModel = 3 << 30
	if s.followsKeys {
		return 1
	}
	bytes := 0
	for _, r := range s.ranges {
		bytes += r.Size
	}
	if d := s.plan.device; d.gpu.Hardware && bytes < smallModel {
		return 2 * d.platform.TokensPerSubmit
	}
	return s.plan.device.platform.TokensPerSubmit
}

func (d *decoder) seen() []int { return slices.Concat(d.Seen, d.tokens[1:]) }

func (d *decoder) writeSampling(sched *schedule) error {
	vocabulary := sched.sampler.shapes["N"].(int)
	marks := make([]uint32, 2*(vocabulary/32+1)) // by turns, a word of seen tokens and one of suppressed ones
	for kind, tokens := range [][]int{d.seen(), d.Sampling.Suppressed} {
		for _, token := range tokens {
			marks[token/32*2+kind] |= 1 << (token % 32)
		}
	}
	bits, s := math.Float32bits, d.Sampling
	settings := []uint32{
		bits(s.Temperature), uint32(min(s.TopK, vocabulary)), bits(s.TopP), bits(s.Reach()), bits(s.Penalty), s.Seed,
	}
	return errors.Join(d.session.write("seen", marks), d.session.write("settings", settings))
}

func (d *decoder) submit(ctx context.Context, q *queue, first, count int) error {
	s, sched := d.session, q.schedule
	e := extentOf(d.batch(first+count-1, 1))
	if err := s.reserveMemories(ctx, sched, demand{start: d.Start + first, keys: e.keys, states: 1}); err != nil {
		return err
	}
	if sched.followsKeys {
		if err := s.writeBatch(e); err != nil {
			return err
		}
	}
	// Each step gets the grids that it would get alone, so that its sums do not depend on how steps are grouped.
	all := make([]grids, count)
	for i := range all {
		var err error
		if all[i], err = s.measure(sched, extentOf(d.batch(first+i, 1))); err != nil {
			return err
		}
	}
	groups, err := s.bind(sched)
	if err != nil {
		return err
	}
	var commands gpu.Commands
	for _, grids := range all {
		for _, l := range sched.launches {
			commands.Launch(groups[l.index], grids.of(l))
		}
	}
	return q.submit(&commands, func(_, status []byte) error {
		var err error
		for slot := d.Start + first; slot < d.Start+first+count && err == nil; slot++ {
			switch token := binary.LittleEndian.Uint32(status[4*(2+slot%statusTokens):]); token {
			case tokenFault:
				err = q.fault(status)
			case tokenNoChoice:
				err = backend.ErrLogits
			default:
				err = d.emit(int(token))
			}
		}
		return err
	})
}

// recover redoes the step that overflowed through Run, which widens what it must. Recurrent states cannot be rewound,
// so they go back to where the stream began, and the steps since then run again.
func (d *decoder) recover(ctx context.Context, began int) error {
	s, failed := d.session, len(d.tokens)-1
	from := failed
	if states := d.plan.program.States(); states != nil {
		if err := s.copyMemories(s.memories, s.undo, recurrent); err != nil {
			return err
		}
		for _, state := range states {
			s.memories[state.Name].End = d.Start + began
		}
		from = began
	}
	var logits []float32
	for i := from; i <= failed; i++ {
		batch := d.batch(i, 1)
		batch.Observe = func(_ *graph.Node, data []float32) error {
			logits = data
			return nil
		}
		if err := d.plan.Run(ctx, s, batch); err != nil {
			return err
		}
	}
	token, err := d.Sampling.Sample(logits, d.seen(), d.Start+failed+1)
	if err != nil {
		return err
	}
	return d.emit(token)
}
