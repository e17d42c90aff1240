package runner

import (
	"context"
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
	return g.Stretch(slices.Max(position[:]) + max(r.prompt.Whole-slot, 1))
}

// stale is the stretch of caches that no request can go on from.
const stale = -1

// refill runs the sequence so far again, unseen, if its rotations have switched since it filled the caches.
func (r *Run) refill(ctx context.Context, stretch int) error {
	m, done, filled := r.model, r.done, r.filled
	r.filled = stretch
	if !m.Graph.Switches || stretch == filled || done == 0 || r.prompt.row(m.Graph, done).First == done {
		return nil
	}
	r.done, r.owner, r.refilled = 0, "", true
	prefilled, work := done, Work{Keep: m.Graph.Outputs[:1], Wants: None}
	if m.phasesDiffer() || r.prompt.Supply != nil {
		prefilled = min(done, r.length)
	}
	if err := r.feed(ctx, prefilled, stretch, work); err != nil {
		return err
	}
	work.Phase = graph.Decode
	return r.feed(ctx, done, stretch, work)
}

// steady is how many of the next decode steps, limit at most, one plan can run with the caches as they are.
func (r *Run) steady(limit int) int {
	g := r.model.Graph
	switch {
	case g.Unstretched == 0, g.Switches && r.filled > 0:
		return limit
	case r.filled == stale:
		return 0
	}
	return max(0, min(limit, g.Unstretched-r.done))
}
