package compare

import (
	"context"
	"maps"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// A right product whose factors are rounded to f16 often misses f32's tolerance, and one loose enough for it would hide
// real faults. So a row that misses is computed twice more on the cpu backend, from the same inputs, with that rounding
// and without. The difference is what rounding explains, and the row is held to the tolerance once it is taken out.

// mostRounding is more error than rounding can explain.
const mostRounding = 0.1

// rounding is what a comparison knows of the steps that round.
type rounding struct {
	byGiven, byTested map[place]bool            // the ops that such a step has computed, by opName
	fused             map[place]map[string]bool // the tensors that are computed in one step with one of the tested side's

	cuts   map[place]*cut                // of the batch under way
	inputs map[string]map[int][]float32  // the forced rows that a cut may still need, by name and position
	latest string                        // the tensor that was forced last
	passed map[string]bool               // those forced so far
	plans  map[*graph.Graph]backend.Plan // for that tensor
}

func newRounding() *rounding {
	return &rounding{byGiven: map[place]bool{}, byTested: map[place]bool{}, fused: map[place]map[string]bool{}}
}

// opName identifies a product or an attention in any model with the same weights' names, and is empty for other ops.
func opName(n *graph.Node) string {
	if w := n.Factor(); w != nil {
		return w.Name
	}
	if graph.Is[graph.Attention](n) {
		return n.Inputs[1].Op.(graph.Append).Cache.Name
	}
	return ""
}

// note takes the steps of one batch of the given side, or else of the tested one.
func (r *rounding) note(program *graph.Program, steps []backend.Step, given bool) {
	rounded := r.byTested
	if given {
		rounded = r.byGiven
	}
	for _, step := range steps {
		together := map[string]bool{}
		for _, n := range step.Nodes {
			if name := opName(n); name != "" && step.Rounds {
				rounded[place{program.Phase, name}] = true
			}
			for _, name := range program.Kept[n] {
				together[name] = true
			}
		}
		for name := range together {
			if at := (place{program.Phase, name}); !given && len(together) > 1 {
				if r.fused[at] == nil {
					r.fused[at] = map[string]bool{}
				}
				maps.Copy(r.fused[at], together)
			}
		}
	}
}

// noteTrace takes a given trace that was rounded. It does not say where, so it may have been at any of a graph's ops.
func (r *rounding) noteTrace(g *graph.Graph) {
	for _, n := range g.Nodes {
		if name := opName(n); name != "" {
			r.byGiven[place{graph.Prefill, name}], r.byGiven[place{graph.Decode, name}] = true, true
		}
	}
}

func (r *rounding) happened() bool { return len(r.byGiven)+len(r.byTested) > 0 }

// beginBatch forgets the rows of the last one.
func (r *rounding) beginBatch() {
	r.closePlans()
	r.cuts, r.inputs, r.passed, r.latest = nil, map[string]map[int][]float32{}, map[string]bool{}, ""
}

func (r *rounding) closePlans() {
	for _, plan := range r.plans {
		plan.Close()
	}
	r.plans = map[*graph.Graph]backend.Plan{}
}

// cut is the ops from which the tested side computes a tensor, back to the forced tensors that they read.
type cut struct {
	ops     graph.Nodes
	inputs  []string
	rowWise bool // a row of it follows from that row of those alone

	plain    *graph.Graph
	variants []variant
}

// variant is a cut as one side rounds it, and the sign with which that side's rounding is in the error.
type variant struct {
	*graph.Graph
	sign float32
}

func (p *pairing) cutAt(at place) *cut {
	c, seen := &cut{rowWise: true}, map[*graph.Node]bool{}
	var visit func(n *graph.Node)
	visit = func(n *graph.Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		if p.isForced(n) && n.Name != at.name && !p.rounding.fused[at][n.Name] {
			c.inputs = append(c.inputs, n.Name)
			return
		}
		c.ops = append(c.ops, n)
		c.rowWise = c.rowWise && len(n.Inputs) > 0 && !n.Remembers() && !n.ByKey() && !graph.Is[graph.RoPE](n)
		inputs := n.Inputs
		if graph.Is[graph.ByPhase](n) {
			c.rowWise, inputs = false, inputs[at.phase:][:1]
		}
		for _, input := range inputs {
			visit(input)
		}
	}
	visit(p.tested.graph.Node(at.name))
	return c
}

func (p *pairing) isForced(n *graph.Node) bool { return p.shapes[n.Name] != nil && !n.ByKey() }

// roundsUnchecked reports whether either side's rounding reaches a tensor by a way on which it cannot be taken out.
func (p *pairing) roundsUnchecked(at place) bool {
	if !p.rounding.happened() {
		return false
	}
	c := p.cutAt(at)
	return !c.rowWise && c.ops.Has(func(n *graph.Node) bool {
		earlier := place{graph.Prefill, opName(n)} // decode reads what prefill left in a cache
		viaCache := n.Factor() != nil && (p.rounding.byGiven[earlier] || p.rounding.byTested[earlier])
		return viaCache || p.rounding.byGiven[place{at.phase, opName(n)}] || p.rounding.byTested[place{at.phase, opName(n)}]
	})
}

// roundedCuts finds the tensors of a phase from which rounding can be taken out.
func (p *pairing) roundedCuts(phase graph.Phase) map[place]*cut {
	r, cuts := p.rounding, map[place]*cut{}
	if !r.happened() {
		return cuts
	}
	byTested := func(n *graph.Node) bool { return r.byTested[place{phase, opName(n)}] }
	byGiven := func(n *graph.Node) bool { return r.byGiven[place{phase, opName(n)}] }
	for _, name := range p.names {
		c := p.cutAt(place{phase, name})
		for sign, rounds := range map[float32]func(*graph.Node) bool{1: byTested, -1: byGiven} {
			if c.rowWise && c.ops.Has(rounds) {
				if c.plain == nil {
					c.plain = c.graph(p.tested.graph, name)
				}
				c.variants, cuts[place{phase, name}] = append(c.variants, variant{c.plain.Rounded(rounds), sign}), c
			}
		}
	}
	return cuts
}

// graph gives the cut as a graph of its own.
func (c *cut) graph(whole *graph.Graph, output string) *graph.Graph {
	var nodes graph.Nodes
	for _, name := range c.inputs {
		nodes = append(nodes, whole.Node(name))
	}
	for _, n := range whole.Nodes {
		if slices.Contains(c.ops, n) {
			nodes = append(nodes, n)
		}
	}
	return graph.New(nodes, whole.Rows, false, []string{output}).Rewrite(func(_, n *graph.Node) *graph.Node {
		if slices.Contains(c.inputs, n.Name) {
			n.Op, n.Inputs, n.Long = graph.Input{Name: n.Name}, nil, nil
		}
		return n
	})
}

// keepForced holds on to a forced row for as long as a cut may read it.
func (p *pairing) keepForced(at place, position int, row []float32) {
	r := p.rounding
	if r.cuts == nil {
		r.cuts = p.roundedCuts(at.phase)
	}
	if len(r.cuts) == 0 {
		return
	}
	if r.latest != at.name {
		r.closePlans()
		r.passed[r.latest], r.latest = true, at.name
		r.inputs[at.name] = map[int][]float32{}
		needed := map[string]bool{}
		for later, c := range r.cuts {
			for _, name := range c.inputs {
				needed[name] = needed[name] || !r.passed[later.name]
			}
		}
		maps.DeleteFunc(r.inputs, func(name string, _ map[int][]float32) bool { return !needed[name] })
	}
	if rows := r.inputs[at.name]; rows != nil {
		rows[position] = row
	}
}

// unrounded is the least error that a tested row has once one side's rounding is taken out, or else the error given.
func (p *pairing) unrounded(ctx context.Context, at place, position int, row []float32, raw float64) (float64, error) {
	c, inputs := p.rounding.cuts[at], map[string][]float32{}
	if c == nil || !(raw <= mostRounding) {
		return raw, nil
	}
	for _, name := range c.inputs {
		if inputs[name] = p.rounding.inputs[name][position]; inputs[name] == nil {
			return raw, nil
		}
	}
	plain, err := p.compute(ctx, c.plain, inputs)
	if err != nil {
		return raw, err
	}
	for _, v := range c.variants {
		moved, err := p.compute(ctx, v.Graph, inputs)
		if err != nil {
			return raw, err
		}
		for i := range moved {
			moved[i] = row[i] - v.sign*(moved[i]-plain[i])
		}
		reference, candidate := p.pair(at.name, position, moved)
		if less := runner.RowError(p.shapes[at.name], reference, candidate); less < raw {
			raw = less
		}
	}
	return raw, nil
}

// compute runs a cut on one row, or on a picture.
func (p *pairing) compute(ctx context.Context, g *graph.Graph, inputs map[string][]float32) (result []float32, err error) {
	device, plans := cpu.Open(), p.rounding.plans
	batch := &backend.Batch{Height: p.tested.prompt.Height, Width: p.tested.prompt.Width, Inputs: inputs}
	request := graph.Request{Inputs: slices.Collect(maps.Keys(inputs)), Keep: g.Outputs, Stateless: true}
	if g.Rows != graph.Pixels {
		batch.Rows, batch.Picks, request.Phase = []backend.Row{{End: 1}}, []int{0}, graph.Decode
	}
	if plans[g] == nil {
		program, err := g.Specialise(request)
		if err != nil {
			return nil, err
		}
		plan, err := device.Compile(ctx, program)
		if err != nil {
			return nil, err
		}
		plans[g] = plan
	}
	batch.Observe = func(_ *graph.Node, data []float32) error {
		result = data
		return nil
	}
	session := device.NewSession()
	defer session.Close()
	err = plans[g].Run(ctx, session, batch)
	return result, err
}
