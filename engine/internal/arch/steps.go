package arch

import (
	"cmp"
	"strconv"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// stepper builds one layer from the steps of a pipeline.
type stepper struct {
	*replayer
	parts  *parts
	phases []graph.Phase // of the current step

	slots    map[string][2]*graph.Node   // by phase; nil where nothing has been written
	unnormed map[*graph.Node]*graph.Node // for each result of rmsnorm, its input
	mixing   bool                        // the last block to run was the mixer

	seen  map[*graph.Node]bool
	taken map[string]int // how often each name has been given
}

func (r *replayer) runSteps(x *graph.Node, parts *parts, steps []step) *graph.Node {
	s := &stepper{
		replayer: r, parts: parts,
		slots: map[string][2]*graph.Node{stateSlot: {x, x}}, unnormed: map[*graph.Node]*graph.Node{},
		seen: map[*graph.Node]bool{}, taken: map[string]int{},
	}
	s.number(x)
	for i, step := range steps {
		if err := Attempt(func() { s.run(step) }); err != nil {
			Fail("layer pipeline, layer %d, step %d (%s): %w", r.index, i+1, step.Op, err)
		}
	}
	s.phases = []graph.Phase{graph.Prefill, graph.Decode}
	return s.read(stateSlot)
}

func (s *stepper) run(step step) {
	check(step.validate())
	var err error
	s.phases, err = step.phases()
	check(err)

	result, target := s.compute(step), cmp.Or(step.Dst, stateSlot)
	if step.Op == "save" {
		target = step.Name
	}
	s.number(result)
	// A stage that the layer already has needs no second name, and the layer's result is named once it is whole.
	if stage := step.ProbeStage; stage != "" && stage != "layer_out" && s.taken[s.LayerPrefix()+stage] == 0 {
		result = s.Alias(result, stage)
		s.number(result)
	}
	if step.Op == "noop" && step.ProbeStage == "" {
		return
	}
	slot := s.slots[target]
	for _, phase := range s.phases {
		slot[phase] = result
	}
	s.slots[target] = slot
}

// read returns what a slot holds in the step's phases.
func (s *stepper) read(name string) *graph.Node {
	name = cmp.Or(name, stateSlot)
	slot := s.slots[name]
	for _, phase := range s.phases {
		if slot[phase] == nil {
			Fail("the slot %q is read in %v before anything is written to it", name, phase)
		}
	}
	if first, last := slot[s.phases[0]], slot[s.phases[len(s.phases)-1]]; first != last {
		either := s.ByPhase(first, last)
		s.slots[name] = [2]*graph.Node{either, either}
		if s.unnormed[first] != nil || s.unnormed[last] != nil {
			s.unnormed[either] = s.ByPhase(s.beforeNorm(first), s.beforeNorm(last))
		}
		return either
	}
	return slot[s.phases[0]]
}

func (s *stepper) beforeNorm(x *graph.Node) *graph.Node {
	if _, isAlias := x.Op.(graph.Alias); isAlias && s.unnormed[x.Inputs[0]] != nil {
		x = x.Inputs[0]
	}
	return cmp.Or(s.unnormed[x], x)
}

func (s *stepper) compute(step step) *graph.Node {
	switch step.Op {
	case "load":
		return s.read(step.Name)
	case "residual_add":
		return s.sum(s.read(step.A), cmp.Or(step.B, "residual"))
	}
	x := s.read(step.Src)
	switch step.Op {
	case "attention", "conv":
		if s.parts.convolves() != (step.Op == "conv") {
			Fail("the layer has no such block; give layers of each kind their own steps in overrides")
		}
		if step.Op == "attention" && !step.SkipInputNorm {
			x = s.parts.run("post_input_norm", x)
		}
		x, s.mixing = s.parts.run("o_proj", x), true
	case "rmsnorm":
		normed := s.parts.run(s.norm(step.Weight), x)
		s.unnormed[normed], x = x, normed
	case "ffn":
		own := "dense"
		if s.parts.nodes.Has(graph.Is[graph.ExpertLinear]) {
			own = "moe"
		}
		if variant := cmp.Or(step.Variant, "auto"); variant != "auto" && variant != own {
			Fail("the variant is %q, but in this layer it must be auto or %s", variant, own)
		}
		x, s.mixing = s.parts.run("ffn_out", x, s.beforeNorm(x)), false
	case "cast":
		if step.ToDtype == "f16" {
			x = s.RoundHalf(x).For("cast")
		}
	}
	if step.Residual != "" {
		x = s.sum(x, step.Residual)
	}
	return x
}

// sum adds a slot to x. The sum that follows the mixer is the stream amid the layer, as in a standard one.
func (s *stepper) sum(x *graph.Node, slot string) *graph.Node {
	x = s.Add(s.read(slot), x)
	if s.mixing {
		s.mixing = false
		return x.As("post_attn").For("attn_residual")
	}
	return x.For("ffn_residual")
}

// norm finds a norm's tensor by Doppler's name for it. post_attn is the checkpoint's post_attention_layernorm,
// which follows the mixer in a layer with four norms, and leads into the feed-forward block in one with two.
func (s *stepper) norm(name string) string {
	switch {
	case name == "input":
		return "post_input_norm"
	case name == "post_attn" && s.parts.named["o_norm"] != nil:
		return "o_norm"
	case name == "post_attn" || name == "pre_ffn":
		return "ffn_in"
	case name == "post_ffn" && s.parts.named["ffn_out_norm"] != nil:
		return "ffn_out_norm"
	case name == "post_ffn":
		Fail("a %s layer has no norm after its feed-forward block", s.Name)
	}
	Fail("the weight is %q, but must be input, post_attn, pre_ffn or post_ffn", name)
	return ""
}

// number keeps names apart when a block runs more than once: its second ffn_out is ffn_out_2, and so with its caches.
func (s *stepper) number(n *graph.Node) {
	if n == nil || s.seen[n] || n.Layer != s.index {
		return
	}
	s.seen[n] = true
	for _, input := range n.Inputs {
		s.number(input)
	}
	s.number(n.Long)

	names := []*string{&n.Name}
	if op, ok := n.Op.(graph.Append); ok {
		names = append(names, &op.Cache.Name)
	} else if state := n.State(); state != nil {
		names = append(names, &state.Name)
	}
	for _, name := range names {
		if s.taken[*name]++; *name != "" && s.taken[*name] > 1 {
			*name += "_" + strconv.Itoa(s.taken[*name])
		}
	}
}
