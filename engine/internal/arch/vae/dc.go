package vae

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// dc is AutoencoderDC (Chen et al. 2024): Sana's VAE, whose resamplers have shortcuts that trade pixels for channels.
type dc struct {
	common
	HeadSize int `json:"attention_head_dim"`

	EncoderTypes    perStage `json:"encoder_block_types"`
	EncoderWidths   []int    `json:"encoder_block_out_channels"`
	EncoderLayers   []int    `json:"encoder_layers_per_block"`
	EncoderWindows  [][]int  `json:"encoder_qkv_multiscales"`
	Downsampling    string   `json:"downsample_block_type"`
	EncoderShortcut bool     `json:"encoder_out_shortcut"`

	DecoderTypes    perStage `json:"decoder_block_types"`
	DecoderWidths   []int    `json:"decoder_block_out_channels"`
	DecoderLayers   []int    `json:"decoder_layers_per_block"`
	DecoderWindows  [][]int  `json:"decoder_qkv_multiscales"`
	Upsampling      string   `json:"upsample_block_type"`
	DecoderShortcut bool     `json:"decoder_in_shortcut"`
	Norms           perStage `json:"decoder_norm_types"`
	Activations     perStage `json:"decoder_act_fns"`
	LastActivation  string   `json:"decoder_conv_act_fn"`
}

const (
	resBlock    = "ResBlock"
	vitBlock    = "EfficientViTBlock"
	unshuffling = "pixel_unshuffle"
	shuffling   = "pixel_shuffle"
	rmsNorm     = "rms_norm"
	batchNorm   = "batch_norm"
)

func newDC() class {
	return &dc{
		common: common{In: colours, Channels: 32, Scaling: 1}, HeadSize: 32,
		EncoderTypes: perStage{resBlock}, EncoderWidths: []int{128, 256, 512, 512, 1024, 1024}, EncoderLayers: []int{2, 2, 2, 3, 3, 3},
		EncoderWindows: [][]int{{}, {}, {}, {5}, {5}, {5}}, Downsampling: unshuffling, EncoderShortcut: true,
		DecoderTypes: perStage{resBlock}, DecoderWidths: []int{128, 256, 512, 512, 1024, 1024}, DecoderLayers: []int{3, 3, 3, 3, 3, 3},
		DecoderWindows: [][]int{{}, {}, {}, {5}, {5}, {5}}, Upsampling: shuffling, DecoderShortcut: true,
		Norms: perStage{rmsNorm}, Activations: perStage{"silu"}, LastActivation: "relu",
	}
}

func (c *dc) check() (channels, scale int, err error) {
	down, up := len(c.EncoderWidths), len(c.DecoderWidths)
	windows := slices.Concat(slices.Concat(c.EncoderWindows, c.DecoderWindows)...)
	if slices.ContainsFunc(windows, func(size int) bool { return size%2 != 1 || size > mostLayers }) {
		err = fmt.Errorf("the qkv_multiscales %v are not all small odd numbers", windows)
	}
	return c.Channels, halvings(up), errors.Join(err, rgb(c.In), within("attention_head_dim", 1, mostChannels, c.HeadSize),
		stages("encoder_block_out_channels", c.EncoderWidths, len(c.EncoderLayers), min(len(c.EncoderWindows), down), stagesOf(c.EncoderTypes, down)),
		stages("decoder_block_out_channels", c.DecoderWidths, len(c.DecoderLayers), min(len(c.DecoderWindows), up),
			stagesOf(c.DecoderTypes, up), stagesOf(c.Norms, up), stagesOf(c.Activations, up)),
		checkLayers("encoder_layers_per_block", c.EncoderLayers), checkLayers("decoder_layers_per_block", c.DecoderLayers),
		among("encoder_block_types", c.EncoderTypes, resBlock, vitBlock), among("decoder_block_types", c.DecoderTypes, resBlock, vitBlock),
		among("downsample_block_type", []string{c.Downsampling}, unshuffling, "Conv", "conv"),
		among("upsample_block_type", []string{c.Upsampling}, shuffling, "interpolate"), among("decoder_norm_types", c.Norms, rmsNorm, batchNorm),
		knownActivations("decoder_act_fns", c.Activations...), knownActivations("decoder_conv_act_fn", c.LastActivation))
}

