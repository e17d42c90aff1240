package vae

import (
	"errors"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// kl is AutoencoderKL (Rombach et al. 2022): the VAE of Stable Diffusion 1, 2, XL and 3, and of FLUX.1.
type kl struct {
	common
	Out        int      `json:"out_channels"`
	Down       []string `json:"down_block_types"`
	Up         []string `json:"up_block_types"`
	Widths     []int    `json:"block_out_channels"`
	Layers     int      `json:"layers_per_block"`
	Activation string   `json:"act_fn"`
	Groups     int      `json:"norm_num_groups"`
	Attention  bool     `json:"mid_block_add_attention"`
	Quant      bool     `json:"use_quant_conv"`
	PostQuant  bool     `json:"use_post_quant_conv"`

	Shift float64   `json:"shift_factor"`
	Mean  []float64 `json:"latents_mean"`
	Std   []float64 `json:"latents_std"`
}

const (
	downBlock = "DownEncoderBlock2D"
	upBlock   = "UpDecoderBlock2D"
)

func newKL() class {
	return &kl{
		common: common{In: colours, Channels: 4, Scaling: 0.18215}, Out: colours, Down: []string{downBlock}, Up: []string{upBlock},
		Widths: []int{64}, Layers: 1, Activation: "silu", Groups: 32, Attention: true, Quant: true, PostQuant: true,
	}
}

func (c *kl) check() (channels, scale int, err error) {
	return c.Channels, halvings(len(c.Widths)), errors.Join(
		rgb(c.In, c.Out), stages("block_out_channels", c.Widths, len(c.Down), len(c.Up)),
		among("down_block_types", c.Down, downBlock), among("up_block_types", c.Up, upBlock),
		within("layers_per_block", 1, mostLayers, c.Layers), knownActivations("act_fn", c.Activation))
}

func (c *kl) latents() arch.Latents {
	return arch.Latents{Scaling: c.Scaling, Shift: c.Shift, Mean: c.Mean, Std: c.Std}
}

// encode gives the mean of the latents' distribution.
func (c *kl) encode(n *net, x *graph.Node) *graph.Node {
	x = n.conv("encoder.conv_in", x, c.Widths[0], window{})
	for i, width := range c.Widths {
		block := child("encoder.down_blocks", i)
		for j := range c.Layers {
			x = c.resnet(n, child(block+".resnets", j), x, width)
		}
		if i < len(c.Widths)-1 {
			x = n.conv(block+".downsamplers.0.conv", x, width, window{stride: 2, padAfter: true})
		}
		x = n.Alias(x, block)
	}
	x = c.finish(n, "encoder", c.middle(n, "encoder.mid_block", x), 2*c.Channels) // the means, then the log variances
	if c.Quant {
		x = n.conv("quant_conv", x, 2*c.Channels, window{size: 1})
	}
	return n.Slice(x, 0, c.Channels)
}

func (c *kl) decode(n *net, x *graph.Node) *graph.Node {
	if c.PostQuant {
		x = n.conv("post_quant_conv", x, c.Channels, window{size: 1})
	}
	last := len(c.Widths) - 1
	x = c.middle(n, "decoder.mid_block", n.conv("decoder.conv_in", x, c.Widths[last], window{}))
	for i, width := range slices.Backward(c.Widths) {
		block := child("decoder.up_blocks", last-i)
		for j := range c.Layers + 1 {
			x = c.resnet(n, child(block+".resnets", j), x, width)
		}
		if i > 0 {
			x = n.conv(block+".upsamplers.0.conv", n.Upsample(x, 2), width, window{})
		}
		x = n.Alias(x, block)
	}
	return c.finish(n, "decoder", x, colours)
}

func (c *kl) middle(n *net, name string, x *graph.Node) *graph.Node {
	x = c.resnet(n, name+".resnets.0", x, x.Last())
	if c.Attention {
		x = c.attention(n, name+".attentions.0", x)
	}
	return n.Alias(c.resnet(n, name+".resnets.1", x, x.Last()), name)
}

// finish always has SiLU, whatever the blocks have.
func (c *kl) finish(n *net, half string, x *graph.Node, out int) *graph.Node {
	x = n.Activate(c.norm(n, half+".conv_norm_out", x), graph.SiLU).As(half + ".conv_act")
	return n.conv(half+".conv_out", x, out, window{})
}

func (c *kl) resnet(n *net, name string, x *graph.Node, out int) *graph.Node {
	function := activations[c.Activation]
	y := n.conv(name+".conv1", n.Activate(c.norm(n, name+".norm1", x), function), out, window{})
	if x.Last() != out { // here, so that the wider x is done with early
		x = n.conv(name+".conv_shortcut", x, out, window{size: 1})
	}
	y = n.conv(name+".conv2", n.Activate(c.norm(n, name+".norm2", y), function), out, window{})
	return n.Add(x, y).As(name)
}

func (c *kl) attention(n *net, name string, x *graph.Node) *graph.Node {
	normed, width := c.norm(n, name+".group_norm", x), x.Last()
	q, k, v := n.linear(name+".to_q", normed, width), n.linear(name+".to_k", normed, width), n.linear(name+".to_v", normed, width)
	mixed := n.PictureAttention(q, k, v, float32(1/math.Sqrt(float64(width)))).As(name + ".mixed")
	return n.Add(x, n.linear(name+".to_out.0", mixed, width)).As(name)
}

func (c *kl) norm(n *net, name string, x *graph.Node) *graph.Node {
	return n.GroupNorm(x, graph.GroupNorm{Weight: n.weight(name+".weight", x.Last()), Bias: n.weight(name+".bias", x.Last()), Groups: c.Groups, Epsilon: 1e-6}).As(name)
}
