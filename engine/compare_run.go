package engine

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// compareRows bounds the host's memory: that many tokens' worth of every tensor is held at once.
const compareRows = 256

// pairing is a comparison under way. One side is given: a trace if there is one, else the reference model. The other is tested against it.
type pairing struct {
	models  []*Model // the reference first
	traces  []*Trace
	swapped bool // the given side is the candidate

	tokens        []int
	prompt, steps int
	names         []string
	shapes        map[string]*graph.Node
	notes         []string

	given       map[string][][]float32 // by name and position
	differences map[place]*Difference
	ran         ranRules
	fillers     map[string]string // by cache: what fills the reference's in the batch under way
	unlike      map[place]bool    // the caches that the two sides fill in different ways
	divergence  float64
	agreed, of  int
}

type place struct {
	phase Phase
	name  string
}

// pass is one of the sequences that a comparison feeds in step.
type pass struct {
	*runner.Sequence
	work runner.Work
}

func (p *pairing) run(ctx context.Context, s *settings) error {
	p.given, p.differences, p.ran = map[string][][]float32{}, map[place]*Difference{}, ranRules{}
	p.fillers, p.unlike = map[string]string{}, map[place]bool{}
	for _, name := range p.names {
		p.given[name] = make([][]float32, p.prompt+p.steps)
	}
	for i, t := range p.traces {
		for _, record := range t.records {
			for row, position := range record.Positions {
				if rows := p.given[record.Name]; rows != nil && i == 0 {
					rows[position] = record.Row(row)
				} else if rows != nil {
					p.measure(record.Name, position, record.Row(row), false)
					p.measure(record.Name, position, record.Row(row), true)
				}
			}
		}
	}
	if len(p.models) == 0 {
		p.notes = append(p.notes, "traces cannot be run again, so each op's error includes that of its inputs")
		return nil
	}

	var passes []pass
	add := func(m *Model, force bool, visit func(name string, position int, row []float32)) {
		passes = append(passes, pass{m.runner.Begin(s.warn), runner.Work{
			Keep: p.names, Force: force, Planned: p.noteKernels(m, len(passes) == 0),
			Observe: func(rows runner.Rows) error {
				for i, position := range rows.Slots {
					visit(rows.Name, position, rows.Row(i))
				}
				return nil
			},
		}})
	}
	defer func() {
		for _, one := range passes {
			one.End()
		}
	}()
	if len(p.traces) == 0 {
		add(p.models[0], false, func(name string, position int, row []float32) { p.given[name][position] = row })
	}
	add(p.tested(), false, func(name string, position int, row []float32) { p.measure(name, position, row, false) })
	add(p.tested(), true, func(name string, position int, row []float32) { p.measure(name, position, row, true) })

	for start := 0; start < p.prompt+p.steps; {
		end := start + 1
		if start < p.prompt {
			if end = p.prompt; p.tested().runner.Causal {
				end = min(end, start+compareRows)
			}
		}
		for _, one := range passes {
			one.work.Phase = p.phase(start)
			if err := one.Feed(ctx, p.tokens[start:end], one.work); err != nil {
				return err
			}
		}
		if len(p.traces) == 0 {
			p.advance(start, end)
		}
		if p.prompt > compareRows {
			s.reportTokens(p.prompt + p.steps)(end)
		}
		start = end
	}
	return nil
}

func (p *pairing) tested() *Model { return p.models[len(p.models)-1] }

func (p *pairing) phase(position int) Phase {
	if position < p.prompt {
		return PrefillPhase
	}
	return DecodePhase
}

// advance chooses the next token if one is needed, and lets go of the reference's rows [start, end).
func (p *pairing) advance(start, end int) {
	if end == len(p.tokens) && end < p.prompt+p.steps {
		p.tokens = append(p.tokens, likeliest(p.given[runner.Logits][end-1]))
	}
	for _, rows := range p.given {
		clear(rows[start:end])
	}
}

func (p *pairing) noteKernels(m *Model, leads bool) func(*graph.Program, []backend.Step) {
	return func(program *graph.Program, steps []backend.Step) {
		p.ran.note(m, program.Phase, steps)
		for _, step := range steps {
			for _, cache := range (&graph.Program{Nodes: step.Nodes}).Caches() {
				filler, forced := m.filler(program, step)
				if leads {
					p.fillers[cache.Name] = filler
				}
				if !forced || filler != p.fillers[cache.Name] {
					p.unlike[place{program.Phase, cache.Name}] = true
				}
			}
		}
		for name, kernel := range keptKernels(program, steps) {
			if m == p.tested() {
				p.difference(program.Phase, name).Kernel = kernel
			}
		}
	}
}