// checkLayers lets only the first of several stages be empty. A resampler then stands in for the convolution at that end.
func checkLayers(key string, layers []int) error {
	if len(layers) > 1 && layers[0] == 0 {
		layers = layers[1:]
	}
	return within(key, 1, mostLayers, layers...)
}

func (c *dc) latents() arch.Latents { return arch.Latents{Scaling: c.Scaling} }

func (c *dc) encode(n *net, x *graph.Node) *graph.Node {
	if c.EncoderLayers[0] > 0 {
		x = n.conv("encoder.conv_in", x, c.EncoderWidths[0], window{})
	} else {
		x = n.Alias(c.halve(n, "encoder.conv_in", x, c.EncoderWidths[1]), "encoder.conv_in")
	}
	for i, layers := range c.EncoderLayers {
		stage := child("encoder.down_blocks", i)
		next, blocks := sequence(stage), dcBlocks{n, forStage(c.EncoderTypes, i), rmsNorm, graph.SiLU, c.HeadSize, c.EncoderWindows[i]}
		for range layers {
			x = blocks.block(next(), x)
		}
		if layers > 0 && i < len(c.EncoderLayers)-1 {
			name, width := next(), c.EncoderWidths[i+1]
			x = n.Add(n.Rechannel(n.Unshuffle(x, 2), width), c.halve(n, name, x, width)).As(name)
		}
		x = n.Alias(x, stage)
	}
	if !c.EncoderShortcut {
		return n.conv("encoder.conv_out", x, c.Channels, window{})
	}
	return n.Add(n.Rechannel(x, c.Channels), n.conv("encoder.conv_out", x, c.Channels, window{}))
}

func (c *dc) decode(n *net, latents *graph.Node) *graph.Node {
	last := len(c.DecoderWidths) - 1
	x := n.conv("decoder.conv_in", latents, c.DecoderWidths[last], window{})
	if c.DecoderShortcut {
		x = n.Add(n.Rechannel(latents, x.Last()), x)
	}
	for i, layers := range slices.Backward(c.DecoderLayers) {
		stage := child("decoder.up_blocks", i)
		next := sequence(stage)
		if layers > 0 && i < last {
			name, width := next(), c.DecoderWidths[i]
			x = n.Add(n.Shuffle(n.Rechannel(x, 4*width), 2), c.double(n, name, x, width)).As(name)
		}
		blocks := dcBlocks{n, forStage(c.DecoderTypes, i), forStage(c.Norms, i), activations[forStage(c.Activations, i)], c.HeadSize, c.DecoderWindows[i]}
		for range layers {
			x = blocks.block(next(), x)
		}
		x = n.Alias(x, stage)
	}
	x = n.Activate(n.rmsNorm("decoder.norm_out", x), activations[c.LastActivation]).As("decoder.conv_act")
	if c.DecoderLayers[0] > 0 {
		return n.conv("decoder.conv_out", x, colours, window{})
	}
	return n.Alias(c.double(n, "decoder.conv_out", x, colours), "decoder.conv_out")
}

func (c *dc) halve(n *net, name string, x *graph.Node, out int) *graph.Node {
	if c.Downsampling == unshuffling {
		return n.Unshuffle(n.conv(name+".conv", x, out/4, window{}), 2)
	}
	return n.conv(name+".conv", x, out, window{stride: 2})
}

func (c *dc) double(n *net, name string, x *graph.Node, out int) *graph.Node {
	if c.Upsampling == shuffling {
		return n.Shuffle(n.conv(name+".conv", x, 4*out, window{}), 2)
	}
	return n.conv(name+".conv", n.Upsample(x, 2), out, window{})
}
