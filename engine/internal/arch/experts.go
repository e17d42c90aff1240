package arch

import (
	"strconv"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// mixture is a router and its E experts, each a gated feed-forward block. A token uses K of them.
type mixture struct {
	graph.RouteWeights
	b      *builder
	inner  int
	router projection // [E, W]

	gateUp   *weights.Tensor // [E, 2 × inner, W], or nil where the halves are stored apart:
	gate, up *weights.Tensor // [E, inner, W]
	down     *weights.Tensor // [E, W, inner]
}

// mixture loads experts that are stored one by one, as most were released, or stacked, as transformers 5 and GGUF hold them.
func (b *builder) mixture(router, experts string, inner int) *mixture {
	m := &mixture{b: b, inner: inner}
	m.router = b.adapt(router, projection{role: "router", weight: b.store.get(router+".weight", Small, b.Experts, b.Width)})

	names := gatedNames{"gate_proj", "up_proj", "down_proj"}
	if b.store.has(experts + "0.w1.weight") {
		names = gatedNames{"w1", "w3", "w2"}
	}
	if b.store.has(experts + "gate_up_proj") {
		m.gateUp = b.stack(experts, "gate_up_proj", 2*inner, b.Width)
	} else {
		m.gate, m.up = b.stack(experts, names.gate, inner, b.Width), b.stack(experts, names.up, inner, b.Width)
	}
	m.down = b.stack(experts, names.down, b.Width, inner)
	return m
}

// stack returns one module of all the experts, as [E, out, in]. It copies nothing.
func (b *builder) stack(experts, module string, out, in int) *weights.Tensor {
	if b.store.has(experts + module) {
		return b.store.get(experts+module, Matrix, b.Experts, out, in)
	}
	var parts []*weights.Tensor
	for expert := range b.Experts {
		parts = append(parts, b.store.get(experts+strconv.Itoa(expert)+"."+module+".weight", Matrix, out, in))
	}
	return weights.Concat(b.store.fullName(experts+module), parts...).Reshaped(b.Experts, out, in)
}

// apply runs x [W] through the experts that the router chooses on seeing cue [W].
func (m *mixture) apply(x, cue *graph.Node) *graph.Node {
	b := m.b
	logits := b.project(cue, m.router, b.Experts).As("router_logits")          // [E]
	ids := b.TopK(logits, b.ExpertsPerToken).As("expert_ids")                  // [K]
	shares := b.RouteWeights(logits, ids, m.RouteWeights).As("expert_weights") // [K]

	var gate, up *graph.Node // [K, inner]
	if m.gateUp != nil {
		both := b.ExpertLinear(x, ids, m.gateUp).As("expert_gate_up").For("expert_gate_up_proj")
		gate, up = b.Slice(both, 0, m.inner), b.Slice(both, m.inner, 2*m.inner)
	} else {
		gate, up = b.ExpertLinear(x, ids, m.gate).For("expert_gate_proj"), b.ExpertLinear(x, ids, m.up).For("expert_up_proj")
	}
	hidden := b.Gated(gate.As("expert_gate"), up.As("expert_up"), b.activation()).As("expert_act").For("activation")
	outputs := b.ExpertLinear(hidden, ids, m.down).As("expert_out").For("expert_down_proj") // [K, W]
	return b.Combine(outputs, shares)
}
