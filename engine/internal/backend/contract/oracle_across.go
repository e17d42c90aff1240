package contract

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// across is primitive for the ops of graph/across.go.
func (e *evaluation) across(n *graph.Node, in []rows) func(t, i int) float64 {
	var depth int
	if len(n.Inputs) > 0 {
		depth = n.Inputs[0].At(e.batch.Keys()).Last()
	}
	width := n.Last()
	switch op := n.Op.(type) {
	case graph.Through:
		weight := floats(op.Weight)
		return func(t, i int) float64 {
			matrix := weight
			if len(in) == 2 {
				matrix = run(weight, clamped(in[1][t][i/width], op.Weight.Shape[0]), depth*width)
			}
			return sum(depth, func(j int) float64 { return run(in[0][t], i/width, depth)[j] * matrix[j*width+i%width] })
		}
	case graph.Multiply:
		return func(t, i int) float64 {
			x, matrix := run(in[0][t], i/width, depth), in[1][0]
			if op.Transposed {
				return dot(x, run(matrix, i%width, depth))
			}
			return sum(depth, func(j int) float64 { return x[j] * matrix[j*width+i%width] })
		}
	case graph.Outer:
		x, y := slices.Concat(in[0]...), slices.Concat(in[1]...)
		return func(_, i int) float64 {
			return sum(len(x)/depth, func(j int) float64 { return x[j*depth+i/width] * y[j*width+i%width] })
		}
	case graph.Spread:
		group := n.Inputs[1].Shape[0] / n.Shape[0]
		return func(slot, i int) float64 {
			return sum(len(in[0])*group, func(j int) float64 {
				t, head := j/group, i/width*group+j%group
				return run(in[0][t], head, depth)[slot] * run(in[1][t], head, width)[i%width]
			})
		}
	case graph.Held:
		held := e.caches["held "+op.Name]
		return func(_, i int) float64 { return sum(len(held), func(int) float64 { return held[0][i] }) }
	case graph.Hold:
		e.caches["held "+op.Name] = in[0]
		return func(_, i int) float64 { return in[0][0][i] }
	}
	return nil
}
