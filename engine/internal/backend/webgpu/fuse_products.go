package webgpu

import (
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
)

// siblings returns the three products of one input that share a launch with n, or nil. They are taken in order,
// leaving out those that are better served otherwise: a gated unit's pair, and an adapter's narrow first factor.
func (f *fuser) siblings(n *graph.Node) []*graph.Node {
	if n.Rows == graph.Pixels { // a picture runs in pieces, each of which fills the device
		return nil
	}
	products := slices.DeleteFunc(slices.Clone(f.readers[n.Inputs[0]]), func(reader *graph.Node) bool {
		return !graph.Is[graph.Linear](reader) || f.readers[reader].Has(f.isGatedPair) || f.isFactor(reader)
	})
	for three := range slices.Chunk(products, 3) {
		if len(three) == 3 && slices.Contains(three, n) {
			return three
		}
	}
	return nil
}

// isFactor reports whether a node's value goes only into a product, perhaps scaled on the way.
func (f *fuser) isFactor(n *graph.Node) bool {
	if len(f.readers[n]) != 1 {
		return false
	}
	reader := f.readers[n][0]
	if op, ok := reader.Op.(graph.Activate); ok && op.Function == graph.Identity && len(reader.Inputs) == 1 {
		return f.isFactor(reader)
	}
	return graph.Is[graph.Linear](reader)
}

// isGatedPair reports whether a node is a gated unit of two products of one input, which nothing else reads.
func (f *fuser) isGatedPair(n *graph.Node) bool {
	op, ok := n.Op.(graph.Activate)
	if !ok || len(n.Inputs) < 2 || op.Inner != 1 || op.Outer != 1 {
		return false
	}
	gate, up := n.Inputs[0], n.Inputs[1]
	return graph.Is[graph.Linear](gate) && graph.Is[graph.Linear](up) && gate.Inputs[0] == up.Inputs[0] &&
		len(f.readers[gate]) == 1 && len(f.readers[up]) == 1
}

// biased has a product add the constant that follows it, as a module's MatMul and Add do. It is nil for any other node.
func (f *fuser) biased(sum *graph.Node) (*step, error) {
	if op, ok := sum.Op.(graph.Map); !ok || op.Function != graph.Plus || !f.free(sum) {
		return nil, nil
	}
	n, term := sum.Inputs[0], sum.Inputs[1]
	product, isProduct := n.Op.(graph.Linear)
	bias, isConstant := term.Op.(graph.Constant)
	if !isProduct || !isConstant || product.Bias != nil || !slices.Equal(term.Shape, n.Shape) ||
		len(f.readers[n]) > 1 || f.siblings(n) != nil || !f.free(n) {
		return nil, nil
	}
	s, err := f.single(n)
	if err != nil {
		return nil, err
	}
	s.set(nil, operands{"bias": vector(bias.Value.Reshaped(n.Width(0))), "y": written(whole(sum))})
	s.nodes, s.results = append(s.nodes, term, sum), []*graph.Node{sum}
	s.generated = true
	return s, nil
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
		if len(f.parts(linear.Weight, formOf(kernel, "w_"+suffix))) > 1 {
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
		s.results = nodes
	}
	return s, err
}

func (f *fuser) gated(n *graph.Node) (*step, error) {
	if !f.isGatedPair(n) {
		return nil, nil
	}
	s, err := f.products(kernelpath.GatedLinear, []string{"gate", "up"}, n.Inputs[0], n.Inputs[1], n)
	if s != nil {
		s.set(shapes{"N": n.Width(0), "ACTIVATION": int(n.Op.(graph.Activate).Function)}, operands{"y": written(whole(n))})
		s.results = []*graph.Node{n}
	}
	return s, err
}
