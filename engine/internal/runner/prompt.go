package runner

import (
	"context"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Prompt is the rows that a graph runs on: one sequence, or several end to end. A row's slot is its index among them.
type Prompt struct {
	Length int   // in rows, but a picture of pixels counts as one
	Tokens []int // if the rows are tokens
	Starts []int // the slot at which each sequence but the first begins
	// Whole, if set, is the length that counts as the prompt's, where a run is replayed with its decode steps beginning elsewhere.
	Whole int
	// Positions, if set, replaces each row's index in its sequence. Later tokens go on from the greatest.
	Positions [][3]int
	// Height and Width are the base grid, if the rows are pixels.
	Height, Width int

	// Supply gives the graph's inputs for the slots [from, to). It is not asked for slots that are reused.
	Supply func(ctx context.Context, from, to int) (map[string][]float32, error)
	// Optional names the optional inputs that Supply gives. Only prefill has them.
	Optional []string
	// Covers reports whether a slot has rows in the graph's sparse tensors.
	Covers func(slot int) bool
	// Key is equal for prompts whose inputs give equal tokens equal values.
	Key string

	// Later is the most tokens that will be decoded after it.
	Later int
	// Sequence is set if it is one of many, which the model has admitted.
	Sequence *Sequence

	// Job names the run in reports of its progress. With no Total it counts rows.
	Job Progress
}

// Text returns the prompt of one sequence of tokens.
func Text(tokens []int) Prompt {
	return Prompt{Length: len(tokens), Tokens: tokens, Job: Progress{Task: "prefill", Unit: "tokens"}}
}

// Shape is that of one of a node's rows as the host sees it, which for pixels is the whole picture.
func (p *Prompt) Shape(n *graph.Node) graph.Shape {
	if n.Rows == graph.Pixels {
		return graph.Shape{p.Height * n.Zoom, p.Width * n.Zoom, n.Width(0)}
	}
	return n.Shape
}

// row places a slot in its sequence, as the graph's rows and its causality have it.
func (p *Prompt) row(g *graph.Graph, slot int) backend.Row {
	row := backend.Row{Sequence: slot, First: slot, End: slot + 1}
	if g.Rows == graph.Examples {
		return row
	}
	row.Sequence, _ = slices.BinarySearch(p.Starts, slot+1)
	row.First = 0
	if row.Sequence > 0 {
		row.First = p.Starts[row.Sequence-1]
	}
	switch {
	case g.Causal:
	case row.Sequence < len(p.Starts):
		row.End = p.Starts[row.Sequence]
	default:
		row.End = p.Length
	}
	if g.Rows == graph.Tokens {
		row.Token = p.Tokens[slot]
	}
	row.Position = p.position(slot, row.First)
	return row
}

func (p *Prompt) position(slot, first int) [3]int {
	if slot < len(p.Positions) {
		return p.Positions[slot]
	}
	index := slot - first
	if p.Positions != nil {
		last := p.Positions[len(p.Positions)-1] // of a picture, that is its far corner
		index = slices.Max(last[:]) + 1 + slot - len(p.Positions)
	}
	return [3]int{index, index, index}
}