// filler identifies what a step does to values before it puts them in a cache, which for a plain append is nothing.
// If forced, all its inputs are compared tensors, so equal fillers give equal caches.
func (m *Model) filler(program *graph.Program, step backend.Step) (filler string, forced bool) {
	if len(step.Nodes) == 1 {
		return "", true
	}
	filler, forced = fmt.Sprint(step.Kernel, step.Constants, step.Nodes), true
	if m.path != nil {
		if rule := m.path.Choose(program.Phase, step.Nodes...); rule != nil {
			filler += rule.Kernel.Source
		}
	}
	for _, n := range step.Nodes {
		for _, input := range n.Inputs {
			forced = forced && (program.Kept[input] != nil || slices.Contains(step.Nodes, input))
		}
	}
	return filler, forced
}

// keptKernels gives the kernel that computes each kept tensor. One that is only another name for a tensor has none.
func keptKernels(program *graph.Program, steps []backend.Step) map[string]string {
	kernels := map[string]string{}
	for _, step := range steps {
		for _, n := range step.Nodes {
			for _, name := range program.Kept[n] {
				if name == n.Name || n.Name == "" {
					kernels[name] = step.Kernel
				}
			}
		}
	}
	return kernels
}

// ranRules holds the rules whose kernels ran in a model, and not only to show a tensor.
type ranRules map[ranRule]bool

type ranRule struct {
	model *Model
	rule  *kernelpath.Rule
}

func (ran ranRules) note(m *Model, phase Phase, steps []backend.Step) {
	for _, step := range steps {
		for _, n := range step.Nodes {
			if m.path != nil && !step.Side {
				if rule := m.path.Choose(phase, n); rule != nil && rule.Kernel.Name == step.Kernel {
					ran[ranRule{m, rule}] = true
				}
			}
		}
	}
}

// require fails unless each kernel that the user swapped into the models ran. advice says how to find out why not.
func (ran ranRules) require(models []*Model, advice string) error {
	for _, m := range models {
		for _, rule := range m.path.Swapped(m.graph) {
			if !ran[ranRule{m, rule}] {
				return fmt.Errorf("the kernel %s, swapped in at %s%s, never ran, so nothing is known of it: %s", rule.Kernel.Name, rule.Op, rule.Tensor, advice)
			}
		}
	}
	return nil
}

func (p *pairing) difference(phase Phase, name string) *Difference {
	at := place{phase, name}
	if p.differences[at] == nil {
		p.differences[at] = &Difference{Name: name, Phase: phase, Layer: graph.NoLayer}
		_, _ = fmt.Sscanf(name, "layer.%d.", &p.differences[at].Layer) // it fails outside the layers
	}
	return p.differences[at]
}

// measure compares a row with the given one, if there is one. For an op alone, a model's row is then put back to it.
func (p *pairing) measure(name string, position int, row []float32, alone bool) {
	given := p.given[name][position]
	if given == nil {
		return
	}
	reference, candidate := given, row
	if p.swapped {
		reference, candidate = row, given
	}
	worst := runner.RowError(p.shapes[name], reference, candidate)
	d := p.difference(p.phase(position), name)
	if d.measured = true; !alone {
		d.Accumulated = max(d.Accumulated, worst)
		if name == runner.Logits {
			p.weigh(reference, candidate)
		}
		return
	}
	d.Alone = max(d.Alone, worst)
	if len(p.models) > 0 && p.shapes[name].Last() != graph.Keys {
		copy(row, given)
	}
}

// weigh adds one position's effect on the choice of token.
func (p *pairing) weigh(reference, candidate []float32) {
	ours, theirs := likeliest(reference), likeliest(candidate)
	var ourSum, theirSum, gap float64
	for i := range reference {
		a, b := float64(reference[i]-reference[ours]), float64(candidate[i]-candidate[theirs])
		weight := math.Exp(a)
		if ourSum, theirSum = ourSum+weight, theirSum+math.Exp(b); weight != 0 {
			gap += weight * (a - b)
		}
	}
	p.divergence, p.of = p.divergence+max(gap/ourSum+math.Log(theirSum/ourSum), 0), p.of+1
	if ours == theirs {
		p.agreed++
	}
}

func likeliest(logits []float32) int { return max(slices.Index(logits, slices.Max(logits)), 0) }
