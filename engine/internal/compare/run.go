package compare

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
)

func (p *pairing) run(ctx context.Context, listener runner.Listener) error {
	p.differences, p.kernels, p.rounding = map[place]*Difference{}, newKernels(), newRounding()
	defer p.rounding.closePlans()
	p.evidence = p.newEvidence()
	p.choice = choice{divergences: map[int]float64{}, agreements: map[int]bool{}}
	if p.tested.Trace != nil {
		p.reset()
		p.visitTrace(p.tested.Trace, p.accumulate)
		for _, d := range p.differences {
			d.Alone = d.Accumulated
		}
		p.notes = append(p.notes, "traces cannot be run again, so each op's error includes that of its inputs")
		return nil
	}
	if p.many != nil {
		return p.runMany(ctx, listener)
	}
	if t := p.given.Trace; t != nil && t.Rounded {
		p.rounding.noteTrace(p.tested.graph)
	}
	// How a prompt is cut into batches, and so which kernels run at which sizes, depends on how many logits are wanted.
	// Logits wants them all, and Generate only the last.
	if !p.tested.Model.Generates() || p.prompt == 1 {
		return p.round(ctx, listener, nil, p.steps)
	}
	if err := p.round(ctx, listener, nil, 0); err != nil {
		return err
	}
	return p.round(ctx, listener.Quiet(), func(slot int) bool { return slot == p.prompt-1 }, p.steps)
}

// reset leaves no row wanted but a given trace's.
func (p *pairing) reset() {
	p.wanted = map[string][][]float32{}
	for _, name := range p.names {
		p.wanted[name] = make([][]float32, p.prompt+p.steps)
	}
	if p.given.Trace != nil {
		p.visitTrace(p.given.Trace, p.want)
	}
}

// round runs the prompt, with the picked rows that wants chooses, and then some decode steps.
// The tested model runs freely, and then with each tensor put back to the given value.
func (p *pairing) round(ctx context.Context, listener runner.Listener, wants func(slot int) bool, steps int) error {
	p.reset()
	var passes []*pass
	if p.given.Model != nil {
		passes = append(passes, p.newPass(p.given, listener.Quiet(), p.want))
	}
	forced := p.newPass(p.tested, listener, func(name string, position int, row []float32) { p.force(ctx, name, position, row) })
	forced.work = p.forcing(forced.work)
	passes = append(passes, p.newPass(p.tested, listener.Quiet(), p.accumulate), forced)
	for i, one := range passes {
		defer one.end()
		one.work.Wants = wants
		if i > 0 {
			one.leader = passes[i-1]
		}
		// A picture is one batch, and its tensors may well be more than the host can hold at once.
		one.pauses = p.tested.rows() == graph.Pixels && one != forced
	}
	if err := p.checkBatch(ctx, forced); err != nil {
		return err
	}
	if err := forced.through(ctx, graph.Prefill, p.prompt); err != nil {
		return err
	}
	for slot := p.prompt; slot < p.prompt+steps; slot++ {
		token := p.choice.next
		if p.given.Trace != nil {
			token = p.given.Trace.Tokens[slot]
		}
		for _, one := range passes {
			one.Append(token)
		}
		if err := forced.through(ctx, graph.Decode, slot+1); err != nil {
			return err
		}
	}
	return nil
}

// checkBatch makes sure that the host can hold a batch of the given model's tensors.
func (p *pairing) checkBatch(ctx context.Context, forced *pass) error {
	if p.given.Model == nil || p.tested.rows() == graph.Pixels {
		return nil
	}
	rows, err := forced.Next(ctx, forced.work)
	if err != nil {
		return err
	}
	var bytes int64
	for _, name := range p.names {
		if p.given.graph.Node(p.given.own(name)).Rows != graph.Picked { // those are few, or the batch is small
			bytes += int64(4 * rows * p.shapes[name].Width(rows))
		}
	}
	if err := host.CheckMemory(fmt.Sprintf("comparing %d tensors, %d rows at a time,", len(p.names), rows), bytes); err != nil {
		return fmt.Errorf("%w: choose fewer with Keep or Layers, or shorten the prompt", err)
	}
	return nil
}

func (p *pairing) visitTrace(t *trace.Trace, visit visitor) {
	for _, record := range t.Records {
		if p.wanted[record.Name] != nil {
			visit.all(record)
		}
	}
}

// work keeps the compared tensors of a side, and notes what computes them.
func (p *pairing) work(s *side) runner.Work {
	keep := make([]string, len(p.names))
	for i, name := range p.names {
		keep[i] = s.own(name)
	}
	return runner.Work{Keep: keep, Planned: func(program *graph.Program, steps []backend.Step) {
		p.kernels.note(s.Model, program, steps, s == p.given)
		p.rounding.note(program, steps, s == p.given)
	}}
}

