package compare

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
)

// chunkRows bounds the host's memory: that many rows of every tensor are held at once.
const chunkRows = 256

func (p *pairing) run(ctx context.Context, listener runner.Listener) error {
	p.wanted, p.differences, p.kernels = map[string][][]float32{}, map[place]*Difference{}, newKernels()
	for _, name := range p.names {
		p.wanted[name] = make([][]float32, p.prompt+p.steps)
	}
	if p.given.Trace != nil {
		p.visitTrace(p.given.Trace, p.want)
	}
	if p.tested.Trace != nil {
		p.visitTrace(p.tested.Trace, p.accumulate)
		for _, d := range p.differences {
			d.Alone = d.Accumulated
		}
		p.notes = append(p.notes, "traces cannot be run again, so each op's error includes that of its inputs")
		return nil
	}

	// The tested model runs freely, and then with each tensor put back to the given value.
	var passes []*pass
	if p.given.Model != nil {
		passes = append(passes, p.newPass(p.given, listener.Quiet(), p.want))
	}
	forced := p.newPass(p.tested, listener, p.force)
	forced.work.Force = true
	passes = append(passes, p.newPass(p.tested, listener.Quiet(), p.accumulate), forced)
	for i, one := range passes {
		defer one.end()
		if i > 0 {
			one.leader = passes[i-1]
		}
		// A picture cannot be cut into chunks, and its tensors may well be more than the host can hold at once.
		one.pauses = p.tested.rows() == graph.Pixels && one != forced
	}

	for start := 0; start < p.prompt+p.steps; {
		end := p.chunkEnd(start)
		next := p.choice.next
		for _, one := range passes {
			if start == one.Length() {
				one.Append(next)
			}
			if err := one.feed(ctx, p.phase(start), end); err != nil {
				return err
			}
		}
		start = end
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

func (p *pairing) newPass(s *side, listener runner.Listener, visit visitor) *pass {
	planned := func(program *graph.Program, steps []backend.Step) {
		p.kernels.note(s.Model, program, steps, s == p.given)
	}
	return &pass{
		Run:  s.Model.Runner.Begin(s.prompt, listener),
		work: runner.Work{Keep: p.names, Planned: planned}, visit: visit, seen: map[string]bool{},
	}
}

func (p *pairing) chunkEnd(start int) int {
	switch {
	case start >= p.prompt:
		return start + 1
	case p.tested.graph.Causal:
		return min(p.prompt, start+chunkRows)
	}
	return p.prompt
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
		p.choice.weigh(reference, candidate)
	}
}

// force measures a row whose inputs were the given ones, and puts the given row in its place. That is its last use.
func (p *pairing) force(name string, position int, row []float32) {
	reference, candidate := p.pair(name, position, row)
	if reference == nil || candidate == nil {
		return
	}
	d := p.difference(p.phase(position), name)
	d.Alone = max(d.Alone, runner.RowError(p.shapes[name], reference, candidate))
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
	divergence float64
	agreed, of int
	next       int // the reference's likeliest token at the latest position
}

// weigh adds one position.
func (c *choice) weigh(reference, candidate []float32) {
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
	c.divergence += max(gap/ourSum+math.Log(theirSum/ourSum), 0)
	c.next = ours
	c.of++
	if ours == theirs {
		c.agreed++
	}
}

func likeliest(logits []float32) int { return max(slices.Index(logits, slices.Max(logits)), 0) }
