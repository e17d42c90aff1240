package webgpu

import (
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// step is one kernel and the nodes that it computes. Without a kernel it is the host's: an input or an edit.
type step struct {
	*call
	nodes    []*graph.Node // all that it computes, in program order
	results  []*graph.Node // those of them that it stores
	kernel   *shader.Kernel
	rule     *kernelpath.Rule // nil if the platform chose
	side     bool
	launches []*launch // more than one if the matrix is in parts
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
	readers map[*graph.Node][]*graph.Node

	summaries map[*graph.Node]*graph.Node
}

func (p *plan) cover(s size) ([]*step, error) {
	f := &fuser{plan: p, size: s, index: map[*graph.Node]int{}, readers: map[*graph.Node][]*graph.Node{}}
	f.nodes, f.summaries = withSummaries(p.program)
	for i, n := range f.nodes {
		f.index[n] = i
		for _, input := range n.Inputs {
			f.readers[input] = append(f.readers[input], n)
		}
	}
	var steps []*step
	stored, read, readByMain, hidden := map[*graph.Node]bool{}, map[*graph.Node]bool{}, map[*graph.Node]bool{}, map[*graph.Node]bool{}
	for _, n := range slices.Backward(f.nodes) {
		_, appends := n.Op.(graph.Append)
		if stored[n] || !read[n] && !appends && p.program.Kept[n] == nil && hidden[n] {
			continue
		}
		s, err := f.widest(n)
		if err != nil {
			return nil, err
		}
		slices.SortFunc(s.nodes, func(a, b *graph.Node) int { return f.index[a] - f.index[b] })
		s.side = hidden[n] && !readByMain[n]
		for _, covered := range s.nodes {
			hidden[covered], stored[covered] = true, slices.Contains(s.results, covered)
		}
		for _, o := range s.operands {
			if o.node != nil && !o.output {
				read[o.node], readByMain[o.node] = true, readByMain[o.node] || !s.side
			}
		}
		steps = append(steps, s)
	}
	slices.SortStableFunc(steps, func(a, b *step) int { return f.place(a.results[0]) - f.place(b.results[0]) })
	return steps, nil
}

// place orders steps by their first results. Inputs are written before anything runs.
func (f *fuser) place(n *graph.Node) int {
	if _, input := n.Op.(graph.Input); input {
		return -1
	}
	return f.index[n]
}

func (f *fuser) widest(n *graph.Node) (*step, error) {
	var fused *step
	var err error
	switch n.Op.(type) {
	case graph.Linear:
		fused, err = f.qkv(n)
	case graph.Activate:
		fused, err = f.gated(n)
	case graph.Append:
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
	if c.op == "input" || c.op == "edit" {
		return s, nil
	}
	if s.kernel, s.rule = f.choose(c.op, n); s.kernel == nil {
		s.kernel, s.rule = f.platformKernel(c.op, n), nil
	}
	switch n.Op.(type) {
	case graph.Linear:
		f.takeNorm(s, n.Inputs[0])
	case graph.Attention:
		f.takeFresh(s, n)
	default:
		f.takePicture(s, n)
	}
	return s, nil
}

// choose returns no kernel if the nodes' rule is for another op, or if the op is a fusion that nobody asks for.
func (f *fuser) choose(op string, nodes ...*graph.Node) (*shader.Kernel, *kernelpath.Rule) {
	rule := f.path.Choose(f.program.Phase, nodes...)
	switch {
	case rule != nil && rule.Kernel.Op == op:
		return rule.Kernel, rule
	case rule != nil || len(nodes) > 1 && !f.path.Fuse:
		return nil, nil
	}
	return f.platformKernel(op, nodes[0]), nil
}

func (f *fuser) platformKernel(op string, n *graph.Node) *shader.Kernel {
	if convolution, ok := n.Op.(graph.Conv2D); ok {
		return f.convolutionKernel(n, convolution)
	}
	return f.device.platform.kernel(op, n.Rows == graph.Pixels || f.size.many[n.Rows])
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

// triples lists the roles of products that share an input and are worth one launch: attention's, and those that
// take its place in Qwen 3.5.
var triples = [][3]string{
	{"q_proj", "k_proj", "v_proj"},
	{"linear_qkv_proj", "linear_z_proj", "linear_a_proj"},
}

// siblings returns the triple to which a node belongs, or nil.
func (f *fuser) siblings(n *graph.Node) []*graph.Node {
	readers := f.readers[n.Inputs[0]]
	for _, roles := range triples {
		var found []*graph.Node
		for _, role := range roles {
			if i := slices.IndexFunc(readers, func(r *graph.Node) bool { return r.Role == role && r.Layer == n.Layer && r.Op.Kind() == "linear" }); i >= 0 {
				found = append(found, readers[i])
			}
		}
		if len(found) == len(roles) && slices.Contains(found, n) {
			return found
		}
	}
	return nil
}

// products starts a step for several products of one input, or returns nil if they are not to be fused.
// Their operands are named w_ and bias_ with each suffix.
func (f *fuser) products(op string, suffixes []string, nodes ...*graph.Node) (*step, error) {
	kernel, rule := f.choose(op, nodes...)
	if kernel == nil {
		return nil, nil
	}
	x := nodes[0].Inputs[0]
	s := &step{call: &call{op: op, shapes: shapes{"K": x.Width(0)}, operands: operands{"x": whole(x)}}, nodes: slices.Clone(nodes), kernel: kernel, rule: rule}
	for i, suffix := range suffixes {
		linear := nodes[i].Op.(graph.Linear)
		if len(f.parts(linear.Weight, kernel.Binds("w_"+suffix))) > 1 {
			if rule != nil && rule.Custom {
				return nil, fmt.Errorf("kernel %s cannot run at %s: the weights are too large for one binding, so use a kernel for the op linear", kernel.Name, nodes[i])
			}
			return nil, nil
		}
		s.set(nil, operands{"w_" + suffix: matrix(linear.Weight), "bias_" + suffix: vector(linear.Bias)})
	}
	f.takeNorm(s, x)
	return s, nil
}

func (f *fuser) qkv(n *graph.Node) (*step, error) {
	nodes := f.siblings(n)
	if nodes == nil {
		return nil, nil
	}
	s, err := f.products(kernelpath.QKVLinear, []string{"q", "k", "v"}, nodes...)
	if s != nil {
		s.set(shapes{"N_Q": nodes[0].Width(0), "N_K": nodes[1].Width(0), "N_V": nodes[2].Width(0)},
			operands{"q": written(whole(nodes[0])), "k": written(whole(nodes[1])), "v": written(whole(nodes[2]))})
		s.results = slices.SortedFunc(slices.Values(nodes), func(a, b *graph.Node) int { return f.index[a] - f.index[b] })
	}
	return s, err
}

func (f *fuser) gated(n *graph.Node) (*step, error) {
	op := n.Op.(graph.Activate)
	if len(n.Inputs) < 2 || op.Inner != 1 || op.Outer != 1 {
		return nil, nil
	}
	gate, up := n.Inputs[0], n.Inputs[1]
	if gate.Op.Kind() != "linear" || up.Op.Kind() != "linear" || gate.Inputs[0] != up.Inputs[0] || len(f.readers[gate]) > 1 || len(f.readers[up]) > 1 {
		return nil, nil
	}
	s, err := f.products(kernelpath.GatedLinear, []string{"gate", "up"}, gate, up, n)
	if s != nil {
		s.set(shapes{"N": n.Width(0), "ACTIVATION": int(op.Function)}, operands{"y": written(whole(n))})
		s.results = []*graph.Node{n}
	}
	return s, err
}
