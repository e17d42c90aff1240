package runner

import (
	"context"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Layout describes a prompt that is more than its token ids, such as one with pictures. It lasts for one call.
type Layout struct {
	// Key is equal for layouts that give equal tokens equal values.
	Key string
	// Graph, if set, runs the prompt in place of the model's own, whose names and caches it has.
	Graph *graph.Graph
	// Positions holds those of the prompt's slots. Later tokens go on from the greatest.
	Positions [][3]int
	// Span, if not zero, cuts the prompt of a model that is not causal into runs of that length, none of which sees another.
	Span int
	// Inputs gives the rows of the graph's inputs for the prompt's slots [from, to). It is not asked for slots that are reused.
	Inputs func(ctx context.Context, from, to int) (map[string][]float32, error)
}

func (l *Layout) key() string {
	if l == nil {
		return ""
	}
	return l.Key
}

// graphFor returns the graph of a phase, and what tells it apart from the others of its group.
func (m *Model) graphFor(phase graph.Phase) (g *graph.Graph, part string) {
	if m.Layout != nil && m.Layout.Graph != nil && phase == graph.Prefill {
		return m.Layout.Graph, m.Part + " laid out"
	}
	return m.Graph, m.Part
}

// place gives rows, from slot start on, their positions and spans.
func (l *Layout) place(rows []backend.Row, start int) {
	if l == nil {
		return
	}
	last := l.Positions[len(l.Positions)-1] // of a picture, that is its far corner
	for i := range rows {
		slot := start + i
		if slot < len(l.Positions) {
			rows[i].Position = l.Positions[slot]
		} else {
			next := max(last[0], last[1], last[2]) + 1 + slot - len(l.Positions)
			rows[i].Position = [3]int{next, next, next}
		}
		if l.Span > 0 {
			rows[i].First = slot / l.Span * l.Span
			rows[i].End = rows[i].First + l.Span
		}
	}
}

// supply gives a batch of the prompt its inputs.
func (l *Layout) supply(ctx context.Context, batch *backend.Batch, phase graph.Phase) (err error) {
	if l != nil && phase == graph.Prefill {
		batch.Inputs, err = l.Inputs(ctx, batch.Start, batch.Keys())
	}
	return err
}
