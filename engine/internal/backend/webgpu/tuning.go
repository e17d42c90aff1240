package webgpu

import (
	"context"
	"maps"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// constants gives those that the path sets for a step. A rule's own win. A tuning was found and checked as a whole,
// so it is left out as a whole if the rule sets any part of it.
func (s *schedule) constants(step *step) map[string]float64 {
	var stated map[string]float64
	if step.rule != nil {
		stated = step.rule.Constants
	}
	tuned := step.trial
	named := func(t kernelpath.Tuning) bool { return t.Kernel == step.kernel.Name }
	if tuned == nil && slices.ContainsFunc(s.plan.path.Tunings(), named) {
		tuned = s.plan.path.Tuned(s.place(step))
	}
	all := maps.Clone(tuned)
	for name, value := range stated {
		if _, both := tuned[name]; both || tuned == nil {
			return stated
		}
		all[name] = value
	}
	return all
}

// place says which tunings hold for a step.
func (s *schedule) place(step *step) kernelpath.Place {
	p := kernelpath.Place{Kernel: step.kernel.Name, Phase: s.plan.program.Phase.String(), Where: map[string]any{}}
	if s.plan.program.Phase == graph.Prefill {
		of := s.size
		if !of.many(step.axis()) {
			of = size{} // the few picked rows of a batch of many, too
		}
		p.Rows = s.plan.rowsOf(of)
	}
	for name, value := range step.shapes {
		if !step.kernel.Declares(name) {
			continue
		}
		switch value := value.(type) {
		case int:
			p.Where[name] = float64(value)
		case bool:
			p.Where[name] = value
		}
	}
	for name, o := range step.operands {
		if o.weight != nil && o.weight.Rows() > 1 {
			p.Where[name] = kernelpath.FormatName(s.plan.stored(o.weight, formOf(step.kernel, name)).Type)
		}
	}
	return p
}

// axis is that of the rows which the step's kernel goes through.
func (s *step) axis() graph.Axis { return workedRows(s.nodes[len(s.nodes)-1]) }

// workedRows is the axis of the rows that it takes to compute a node.
func workedRows(n *graph.Node) graph.Axis {
	if graph.Is[graph.Outer](n) {
		return n.Inputs[0].Rows
	}
	return n.Rows
}

// rowsOf gives the fewest and the most rows that have a schedule, up to graph.MaxRows. They are those of a prompt
// alone, so that its tunings also hold for many prompts, which may take the same schedule from fewer rows.
func (p *plan) rowsOf(s size) []int {
	s.manyPicks, s.large, s.wideActivations, s.wideCaches = false, false, false, false
	var bounds []int
	for rows := 1; rows <= graph.MaxRows; rows++ {
		switch {
		case p.sizeWith(p.device.platform.FewRows, rows, 1) != s:
		case bounds == nil:
			bounds = []int{rows, rows}
		default:
			bounds[1] = rows
		}
	}
	return bounds
}

// Batches cuts the numbers of rows that a plan for one prompt takes into the runs that share a schedule.
func Batches(compiled backend.Plan) [][]int {
	p := compiled.(*plan)
	var runs [][]int
	for rows := 1; rows <= p.mostRows(); rows = runs[len(runs)-1][1] + 1 {
		runs = append(runs, p.rowsOf(p.sizeOf(rows, 1)))
	}
	return runs
}

// Site is the steps of a schedule that one tuning would reach.
type Site struct {
	kernelpath.Place
	Nodes graph.Nodes // of the first
	Steps int
	// Knobs are the kernel's that no rule sets, and Present their values now.
	Knobs   []shader.Knob
	Present map[string]float64
}

// Sites lists those with anything to tune, in the schedule for a batch that picks one row.
func Sites(ctx context.Context, compiled backend.Plan, rows int) ([]*Site, error) {
	p := compiled.(*plan)
	s, err := p.schedule(ctx, p.sizeOf(min(rows, p.mostRows()), 1))
	if err != nil {
		return nil, err
	}
	var sites []*Site
	known := map[string]*Site{}
	for _, step := range s.steps {
		knobs, present := step.openKnobs()
		if knobs == nil {
			continue
		}
		place := s.place(step)
		if known[place.String()] == nil {
			sites = append(sites, &Site{Place: place, Nodes: step.nodes, Knobs: knobs, Present: present})
			known[place.String()] = sites[len(sites)-1]
		}
		known[place.String()].Steps++
	}
	return sites, nil
}

func (s *step) openKnobs() (knobs []shader.Knob, present map[string]float64) {
	if s.kernel == nil {
		return nil, nil
	}
	present = map[string]float64{}
	for _, knob := range s.kernel.Knobs() {
		value, open := s.main().pipeline.tuning[knob.Name]
		if s.rule != nil {
			_, stated := s.rule.Constants[knob.Name]
			open = open && !stated
		}
		if open {
			knobs, present[knob.Name] = append(knobs, knob), value
		}
	}
	return knobs, present
}

// HoldSite stops play, which runs batches in one of the tap's sessions, at a site's first step. It returns nil if
// there is none.
func (t *Tap) HoldSite(site *Site, play func() error) (*Held, error) {
	return t.hold(func(sched *schedule, s *step) bool {
		if s.kernel.Name != site.Kernel {
			return false
		}
		knobs, _ := s.openKnobs()
		return len(knobs) == len(site.Knobs) && sched.place(s).String() == site.String()
	}, play)
}
