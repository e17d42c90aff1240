package arch

import (
	"fmt"
	"hash/fnv"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Package nn is built on this one, and the families on nn, so each of those fills in its part.
var (
	// Draw calls an nn.Family, and returns the node of what that returns.
	Draw func(function any, b *Builder) *graph.Node
	// BuiltIn holds the functions that a preset's "family" names.
	BuiltIn = map[string]any{}
)

// Family is an architecture that a user wrote.
type Family struct {
	function any
	seen     sync.Map // a fingerprint for each config and checkpoint
}

// NewFamily returns the family of an nn.Family.
func NewFamily(function any) *Family { return &Family{function: function} }

// requireSteady refuses a function that now draws something else. Each variant with other weights calls it again, by
// when a cell may have changed a variable or a function that it uses.
func (f *Family) requireSteady(source Source, fingerprint uint64) {
	if f == nil {
		return
	}
	key := fmt.Sprintf("%s %s %s %#v", source.Weights.Source, source.Config, source.Preset, source.Overrides)
	if first, _ := f.seen.LoadOrStore(key, fingerprint); first != fingerprint {
		Fail("the family's function now describes another model than it did, since something that it uses has changed: " +
			"give the option Family again to take the new one")
	}
}

// fingerprint sums up what a sketch computes, apart from its weights and the size of its vocabulary.
func fingerprint(nodes graph.Nodes) uint64 {
	sum, places := fnv.New64(), map[*graph.Node]int{}
	for i, n := range nodes {
		places[n] = i
		facts := []any{n.Name, n.Op.Kind(), settingsOf(n.Op)}
		for _, input := range n.Inputs {
			facts = append(facts, places[input])
		}
		_, _ = fmt.Fprintln(sum, facts...) // a hash cannot fail
	}
	return sum.Sum64()
}

func settingsOf(op graph.Op) any {
	switch op := op.(type) {
	case graph.Constant:
		if op.Literal || op.Value.Name == ConstantName {
			return op.Value.Floats()
		}
		return op.Value.Name
	case graph.RoPE:
		return []any{op.Frequencies, op.Scale}
	case graph.Map, graph.Activate, graph.Attention, graph.Norm, graph.Slice:
		return op
	case product:
		return []any{op.name, op.bias != nil}
	case embedding:
		return op.scale
	}
	return nil
}

// ConstantName is that of a tensor which a family's function gives, and no checkpoint.
const ConstantName = "constant"
