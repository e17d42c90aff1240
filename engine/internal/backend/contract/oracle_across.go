package contract

import (
	"math"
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
	case graph.ThroughAttention:
		all := e.throughAttention(graph.Attention(op), in[0], in[1], in[2], in[3], width)
		return func(t, i int) float64 { return all[t][i] }
	case graph.Held:
		held := e.caches["held "+op.Name]
		return func(_, i int) float64 { return sum(len(held), func(int) float64 { return held[0][i] }) }
	case graph.Hold:
		e.caches["held "+op.Name] = in[0]
		return func(_, i int) float64 { return in[0][0][i] }
	}
	return nil
}

func (e *evaluation) throughAttention(op graph.Attention, q, keys, values, g rows, size int) rows {
	heads, cacheHeads := len(q[0])/size, len(keys[0])/size
	out := tabulate(len(q), func(int) []float64 { return make([]float64, (heads+2*cacheHeads)*size) })
	add := func(t, head int, factor float64, x []float64) {
		for d, value := range x {
			out[t][head*size+d] += factor * value
		}
	}
	for t := range q {
		all := e.scores(op, t, q[t], keys, size)
		for head := range heads {
			scores, own := run(all, head, len(keys)), head/(heads/cacheHeads)
			shares := softmax(scores)
			byShare := func(slot int) float64 { return dot(run(g[t], head, size), run(values[slot], own, size)) }
			mean := sum(len(keys), func(slot int) float64 { return shares[slot] * byShare(slot) })
			for slot, share := range shares {
				if share == 0 {
					continue
				}
				slope := share * (byShare(slot) - mean) * float64(op.Scale)
				if op.SoftCap != 0 {
					slope *= 1 - math.Pow(scores[slot]/float64(op.SoftCap), 2)
				}
				add(t, head, slope, run(keys[slot], own, size))
				add(slot, heads+own, slope, run(q[t], head, size))
				add(slot, heads+cacheHeads+own, share, run(g[t], head, size))
			}
		}
	}
	return out
}
