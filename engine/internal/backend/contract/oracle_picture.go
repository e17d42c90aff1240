package contract

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// picture defines the ops that only pictures have, and returns nil for any other.
func (e *evaluation) picture(n *graph.Node, in []rows) rows {
	source, channels := n.Inputs[0], n.Width(0)
	x := func(i, j, c int) float64 {
		if height, width := e.batch.Height*source.Zoom, e.batch.Width*source.Zoom; i >= 0 && i < height && j >= 0 && j < width {
			return in[0][i*width+j][c]
		}
		return 0
	}
	each := func(value func(i, j, c int) float64) rows {
		width := e.batch.Width * n.Zoom
		return tabulate(e.batch.Count(n), func(p int) []float64 {
			return tabulate(channels, func(c int) float64 { return value(p/width, p%width, c) })
		})
	}
	switch op := n.Op.(type) {
	case graph.Conv2D:
		weight, bias, ins := floats(op.Weight), floats(op.Bias), source.Width(0)/op.Groups
		return each(func(i, j, o int) (y float64) {
			if bias != nil {
				y = bias[o]
			}
			first := o / (channels / op.Groups) * ins
			for u := range op.Size {
				for v := range op.Size {
					for c, w := range run(weight, (o*op.Size+u)*op.Size+v, ins) {
						y += w * x(i*op.Stride+u-op.Pad, j*op.Stride+v-op.Pad, first+c)
					}
				}
			}
			return y
		})
	case graph.GroupNorm:
		return groupNorm(op, in[0])
	case graph.Upsample:
		return each(func(i, j, c int) float64 { return x(i/op.Factor, j/op.Factor, c) })
	case graph.Shuffle:
		f := op.Factor
		return each(func(i, j, c int) float64 { return x(i/f, j/f, (c*f+i%f)*f+j%f) })
	case graph.Unshuffle:
		f := op.Factor
		return each(func(i, j, c int) float64 { return x(i*f+c/f%f, j*f+c%f, c/(f*f)) })
	case graph.Rechannel:
		return each(func(i, j, c int) float64 {
			if r := source.Width(0) / channels; r > 0 {
				return sum(r, func(k int) float64 { return x(i, j, c*r+k) }) / float64(r)
			}
			return x(i, j, c/(channels/source.Width(0)))
		})
	case graph.PictureAttention:
		return tabulate(len(in[0]), func(p int) []float64 {
			scores := tabulate(len(in[1]), func(other int) float64 { return float64(op.Scale) * dot(in[0][p], in[1][other]) })
			return mix(softmax(scores), in[2], channels)
		})
	case graph.LinearAttention:
		return linearAttention(op, in[0], n.Last())
	}
	return nil
}

func groupNorm(op graph.GroupNorm, x rows) rows {
	weight, bias, size := floats(op.Weight), floats(op.Bias), len(x[0])/op.Groups
	groups := tabulate(op.Groups, func(group int) []float64 {
		values := tabulate(len(x)*size, func(i int) float64 { return x[i/size][group*size+i%size] })
		return norm(graph.Norm{Epsilon: op.Epsilon, Centre: true})(values)
	})
	return tabulate(len(x), func(p int) []float64 {
		return tabulate(len(weight), func(c int) float64 { return groups[c/size][p*size+c%size]*weight[c] + bias[c] })
	})
}

// linearAttention forms every score, which no backend does.
func linearAttention(op graph.LinearAttention, qkv rows, size int) rows {
	return tabulate(len(qkv), func(p int) (y []float64) {
		for head := range len(qkv[p]) / (3 * size) {
			q := run(qkv[p], 3*head, size)
			scores := tabulate(len(qkv), func(other int) float64 {
				k := run(qkv[other], 3*head+1, size)
				return sum(size, func(i int) float64 { return math.Max(q[i], 0) * math.Max(k[i], 0) })
			})
			divisor := sum(len(scores), func(other int) float64 { return scores[other] }) + float64(op.Epsilon)
			for i := range size {
				y = append(y, sum(len(scores), func(other int) float64 { return scores[other] * qkv[other][(3*head+2)*size+i] })/divisor)
			}
		}
		return y
	})
}