// forcing returns the work of the run whose tensors are put back to the given values.
func (p *pairing) forcing(work runner.Work) runner.Work {
	planned := work.Planned
	work.Force, work.Planned = true, func(program *graph.Program, steps []backend.Step) {
		planned(program, steps)
		p.rounding.beginBatch()
	}
	return work
}

func (p *pairing) newPass(s *side, listener runner.Listener, visit visitor) *pass {
	prompt := s.prompt
	prompt.Later = p.steps
	if prompt.Length > p.prompt { // the rest of a trace's tokens are decoded
		prompt.Length, prompt.Tokens = p.prompt, prompt.Tokens[:p.prompt]
	}
	if p.given.Trace != nil && s.Model.Generates() {
		prompt.Whole = p.given.Trace.Prompt
	}
	return &pass{
		Run:  s.Model.Runner.Begin(prompt, listener),
		side: s, work: p.work(s), visit: visit, seen: map[string]bool{},
	}
}

func (p *pairing) phase(position int) graph.Phase {
	if position < p.prompt {
		return graph.Prefill
	}
	return graph.Decode
}

// want takes a row of the given side.
func (p *pairing) want(name string, position int, row []float32) { p.wanted[name][position] = row }

// accumulate measures a row of the free run.
func (p *pairing) accumulate(name string, position int, row []float32) {
	reference, candidate := p.pair(name, position, row)
	if reference == nil || candidate == nil {
		return
	}
	d := p.difference(p.phase(position), name)
	d.Accumulated = max(d.Accumulated, runner.RowError(p.shapes[name], reference, candidate))
	if name == arch.Logits {
		p.choice.weigh(position, reference, candidate)
	}
}

// force measures a row whose inputs were the given ones, and puts the given row in its place. That is its last use.
func (p *pairing) force(ctx context.Context, name string, position int, row []float32) {
	reference, candidate := p.pair(name, position, row)
	if reference == nil || candidate == nil {
		return
	}
	d := p.difference(p.phase(position), name)
	at, alone := place{d.Phase, name}, runner.RowError(p.shapes[name], reference, candidate)
	p.keepForced(at, position, p.wanted[name][position])
	p.hold(at, position, row)
	if alone > p.tolerance && d.Alone <= p.tolerance && p.failure == nil { // one row that fails is enough
		alone, p.failure = p.unrounded(ctx, at, position, row, alone)
	}
	if !(alone <= d.Alone) && !math.IsNaN(d.Alone) {
		d.Alone, d.Kernel = alone, p.kernels.names[at] // batches of other sizes have other kernels
	}
	if !p.shapes[name].ByKey() {
		copy(row, p.wanted[name][position])
	}
	p.wanted[name][position] = nil
}

// pair puts a tested row and the given one, which may be nil, in their order.
func (p *pairing) pair(name string, position int, row []float32) (reference, candidate []float32) {
	if p.given == p.reference {
		return p.wanted[name][position], row
	}
	return row, p.wanted[name][position]
}

func (p *pairing) difference(phase graph.Phase, name string) *Difference {
	at := place{phase, name}
	if p.differences[at] == nil {
		p.differences[at] = &Difference{Name: name, Phase: phase, Layer: graph.NoLayer}
		_, _ = fmt.Sscanf(name, "layer.%d.", &p.differences[at].Layer) // it fails outside the layers
	}
	return p.differences[at]
}

// choice sums up how the two sides' logits choose tokens.
type choice struct {
	divergences map[int]float64 // by position
	agreements  map[int]bool
	next        int // the reference's likeliest token at the latest position
}

// weigh adds one position, in place of what an earlier round found there.
func (c *choice) weigh(position int, reference, candidate []float32) {
	ours, theirs := likeliest(reference), likeliest(candidate)
	var ourSum, theirSum, gap float64
	for i := range reference {
		a, b := float64(reference[i]-reference[ours]), float64(candidate[i]-candidate[theirs])
		weight := math.Exp(a)
		ourSum += weight
		theirSum += math.Exp(b)
		if weight != 0 {
			gap += weight * (a - b)
		}
	}
	c.divergences[position] = max(gap/ourSum+math.Log(theirSum/ourSum), 0)
	c.agreements[position] = ours == theirs
	c.next = ours
}

// means returns the mean divergence, and the share of positions that agree. Both are NaN if there are none.
func (c *choice) means() (divergence, agreement float64) {
	for _, position := range slices.Sorted(maps.Keys(c.divergences)) {
		divergence += c.divergences[position]
		if c.agreements[position] {
			agreement++
		}
	}
	return divergence / float64(len(c.divergences)), agreement / float64(len(c.divergences))
}

func likeliest(logits []float32) int { return max(slices.Index(logits, slices.Max(logits)), 0) }
