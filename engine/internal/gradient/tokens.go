package gradient

import (
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// The ops that carry values from token to token.

// passAttention gives a cache the derivative by the rows that were appended to it.
func (d *backward) passAttention(n, g *graph.Node) bool {
	switch op := n.Op.(type) {
	case graph.Append:
		d.hand(n.Inputs[0], g)
	case graph.Attention:
		all, first := d.ThroughAttention(n, g), 0
		for _, input := range n.Inputs {
			heads := input.Shape[0]
			d.give(input, func() *graph.Node { return d.Gather(all, d.plus(d.Count(heads), d.Number(float32(first)))) })
			first += heads
		}
	case graph.Scores:
		d.passScores(graph.Attention(op), n, d.only(d.Seen(n), g))
	case graph.Mix:
		d.hand(n.Inputs[0], d.passMix(n.Inputs[0], n.Inputs[1], g))
	default:
		return false
	}
	return true
}

// passMix gives the values their derivative, and returns that by the shares: zero for a key that the row does not see.
func (d *backward) passMix(shares, values, g *graph.Node) *graph.Node {
	d.give(values, func() *graph.Node { return d.Spread(shares, g, values.Shape[0]) })
	op := graph.Scores{Scale: 1}
	if scores := shares.Scores(); scores != nil {
		op.Window = scores.Op.(graph.Scores).Window
	}
	products := d.Again(op, shares.Shape, g, values)
	return d.Map(graph.Where, d.Unseen(products), d.Number(0), products)
}

func (d *backward) passScores(op graph.Attention, scores, g *graph.Node) {
	if op.SoftCap != 0 {
		t := d.scaled(scores, 1/op.SoftCap)
		g = d.only(d.Seen(scores), d.times(g, d.minus(d.Number(1), d.times(t, t))))
	}
	q, keys, g := scores.Inputs[0], scores.Inputs[1], d.scaled(g, op.Scale)
	d.give(q, func() *graph.Node { return d.Again(graph.Mix{}, q.Shape, g, keys) })
	d.give(keys, func() *graph.Node { return d.Spread(g, q, keys.Shape[0]) })
}

func (d *backward) passConvolution(op graph.Convolve, n, g *graph.Node) {
	x, taps := n.Inputs[0], op.Weight.Columns()
	// filter convolves with the rows before each, or with a direction of one, with those after it.
	filter := func(rows *graph.Node, direction int) (sum *graph.Node) {
		sum = d.Number(0)
		for tap := range taps {
			factors := d.Constant(op.Weight.Transposed().RowRange(tap, tap+1).Reshaped(x.Width(0)))
			index := d.InputOf(x.Rows, fmt.Sprintf(shiftInput, direction*(taps-1-tap)), 1)
			sum = d.plus(sum, d.times(d.Take(rows, index), factors))
		}
		return sum
	}
	if op.Function != graph.Identity {
		before := filter(x, -1)
		if op.Bias != nil {
			before = d.plus(before, d.Constant(op.Bias))
		}
		g = d.sloped(op.Function, before, g)
	}
	d.hand(x, filter(g, 1))
}

// The inputs by which derivatives take other rows. Each is -1 where there is none.
const (
	pickInput  = "gradient: pick"   // a row's index among those that are picked
	shiftInput = "gradient: row %d" // the row of its sequence that lies so many on
)

// Supply gives a batch those of a program's inputs that its derivatives added.
func Supply(program *graph.Program, batch *backend.Batch) {
	for _, n := range program.Nodes {
		op, ok := n.Op.(graph.Input)
		if !ok || !n.Backward || batch.Inputs[op.Name] != nil {
			continue
		}
		indices := slices.Repeat([]float32{-1}, len(batch.Rows))
		var shift int
		if _, err := fmt.Sscanf(op.Name, shiftInput, &shift); err == nil {
			for i, row := range batch.Rows {
				if j := i + shift; 0 <= j && j < len(indices) && batch.Rows[j].First == row.First {
					indices[i] = float32(j)
				}
			}
		} else {
			for i, row := range batch.Picks {
				indices[row] = float32(i)
			}
		}
		batch.Inputs[op.Name] = indices
	}
}
