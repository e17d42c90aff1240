package webgpu

import (
	"cmp"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/generated"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// step is one kernel and the nodes that it computes. Without a kernel it is the host's: an input, a held value or an edit.
type step struct {
	*call
	nodes   []*graph.Node // all that it computes, in program order
	results []*graph.Node // those of them that it stores
	kernel  *shader.Kernel
	rule    *kernelpath.Rule   // nil if the platform chose
	trial   map[string]float64 // constants on trial, in place of the path's tuning
	side    bool
	// generated says that its result is a primitive's, most often from a kernel that was written for a chain of them.
	generated bool
	whyFloat  string    // if it could not take the path's arithmetic
	launches  []*launch // more than one if the matrix is in parts
}

// fuser covers a program with steps. It works back from what is needed, and gives each needed node the widest step that
// ends in it. Which names are kept plays no part in that choice: a name that a fused step hides is simply needed too,
// and so gets a step of its own on the side. Tracing therefore never changes the kernels that make the result.
//
// A kernel's source says what it can take in: NORM for a norm before it, residual for a sum after it, and FRESH for
// all that lies between the projections and attention.
type fuser struct {
	*plan
	size    size
	nodes   []*graph.Node
	index   map[*graph.Node]int
	readers map[*graph.Node]graph.Nodes

	summaries map[*graph.Node]*graph.Node
	rotations map[*graph.Node]*rotation
	covered   map[*graph.Node]bool // by the steps so far
}

func (p *plan) cover(s size) ([]*step, error) {
	f := &fuser{
		plan: p, size: s,
		index: map[*graph.Node]int{}, readers: map[*graph.Node]graph.Nodes{}, covered: map[*graph.Node]bool{},
	}
	f.nodes, f.summaries = withSummaries(p.program)
	for i, n := range f.nodes {
		f.index[n] = i
		for _, input := range n.Inputs {
			f.readers[input] = append(f.readers[input], n)
		}
	}
	f.rotations = f.findRotations()

	var steps []*step
	stored, read, readByMain := map[*graph.Node]bool{}, map[*graph.Node]bool{}, map[*graph.Node]bool{}
	for _, n := range slices.Backward(f.nodes) {
		wanted := read[n] || graph.Is[graph.Append](n) || p.program.Kept[n] != nil
		if stored[n] || f.covered[n] && !wanted {
			continue
		}
		s, err := f.widest(n)
		if err != nil {
			return nil, err
		}
		slices.SortFunc(s.nodes, f.inOrder)
		if f.size.many(n.Rows) {
			s.whyFloat = f.whyFloat(s.nodes)
		}
		s.side = f.covered[n] && !readByMain[n]
		for _, n := range s.nodes {
			f.covered[n], stored[n] = true, slices.Contains(s.results, n)
		}
		for _, n := range s.inputs() {
			read[n], readByMain[n] = true, readByMain[n] || !s.side
		}
		steps = append(steps, s)
	}
	return f.order(steps), nil
}

func (f *fuser) inOrder(a, b *graph.Node) int { return f.index[a] - f.index[b] }

// inputs lists the nodes that a step reads.
func (s *step) inputs() []*graph.Node {
	var nodes []*graph.Node
	for _, o := range s.operands {
		if o.node != nil && !o.output {
			nodes = append(nodes, o.node)
		}
	}
	return nodes
}

// order puts steps in the order of their first results, with the host's inputs before all else.
// A fused step may read what stands after its first result, and then brings that forward.
func (f *fuser) order(steps []*step) []*step {
	place := func(s *step) int {
		if graph.Is[graph.Input](s.results[0]) {
			return -1
		}
		return f.index[s.results[0]]
	}
	slices.SortStableFunc(steps, func(a, b *step) int { return place(a) - place(b) })
	makers := map[*graph.Node]*step{}
	for _, s := range steps {
		for _, n := range s.results {
			makers[n] = s
		}
	}
	var ordered []*step
	placed := map[*step]bool{}
	var add func(s *step)
	add = func(s *step) {
		if placed[s] {
			return
		}
		placed[s] = true
		for _, n := range slices.SortedFunc(slices.Values(s.inputs()), f.inOrder) {
			add(makers[n])
		}
		ordered = append(ordered, s)
	}
	for _, s := range steps {
		add(s)
	}
	return ordered
}

func (f *fuser) widest(n *graph.Node) (*step, error) {
	if generated.Computes(n) {
		if s, err := f.biased(n); s != nil || err != nil {
			return s, err
		}
		return f.chain(n)
	}
	var fused *step
	var err error
	switch n.Op.(type) {
	case graph.Linear:
		fused, err = f.qkv(n)
	case graph.Activate:
		fused, err = f.gated(n)
	case graph.RoPE, graph.Append:
		fused = f.ropeAppend(n)
	case graph.Add:
		fused, err = f.residual(n)
	}
	if fused != nil || err != nil {
		return fused, err
	}
	return f.single(n)
}

// single is the step for a node's own op, with as much of what precedes it as its kernel takes in.
func (f *fuser) single(n *graph.Node) (*step, error) {
	c, err := describe(n)
	if err != nil {
		return nil, err
	}
	s := &step{call: c, nodes: []*graph.Node{n}, results: []*graph.Node{n}}
	if c.op == "input" || c.op == "held" || c.op == "edit" {
		return s, nil
	}
	if s.kernel, s.rule = f.choose(c.op, n); s.kernel == nil {
		s.kernel, s.rule = f.platformKernel(c.op, []*graph.Node{n}), nil
	}
	switch n.Op.(type) {
	case graph.Linear:
		f.takeNorm(s, n.Inputs[0])
	case graph.Attention:
		f.takeFresh(s, n)
	case graph.Convolve, graph.DeltaRule:
		s.need(several, f.program.Together, false)
	default:
		f.takePicture(s, n)
	}
	return s, nil
}

// choose returns no kernel if the nodes' rule is for another op, or if the op is a fusion that nobody asks for.
func (f *fuser) choose(op string, nodes ...*graph.Node) (*shader.Kernel, *kernelpath.Rule) {
	rule := f.path.Choose(f.program.Phase, nodes...)
	switch {
	case rule != nil && rule.Kernel.Op == op && !rule.Custom && rule.Kernel.Arithmetic == "f16" && f.whyFloat(nodes) != "":
	case rule != nil && rule.Kernel.Op == op:
		return rule.Kernel, rule
	case rule != nil || len(nodes) > 1 && !f.path.Fuse:
		return nil, nil
	}
	return f.platformKernel(op, nodes), nil
}

func (f *fuser) platformKernel(op string, nodes []*graph.Node) *shader.Kernel {
	if k := cmp.Or(f.coopKernel(op, nodes), f.packedKernel(op, nodes)); k != nil {
		return k
	}
	n := nodes[0]
	if convolution, ok := n.Op.(graph.Conv2D); ok {
		return f.convolutionKernel(n, convolution)
	}
	return f.device.platform.kernel(op, f.many(op, n))
}

// many reports whether an op takes its kernel for many rows. Decoded rows share no keys, however many they are.
func (f *fuser) many(op string, n *graph.Node) bool {
	return f.size.many(workedRows(n)) && (op != "attention" || f.program.Phase != graph.Decode)
}

// free reports whether the path lets another node's kernel compute this one.
func (f *fuser) free(n *graph.Node) bool {
	return f.path.Fuse && f.path.Choose(f.program.Phase, n) == nil
}

// plainNorm reports whether a node is an RMS norm that another kernel may apply.
func (f *fuser) plainNorm(n *graph.Node) bool {
	op, ok := n.Op.(graph.Norm)
	return ok && !op.Centre && op.Bias == nil && f.free(n)
}

func (f *fuser) takeNorm(s *step, x *graph.Node) {
	s.normFirst(nil)
	if s.kernel.Declares("NORM") && f.plainNorm(x) && x.Last() == x.Width(0) {
		s.normFirst(x)
		s.nodes = append(s.nodes, x)
	}
}

// residual has the product, convolution or norm before a sum add the other term itself.
func (f *fuser) residual(sum *graph.Node) (*step, error) {
	for i := 1; i >= 0 && f.free(sum); i-- {
		n, other := sum.Inputs[i], sum.Inputs[1-i]
		if kind := n.Op.Kind(); kind != "linear" && kind != "conv2d" && kind != "norm" || len(f.readers[n]) > 1 || f.siblings(n) != nil {
			continue
		}
		s, err := f.single(n)
		if err != nil {
			return nil, err
		}
		if s.kernel.Uses("residual") {
			width := s.operands["y"].width
			s.set(nil, operands{"residual": {node: other, width: width}, "y": {node: sum, width: width, output: true}})
			s.nodes, s.results = append(s.nodes, sum), []*graph.Node{sum}
			return s, nil
		}
	}
	return nil, nil
}
