package kernelpath

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// HasCustom reports whether any of the path's kernels is the user's.
func (p *Path) HasCustom() bool {
	return p != nil && slices.ContainsFunc(p.Rules, func(rule *Rule) bool { return rule.Custom })
}

// OneSequence names a user's kernel that has to be given one sequence at a time in a phase, or is empty.
// Unless its header says otherwise, that is one which decodes, or touches a cache or a state.
func (p *Path) OneSequence(g *graph.Graph, phase graph.Phase) string {
	if !p.HasCustom() {
		return ""
	}
	for _, n := range g.Nodes {
		rule := p.Choose(phase, n)
		if rule == nil || !rule.Custom || rule.Kernel.Batches {
			continue
		}
		touches := n.Remembers() || n.State() != nil || n.ByKey() || graph.Nodes(n.Inputs).Has((*graph.Node).Remembers)
		if phase == graph.Decode || touches || rule.Kernel.Op == RoPEAppend || rule.Kernel.KnowsSlots() {
			return rule.Kernel.Name
		}
	}
	return ""
}
