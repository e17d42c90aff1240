package vae

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

const dcEpsilon = 1e-5

// dcBlocks makes the blocks of one stage of an AutoencoderDC.
type dcBlocks struct {
	*net
	kind, normKind string
	function       graph.Activation
	headSize       int
	windows        []int // the sizes over which attention pools its q, k and v, beside each pixel's own
}

func (b dcBlocks) block(name string, x *graph.Node) *graph.Node {
	if b.kind == vitBlock {
		return b.Alias(b.gatedConvolution(name+".conv_out", b.attention(name+".attn", x)), name)
	}
	y := b.Activate(b.conv(name+".conv1", x, x.Last(), window{}), b.function)
	y = b.conv(name+".conv2", y, x.Last(), window{unbiased: true})
	return b.Add(x, b.norm(name+".norm", y)).As(name)
}

// attention joins q, k and v, and then cuts the whole into heads of 3 × headSize: so to_q does not give the queries.
// Each scale has heads of its own, and its own columns of to_out.
func (b dcBlocks) attention(name string, x *graph.Node) *graph.Node {
	width, heads, scales := x.Last(), x.Last()/b.headSize, 1+len(b.windows)
	inner := heads * b.headSize
	q, k, v := b.weight(name+".to_q.weight", inner, width), b.weight(name+".to_k.weight", inner, width), b.weight(name+".to_v.weight", inner, width)
	out := b.weight(name+".to_out.weight", width, scales*inner)
	qkv := b.Linear(x, weights.Concat(name+".to_qkv.weight", q, k, v), nil, 3*inner).As(name + ".qkv")
	var sum *graph.Node
	for scale := range scales {
		pooled := qkv
		if scale > 0 {
			pool := child(name+".to_qkv_multiscale", scale-1)
			pooled = b.conv(pool+".proj_in", qkv, 3*inner, window{size: b.windows[scale-1], groups: 3 * inner, unbiased: true})
			pooled = b.conv(pool+".proj_out", pooled, 3*inner, window{size: 1, groups: 3 * heads, unbiased: true})
		}
		rows := make([]int, width)
		for i := range rows {
			rows[i] = i*scales + scale
		}
		mixed := b.LinearAttention(pooled, b.headSize, 1e-15).As(child(name+".mixed", scale))
		if share := b.Linear(mixed, out.Reshaped(width*scales, inner).TakeRows(rows), nil, width); sum == nil {
			sum = share
		} else {
			sum = b.Add(sum, share)
		}
	}
	return b.Add(x, b.norm(name+".norm_out", sum.As(name+".to_out"))).As(name)
}

// gatedConvolution is GLUMBConv. Its two halves never mix before the gate, so each has convolutions of its own.
func (b dcBlocks) gatedConvolution(name string, x *graph.Node) *graph.Node {
	hidden := 4 * x.Last()
	widen := b.kernel(name+".conv_inverted", x.Last(), 2*hidden, window{size: 1})
	depthwise := b.kernel(name+".conv_depth", 2*hidden, 2*hidden, window{groups: 2 * hidden})
	half := func(from int) *graph.Node {
		rows := func(t *weights.Tensor) *weights.Tensor { return t.RowRange(from, from+hidden) }
		op := depthwise
		op.Weight, op.Bias, op.Groups = rows(op.Weight), rows(op.Bias), hidden
		return b.Conv2D(b.Activate(b.Linear(x, rows(widen.Weight), rows(widen.Bias), hidden), graph.SiLU), op, hidden)
	}
	value, gate := half(0).As(name+".value"), half(hidden).As(name+".gate")
	y := b.conv(name+".conv_point", b.Gated(gate, value, graph.SiLU), x.Last(), window{size: 1, unbiased: true})
	return b.Add(x, b.rmsNorm(name+".norm", y)).As(name)
}

func (b dcBlocks) norm(name string, x *graph.Node) *graph.Node {
	if b.normKind == rmsNorm {
		return b.rmsNorm(name, x)
	}
	// A trained batch norm is a scale and a shift.
	width := x.Last()
	weight, bias := b.weight(name+".weight", width), b.weight(name+".bias", width)
	mean, variance := b.weight(name+".running_mean", width), b.weight(name+".running_var", width)
	scale, shift, means := weight.Floats(), bias.Floats(), mean.Floats()
	for c, v := range variance.Floats() {
		scale[c] /= float32(math.Sqrt(float64(v) + dcEpsilon))
		shift[c] -= means[c] * scale[c]
	}
	return b.affine(x, scale, shift).For(batchNorm).As(name)
}

func (n *net) rmsNorm(name string, x *graph.Node) *graph.Node {
	return n.Norm(x, graph.Norm{Weight: n.weight(name+".weight", x.Last()), Bias: n.weight(name+".bias", x.Last()), Epsilon: dcEpsilon}).As(name)
}
