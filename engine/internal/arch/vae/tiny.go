package vae

import (
	"errors"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// tiny is AutoencoderTiny (Ollin Boer Bohan's TAESD): plain convolutions that imitate a large VAE, for previews.
type tiny struct {
	common
	Out           int     `json:"out_channels"`
	EncoderWidths []int   `json:"encoder_block_out_channels"`
	DecoderWidths []int   `json:"decoder_block_out_channels"`
	EncoderLayers []int   `json:"num_encoder_blocks"`
	DecoderLayers []int   `json:"num_decoder_blocks"`
	Activation    string  `json:"act_fn"`
	Upsampling    string  `json:"upsample_fn"`
	Factor        int     `json:"upsampling_scaling_factor"`
	Shift         float64 `json:"shift_factor"`
	Widths        []int   `json:"block_out_channels"` // diffusers writes it, and never reads it
}

func newTiny() class {
	return &tiny{
		common: common{In: colours, Channels: 4, Scaling: 1}, Out: colours, Activation: "relu", Upsampling: "nearest", Factor: 2,
		EncoderWidths: []int{64, 64, 64, 64}, DecoderWidths: []int{64, 64, 64, 64}, EncoderLayers: []int{1, 3, 3, 3}, DecoderLayers: []int{3, 3, 3, 1},
	}
}

func (c *tiny) check() (channels, scale int, err error) {
	return c.Channels, halvings(len(c.DecoderWidths)), errors.Join(
		rgb(c.In, c.Out), stages("encoder_block_out_channels", c.EncoderWidths, len(c.EncoderLayers)),
		stages("decoder_block_out_channels", c.DecoderWidths, len(c.DecoderLayers)),
		within("num_encoder_blocks", 0, mostLayers, c.EncoderLayers...), within("num_decoder_blocks", 0, mostLayers, c.DecoderLayers...),
		knownActivations("act_fn", c.Activation), among("upsample_fn", []string{c.Upsampling}, "nearest", "nearest-exact"),
		within("upsampling_scaling_factor", 2, 2, c.Factor))
}

func (c *tiny) latents() arch.Latents { return arch.Latents{Scaling: c.Scaling, Shift: c.Shift} }

// sequence gives the names of a Sequential's modules in turn.
func sequence(name string) (next func() string) {
	index := -1
	return func() string {
		index++
		return child(name, index)
	}
}

func each(value float32) []float32 { return slices.Repeat([]float32{value}, colours) }

// Between its ends, a tiny VAE's pictures go from 0 to 1.
func (c *tiny) encode(n *net, x *graph.Node) *graph.Node {
	next := sequence("encoder.layers")
	x = n.affine(x, each(0.5), each(0.5))
	for i, width := range c.EncoderWidths {
		x = n.conv(next(), x, width, window{stride: min(i+1, 2), unbiased: i > 0})
		for range c.EncoderLayers[i] {
			x = c.block(n, next(), x)
		}
	}
	return n.conv(next(), x, c.Channels, window{})
}

func (c *tiny) decode(n *net, x *graph.Node) *graph.Node {
	next := sequence("decoder.layers")
	x = n.conv(next(), n.SoftCap(x, 3), c.DecoderWidths[0], window{})
	x = n.Activate(x, activations[c.Activation]).As(next())
	for i, width := range c.DecoderWidths {
		for range c.DecoderLayers[i] {
			x = c.block(n, next(), x)
		}
		if i < len(c.DecoderWidths)-1 {
			x = n.Upsample(x, c.Factor).As(next())
			x = n.conv(next(), x, width, window{unbiased: true})
		}
	}
	return n.affine(n.conv(next(), x, colours, window{}), each(2), each(-1))
}

func (c *tiny) block(n *net, name string, x *graph.Node) *graph.Node {
	y := n.conv(name+".conv.0", x, x.Last(), window{})
	for _, index := range []int{2, 4} {
		y = n.conv(child(name+".conv", index), n.Activate(y, activations[c.Activation]), x.Last(), window{})
	}
	return n.Activate(n.Add(x, y), graph.ReLU).As(name)
}
