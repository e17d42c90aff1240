package arch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// parts is a layer of a sketch, which a pipeline takes apart at the names of its tensors.
type parts struct {
	replayer *replayer
	nodes    graph.Nodes
	named    map[string]*graph.Node
}

// partInputs lists what each part reads, by the tensor at which it ends. A router may read the stream before its norm.
var partInputs = map[string][]string{
	"post_input_norm": {"layer_in"}, "o_proj": {"post_input_norm"}, "o_norm": {"o_proj"},
	"ffn_in": {"post_attn"}, "ffn_out": {"ffn_in", "post_attn"}, "ffn_out_norm": {"ffn_out"},
}

// rearrange runs a pipeline's steps in place of a layer's two blocks. It returns what is left of the sketch, which
// begins with whatever the layer does after them, and the node for which their result stands.
func (r *replayer) rearrange(in *graph.Node, sketch graph.Nodes) (rest graph.Nodes, end *graph.Node) {
	p := &parts{replayer: r, named: map[string]*graph.Node{"layer_in": in}}
	p.nodes = sketch[:slices.IndexFunc(sketch, func(n *graph.Node) bool { return n.Layer != in.Layer })]
	for _, n := range p.nodes {
		p.named[ownName(n)] = n
	}
	middle := p.sum(in, "o_norm", "o_proj")
	end = p.sum(middle, "ffn_out_norm", "ffn_out")
	if end == nil || middle != p.named["post_attn"] || p.named["post_input_norm"] == nil || p.named["ffn_in"] == nil {
		Fail("a layer pipeline rearranges layers that add two blocks to the stream in turn, which those of %s do not",
			r.Name)
	}
	x := r.runSteps(r.copies[in], p, r.pipeline.stepsFor(in.Layer))
	if end.Name != "" {
		x = r.named(x, ownName(end))
	}
	r.copies[end] = x
	return sketch[slices.Index(sketch, end)+1:], end
}

// sum finds the node that adds a block's output, after any norm of that, to the stream.
func (p *parts) sum(stream *graph.Node, normed, output string) *graph.Node {
	term := cmp.Or(p.named[normed], p.named[output])
	for _, n := range p.nodes {
		if graph.Is[graph.Add](n) && slices.Contains(n.Inputs, stream) && slices.Contains(n.Inputs, term) {
			return n
		}
	}
	return nil
}

func (p *parts) convolves() bool {
	return p.nodes.Has(graph.Is[graph.Convolve]) && !p.nodes.Has(graph.Is[graph.DeltaRule])
}

// run adds the part that ends at a name, on other inputs.
func (p *parts) run(name string, inputs ...*graph.Node) *graph.Node {
	r, given := p.replayer, graph.Nodes{}
	for i, input := range partInputs[name] {
		given = append(given, p.named[input])
		r.copies[given[i]] = inputs[i]
	}
	needed := map[*graph.Node]bool{p.named[name]: true}
	for _, n := range slices.Backward(p.nodes) {
		needed[n] = needed[n] && !slices.Contains(given, n)
		if !needed[n] {
			continue
		}
		needed[n.Long] = true
		for _, input := range n.Inputs {
			needed[input] = true
			if ownName(input) == "layer_in" && !slices.Contains(given, input) {
				Fail("%s follows from more than %s, so a pipeline cannot move it",
					name, strings.Join(partInputs[name], " and "))
			}
		}
	}
	for _, n := range p.nodes {
		if needed[n] {
			r.add(n)
		}
	}
	return r.copies[p.named[name]]
}
