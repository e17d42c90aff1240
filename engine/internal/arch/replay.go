package arch

import (
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// replayer makes the graph from a sketch. On the way products get their adapters and long forms, pictures and the
// pooling join in, and a pipeline puts a layer's parts in its own order.
type replayer struct {
	*Builder
	copies map[*graph.Node]*graph.Node
	caches map[string]*graph.Node // the last Append of each kind
}

func (b *Builder) replay(sketch graph.Nodes) {
	r := &replayer{Builder: b, copies: map[*graph.Node]*graph.Node{}, caches: map[string]*graph.Node{}}
	var outputs graph.Nodes
	for len(sketch) > 0 {
		old := sketch[0]
		sketch = sketch[1:]
		b.enter(old.Layer)
		r.add(old)
		switch {
		case old == b.drawn.states && b.pooling != nil:
			outputs = append(outputs, b.pool(r.copies[old]))
		case old.Name == Logits:
			outputs = slices.Insert(outputs, 0, r.copies[old])
		case ownName(old) == "layer_in" && b.pipeline.stepsFor(old.Layer) != nil:
			sketch, old = r.rearrange(old, sketch)
		}
		if ownName(old) == "layer_out" && b.afterLayer != nil {
			r.copies[old] = b.afterLayer(r.copies[old])
		}
	}
	if b.drawn.head == nil {
		outputs = append(outputs, r.copies[b.drawn.states])
	}
	for _, n := range outputs {
		b.Output(n)
	}
}

// copyOf returns what stands for a node of the sketch. Only a pipeline can have left one out.
func (r *replayer) copyOf(old *graph.Node) *graph.Node {
	if n := r.copies[old]; n != nil {
		return n
	}
	if old.Rows == graph.Single {
		return r.add(old)
	}
	if !graph.Is[graph.Append](old) {
		Fail("layer %d reads %s, which the layer pipeline leaves out", r.index, old)
	}
	if r.caches[cacheKind(old)] == nil {
		Fail("layer %d reads the keys and values of an earlier layer, which computes none", r.index)
	}
	return r.caches[cacheKind(old)]
}

func cacheKind(n *graph.Node) string {
	cache := n.Op.(graph.Append).Cache
	return fmt.Sprint(cache.Name[len(layerPrefix(n.Layer)):], cache.Shape, cache.Window)
}

func (r *replayer) add(old *graph.Node) *graph.Node {
	var inputs graph.Nodes
	for _, input := range old.Inputs {
		inputs = append(inputs, r.copyOf(input))
	}
	var n *graph.Node
	switch op := old.Op.(type) {
	case product:
		n = r.product(op, old, inputs[0])
	case embedding:
		n = r.lookUp(op.name, op.weight, op.scale)
	default:
		n = new(*old)
		n.Op, n.Inputs, n.Long, n.Name = withOwnMemory(op), inputs, r.copies[old.Long], ""
		r.Adopt(graph.Nodes{n})
	}
	if graph.Is[graph.Append](old) {
		r.caches[cacheKind(old)] = n
	}
	if old.Name == EmbedOut && r.admit != nil {
		n = r.admit(n)
	}
	n.Name, r.copies[old] = old.Name, n
	return n
}

// withOwnMemory gives an op a cache or a state of its own, since a pipeline may run it twice.
func withOwnMemory(op graph.Op) graph.Op {
	switch op := op.(type) {
	case graph.Append:
		op.Cache = new(*op.Cache)
		return op
	case graph.Convolve:
		op.State = new(*op.State)
		return op
	case graph.DeltaRule:
		op.State = new(*op.State)
		return op
	}
	return op
}

// headInputs names each head's copy of the stream, by the product that reads it.
var headInputs = map[string]string{"q_proj": "q_in", "k_proj": "k_in", "v_proj": "v_in"}

func (r *replayer) product(op product, old, x *graph.Node) *graph.Node {
	p := op.part(op.rows)
	p.role = old.Role
	if name, ok := headInputs[ownName(old)]; ok && len(old.Shape) == 2 && slices.Equal(x.Shape, graph.Shape{r.Width}) {
		return r.projectHeads(x, p, name, old.Shape[0], old.Shape[1])
	}
	if ownName(old) == "o_proj" && len(x.Shape) == 2 && len(old.Shape) == 1 {
		return r.mergeHeads(x, p)
	}
	return r.project(x, p, old.Shape...)
}
