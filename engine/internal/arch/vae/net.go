package vae

import (
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// net adds PyTorch's modules to a graph, each under the name that it has in the checkpoint.
type net struct {
	*graph.Builder
	store *arch.Store
}

func child(name string, index int) string { return fmt.Sprint(name, ".", index) }

func (n *net) weight(name string, shape ...int) *weights.Tensor {
	return n.store.Get(name, arch.Matrix, shape...)
}

// window is the shape of a convolution. The zero value is the usual one: 3 × 3, padded all round, with a bias.
type window struct {
	size, stride, groups int
	unbiased             bool
	padAfter             bool // only the right and the bottom are padded
}

// kernel returns a convolution's weights, with the channel as their last axis.
func (n *net) kernel(name string, in, out int, w window) graph.Conv2D {
	op := graph.Conv2D{Size: 3, Stride: max(w.stride, 1), Groups: max(w.groups, 1)}
	if w.size > 0 {
		op.Size = w.size
	}
	if !w.padAfter {
		op.Pad = op.Size / 2
	}
	in, places := in/op.Groups, op.Size*op.Size
	t := n.weight(name+".weight", out, in, op.Size, op.Size)
	if in > 1 && places > 1 {
		t = t.Reshaped(out, in, places).Transposed()
	}
	op.Weight = t.Reshaped(out, places*in)
	if !w.unbiased {
		op.Bias = n.weight(name+".bias", out)
	}
	return op
}

func (n *net) conv(name string, x *graph.Node, out int, w window) *graph.Node {
	op := n.kernel(name, x.Width(0), out, w)
	if op.Size == 1 && op.Groups == 1 {
		return n.Linear(x, op.Weight, op.Bias, out).As(name)
	}
	return n.Conv2D(x, op, out).As(name)
}

func (n *net) linear(name string, x *graph.Node, out int) *graph.Node {
	return n.Linear(x, n.weight(name+".weight", out, x.Width(0)), n.weight(name+".bias", out), out).As(name)
}

// affine is x × scale + shift, channel by channel.
func (n *net) affine(x *graph.Node, scale, shift []float32) *graph.Node {
	channels := len(scale)
	return n.Conv2D(x, graph.Conv2D{
		Weight: weights.FromFloats("scale", scale, channels, 1), Bias: weights.FromFloats("shift", shift, channels), Size: 1, Stride: 1, Groups: channels,
	}, channels)
}
