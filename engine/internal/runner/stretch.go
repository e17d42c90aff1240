package runner

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// stretch gives the Stretch of the next slot, and the slot, end at most, before which all have the same.
func (r *Run) stretch(end int, phase graph.Phase) (length, until int) {
	if r.model.Graph.Unstretched == 0 || r.done >= end {
		return 0, end
	}
	length, until = r.stretchAt(r.done, phase), r.done+1
	for until < end && r.stretchAt(until, phase) == length {
		until++
	}
	return length, until
}

// stretchAt is the Stretch of the request that runs a slot. As in transformers, all of a prompt follows its whole length,
// however it is cut into batches, and a generated token follows the length so far.
func (r *Run) stretchAt(slot int, phase graph.Phase) int {
	g := r.model.Graph
	if phase == graph.Prefill {
		sequence := r.prompt.row(g, slot).Sequence
		if slot = r.prompt.Length - 1; sequence < len(r.prompt.Starts) {
			slot = r.prompt.Starts[sequence] - 1
		}
	}
	position := r.prompt.row(g, slot).Position
	if length := slices.Max(position[:]) + max(r.prompt.Whole-slot, 1); g.Stretches(length) {
		return length
	}
	return 0
}
