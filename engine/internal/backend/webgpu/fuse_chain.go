package webgpu

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/generated"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// mostChainReads leaves a chain's result and the status their places among the eight bindings that WebGPU guarantees.
const mostChainReads = 6

// chain is the step for a primitive, with all the primitives before it that are not worth storing.
func (f *fuser) chain(n *graph.Node) (*step, error) {
	nodes := graph.Nodes{n}
	for i := 0; i < len(nodes); i++ {
		for _, input := range nodes[i].Inputs {
			longer := append(slices.Clip(nodes), input)
			if !slices.Contains(nodes, input) && f.inlines(input, nodes[i]) && reads(longer) <= mostChainReads {
				nodes = longer
			}
		}
	}
	slices.SortFunc(nodes, f.inOrder)
	chain, err := generated.Write(nodes)
	if err != nil {
		return nil, err
	}
	c := &call{op: n.Op.Kind(), shapes: chain.Shapes, operands: operands{"y": written(flat(n))}}
	for name, read := range chain.Reads {
		c.operands[name] = flat(read)
		if op, ok := read.Op.(graph.Constant); ok {
			c.operands[name] = vector(op.Value.Reshaped(read.Width(0)))
		}
	}
	return &step{call: c, nodes: nodes, results: []*graph.Node{n}, kernel: chain.Kernel, generated: true}, nil
}

// inlines reports whether a reader should compute a node's values as it needs them.
func (f *fuser) inlines(n, reader *graph.Node) bool {
	if graph.Is[graph.Hold](reader) { // which overwrites what its input may be made from
		return false
	}
	return generated.Free(n) || generated.Inlines(n) && !generated.Loops(reader) && len(f.readers[n]) == 1
}

// reads counts the bindings that a chain of nodes reads.
func reads(nodes graph.Nodes) int {
	read := map[*graph.Node]bool{}
	for _, n := range nodes {
		for _, input := range n.Inputs {
			_, literal := generated.Literal(input)
			if !literal && (graph.Is[graph.Constant](input) || !slices.Contains(nodes, input)) {
				read[input] = true
			}
		}
	}
	return len(read)
}
