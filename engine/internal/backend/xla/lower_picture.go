package xla

import (
	"github.com/dopplernb/dopplernb/engine/internal/backend/xla/hlo"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// picture lowers the ops that only pictures have, and reports whether a node's is one.
func (l *lowering) picture(n *graph.Node, in []hlo.Value) (hlo.Value, bool) {
	if n.Rows != graph.Pixels {
		return hlo.Value{}, false
	}
	height, width := l.lengths.height*n.Inputs[0].Zoom, l.lengths.width*n.Inputs[0].Zoom
	x, pixels := in[0].Reshape(height, width, -1), height*width
	switch op := n.Op.(type) {
	case graph.Conv2D:
		weight := l.weight(op.Weight).Reshape(n.Last(), op.Size, op.Size, -1)
		x = l.biased(hlo.Convolve(x, weight, op.Stride, op.Pad), op.Bias)
	case graph.GroupNorm:
		groups := x.Reshape(pixels, op.Groups, -1).Transpose(1, 0, 2)
		normed := l.norm(graph.Norm{Epsilon: op.Epsilon, Centre: true}, groups.Reshape(op.Groups, -1))
		x = normed.Reshape(groups.Shape...).Transpose(1, 0, 2).Reshape(pixels, -1).Multiply(l.weight(op.Weight)).Add(l.weight(op.Bias))
	case graph.Upsample:
		x = x.Reshape(height, 1, width, 1, -1).Broadcast(height, op.Factor, width, op.Factor, x.Last())
	case graph.Shuffle:
		x = x.Reshape(height, width, -1, op.Factor, op.Factor).Transpose(0, 3, 1, 4, 2)
	case graph.Unshuffle:
		x = x.Reshape(height/op.Factor, op.Factor, width/op.Factor, op.Factor, -1).Transpose(0, 2, 4, 1, 3)
	case graph.Rechannel:
		fewer := min(x.Last(), n.Last())
		x = mean(x.Reshape(pixels, fewer, -1)).Broadcast(pixels, fewer, n.Last()/fewer)
	case graph.PictureAttention:
		x = l.pictureAttention(op, x.Reshape(pixels, -1), in[1].Reshape(pixels, -1), in[2].Reshape(pixels, -1))
	case graph.LinearAttention:
		x = l.linearAttention(op, x.Reshape(pixels, -1, 3*n.Last()))
	default:
		return x, false
	}
	return x, true
}

// pictureAttention loops over blocks of queries. Take repeats the last one to fill a block, and Put drops those repeats.
func (l *lowering) pictureAttention(op graph.PictureAttention, q, k, v hlo.Value) hlo.Value {
	pixels := q.Shape[0]
	block := min(pixels, 256)
	start := []hlo.Value{l.Float(0).Broadcast(v.Shape...)}
	return l.Loop(l.Int((pixels+block-1)/block), start, func(i hlo.Value, out []hlo.Value) []hlo.Value {
		rows := l.Iota(block).Add(i.Multiply(l.Int(block)))
		probabilities := softmax(hlo.Einsum("qc,kc->qk", q.Take(rows), k).Times(op.Scale))
		return []hlo.Value{out[0].Put(rows, hlo.Einsum("qk,kc->qc", probabilities, v))}
	})[0]
}

// linearAttention takes qkv [pixels, H, 3×D]. A one after each value makes the same products give the divisor.
func (l *lowering) linearAttention(op graph.LinearAttention, qkv hlo.Value) hlo.Value {
	size := qkv.Last() / 3
	q, k := l.activate(graph.ReLU, qkv.Slice(2, 0, size)), l.activate(graph.ReLU, qkv.Slice(2, size, size))
	v := hlo.Concatenate(2, qkv.Slice(2, 2*size, size), l.Float(1).Broadcast(qkv.Shape[0], qkv.Shape[1], 1))
	y := hlo.Einsum("phk,hkv->phv", q, hlo.Einsum("phk,phv->hkv", k, v))
	return y.Slice(2, 0, size).Divide(y.Slice(2, size, 1).Plus(op.Epsilon))
}
