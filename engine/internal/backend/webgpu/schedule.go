package webgpu

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// schedule is all that a plan knows about running batches of one size. It never changes once built.
type schedule struct {
	plan     *plan
	size     size
	steps    []*step
	sampler  *step // set if the program can decode without the host
	launches []*launch

	types     map[*graph.Node]weights.Type // of each stored node
	slots     map[*graph.Node]slot
	hasHalves bool
	// hasSequences says that some launch has a row for each sequence, and so binds rows whose picks are their ends.
	hasSequences bool
	// hasLanes says that some launch has a state for each lane, and so binds rows whose picks are their lanes.
	hasLanes bool
	// followsKeys says that a kernel reads a uniform which changes from one decode step to the next.
	// The host writes those, once for each submission.
	followsKeys bool

	pipelines []*pipeline
	weights   []weightPart
	ranges    map[weightPart]gpu.Range

	described []backend.Step // under the plan's lock, once they have been asked for
}

// launch is a pipeline with its operands.
type launch struct {
	index    int // among the schedule's launches
	step     int
	rows     graph.Axis
	pipeline *pipeline
	operands operands
	stages   bool // it copies a tensor for the step's kernel
	lanes    bool // see hasLanes
}

// slot names a scratch buffer. Nodes whose lifetimes do not overlap share one, as do all plans that use a session.
type slot struct {
	rows     graph.Axis
	rowBytes int // at one key, for tensors that grow with the cache
	perKey   bool
	ordinal  int
	band     int    // of a picture
	kernel   string // instead of the above: the name of what is held, or of scratch memory that a kernel's header asks for
}

// usualPixels is the size of picture for which kernels are tuned.
const usualPixels = 1 << 14

// The bindings that the library declares, and the sampler's.
var controls = []string{"batch", "rows", "canvas", "status", "step_mark", "settings", "seen"}

// newSchedule leaves an op in f32 if its shapes rule out the platform's kernel on cooperative matrices.
func (p *plan) newSchedule(size size) (*schedule, error) {
	for {
		if s, err := p.trySchedule(size); !errors.Is(err, errKeepsFloat) {
			return s, err
		}
	}
}

func (p *plan) trySchedule(size size) (*schedule, error) {
	steps, err := p.cover(size)
	if err != nil {
		return nil, err
	}
	s := &schedule{plan: p, size: size, steps: steps, types: map[*graph.Node]weights.Type{}, slots: map[*graph.Node]slot{}}
	all := steps
	if s.sampler = p.samplerStep(); s.sampler != nil {
		all = append(slices.Clone(steps), s.sampler)
	}
	s.hasSequences = p.program.Has(func(n *graph.Node) bool { return n.Rows == graph.Sequences })
	s.chooseTypes()
	if p.program.Rows == graph.Pixels {
		s.shareSlots(all)
	} else {
		s.assignSlots(all)
	}
	var again error
	for i, step := range all {
		if step.kernel == nil {
			continue
		}
		err := s.addLaunches(i, step)
		if refusal, ok := errors.AsType[*shader.Error](err); ok && errors.Is(err, shader.ErrRequirement) && step.narrows() && step.rule == nil {
			p.keepFloat(step.nodes, fmt.Sprintf("%s does not fit: %s", step.kernel.Name, refusal.Message))
			again = errKeepsFloat
		} else if err != nil {
			return nil, fmt.Errorf("at %s: %w", step.nodes[len(step.nodes)-1], err)
		}
	}
	s.followsKeys = slices.ContainsFunc(s.pipelines, func(p *pipeline) bool { return p.Kernel.UniformsFollowKeys() })
	return s, again
}

func (p *plan) samplerStep() *step {
	logits := p.program.Nodes[len(p.program.Nodes)-1]
	if p.mostRows() > 1 || len(p.program.Edits) > 0 || len(p.program.Kept) != 1 || p.program.Kept[logits] == nil ||
		!slices.ContainsFunc(p.program.Nodes, func(n *graph.Node) bool { return n.Op.Kind() == "lookup" }) {
		return nil
	}
	return &step{
		call:  &call{op: "sample", shapes: shapes{"N": logits.Width(1)}, operands: operands{"x": whole(logits)}},
		nodes: []*graph.Node{logits}, kernel: shader.Builtin("sample"),
	}
}

