package arch

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"reflect"
	"sync/atomic"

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
	first    atomic.Pointer[drawing]
}

// drawing is what a family was once given, and the fingerprint of what it drew.
type drawing struct {
	files       string
	overrides   map[string]any
	preset      []byte
	fingerprint uint64
}

// NewFamily returns the family of an nn.Family.
func NewFamily(function any) *Family { return &Family{function: function} }

// requireSteady refuses a function that now draws something else. Each variant with other weights or another
// config calls it again, by when a cell may have changed a variable or a function that it uses.
func (f *Family) requireSteady(source Source, fingerprint uint64) {
	if f == nil {
		return
	}
	now := &drawing{source.Weights.Source + string(source.Config), source.Overrides, source.Preset, fingerprint}
	f.first.CompareAndSwap(nil, now)
	switch first := f.first.Load(); {
	case first.files != now.files:
	case !reflect.DeepEqual(first.overrides, now.overrides) || !bytes.Equal(first.preset, now.preset):
		source.Overrides, source.Preset = first.overrides, first.preset
		build(source)
	case first.fingerprint != fingerprint:
		Fail("the family's function now describes another model than it did, " +
			"since something that it uses has changed: give the option Family again to take the new one")
	}
}

// fingerprint sums up what a sketch computes, apart from its weights and the size of its vocabulary.
func fingerprint(nodes graph.Nodes) uint64 {
	sum, places := fnv.New64(), map[*graph.Node]int{}
	for i, n := range nodes {
		places[n] = i
		facts := []any{n.Name, n.Op.Kind(), settingsOf(n.Op)}
		if n.Rows != graph.Picked { // some ops, such as TopK, have their setting only in their shape
			facts = append(facts, n.Shape)
		}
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
	case graph.Map, graph.Reduce, graph.Activate, graph.Attention, graph.Norm, graph.Slice:
		return op
	case product:
		return []any{op.name, op.bias != nil}
	case graph.Lookup:
		return op.Scale
	case embedding:
		return op.scale
	}
	return nil
}

// ConstantName is that of a tensor which a family's function gives, and no checkpoint.
const ConstantName = "constant"