// chooseTypes gives each stored node the path's type, unless something about it needs f32.
func (s *schedule) chooseTypes() {
	path, plain, read := s.plan.path, map[*graph.Node]bool{}, map[*graph.Node]bool{}
	for _, step := range s.steps {
		for name, o := range step.operands {
			plain[o.node] = plain[o.node] || step.kernel == nil && o.output || step.kernel != nil && formOf(step.kernel, name).floats()
			plain[o.node] = plain[o.node] || step.generated // its values may be ids, or sums past f16's range
			read[o.node] = read[o.node] || !o.output
		}
	}
	for _, step := range s.steps {
		for _, n := range step.results {
			t := path.Activations
			// What sums up a whole picture or text is small, and rounding it would cost the most.
			sums := graph.Is[summary](n) || graph.Is[graph.Pool](n) || n.Rows == graph.Sequences || n.Rows == graph.Single
			switch kind := n.Op.Kind(); {
			case kind == "append":
				if t = path.Cache; s.size.wideCaches {
					t = weights.F32
				}
			case s.size.wideActivations || plain[n] || !read[n] && !step.side || n.ByKey() || kind == "top_k" || sums || n.Backward:
				t = weights.F32
			}
			s.types[n], s.hasHalves = t, s.hasHalves || t == weights.F16
		}
	}
}

func (s *schedule) assignSlots(steps []*step) {
	lastRead := map[*graph.Node]int{}
	for i, step := range steps {
		for _, o := range step.operands {
			lastRead[o.node] = i
		}
	}
	busy := map[slot]int{} // until which step
	for i, step := range steps {
		for _, n := range step.results {
			if graph.Is[graph.Append](n) {
				continue
			}
			free := slot{rows: n.Rows, rowBytes: s.types[n].RowBytes(n.Width(1)), perKey: n.ByKey()}
			if name := heldAs(n); name != "" {
				free.kernel = "held " + name
				s.slots[n] = free
				continue
			}
			for until, used := busy[free]; used && (until >= i || step.op == "input"); until, used = busy[free] {
				free.ordinal++
			}
			s.slots[n], busy[free] = free, max(i, lastRead[n])
		}
	}
}

// heldAs is the name under which the session holds a node's value, or is empty.
func heldAs(n *graph.Node) string {
	switch op := n.Op.(type) {
	case graph.Held:
		return op.Name
	case graph.Hold:
		return op.Name
	}
	return ""
}

func (s *schedule) addLaunches(index int, step *step) error {
	calls := []*call{step.call}
	if step.matrix != "" {
		if parts := s.plan.parts(step.operands[step.matrix].weight, formOf(step.kernel, step.matrix)); len(parts) > 1 {
			calls = nil
			for _, part := range parts {
				calls = append(calls, step.part(part.from, part.to))
			}
		}
	}
	constants := s.constants(step)
	hints := hints{mostRows: cmp.Or(s.size.mostRows, graph.MaxRows), oneRow: s.plan.mostRows() == 1, split: s.plan.splits()}
	switch {
	case step.axis() == graph.Pixels:
		hints.mostRows = usualPixels
	case step.op == "attention" && !s.size.manyRows:
		hints.mostRows = s.plan.device.platform.FewRows
	case s.size.large && step.axis() == s.plan.program.Rows:
		hints.mostRows = s.plan.device.platform.BatchRows
	}
	for _, c := range calls {
		l := &launch{step: index, rows: step.axis(), operands: maps.Clone(c.operands)}
		l.lanes = c.shapes[several] == true
		s.hasLanes = s.hasLanes || l.lanes
		before, after, err := s.stage(step, l)
		if err != nil {
			return err
		}
		tensors, err := s.store(step, l.operands)
		if err == nil {
			l.pipeline, err = s.plan.device.specialise(step.kernel, c.shapes, constants, tensors, hints)
		}
		if err == nil {
			err = checkContract(c, l)
		}
		if err != nil {
			return err
		}
		for _, l := range slices.Concat(before, []*launch{l}, after) {
			if !slices.Contains(s.pipelines, l.pipeline) {
				s.pipelines = append(s.pipelines, l.pipeline)
			}
			l.index = len(s.launches)
			step.launches, s.launches = append(step.launches, l), append(s.launches, l)
		}
	}
	return nil
}

// store settles the form of each weight among the operands, and describes them all for the kernel's accessors.
func (s *schedule) store(step *step, operands operands) (map[string]shader.Tensor, error) {
	tensors := make(map[string]shader.Tensor, len(operands))
	for _, name := range slices.Sorted(maps.Keys(operands)) {
		o := operands[name]
		t := shader.Tensor{Type: weights.F32, Width: o.width, Stride: cmp.Or(o.stride, o.width), Offset: o.offset}
		if o.node != nil {
			t.Type, t.Mark = s.types[o.node], max(0, slices.Index(step.results, o.node))
		}
		if o.staged {
			t.Mark = stagedMark
		}
		if o.weight != nil {
			if err := s.plan.checkHalves(step.kernel, name, o.weight); err != nil {
				return nil, err
			}
			o.weight, o.to = s.plan.stored(o.weight, formOf(step.kernel, name)), cmp.Or(o.to, o.weight.Rows())
			t.Type, operands[name] = o.weight.Type, o
			s.weights = append(s.weights, o.part())
		}
		if err := checkForm(step.kernel, name, o, t.Type); err != nil {
			return nil, err
		}
		tensors[name] = t
	}
	return tensors, nil
}

func (o operand) part() weightPart { return weightPart{tensor: o.weight, from: o.from, to: o.to} }
