// Package vae builds the graphs of diffusers' picture autoencoders from a config and weights. It knows no device.
//
// One graph holds both halves, on the base grid of the latents. Its tensors have the names of diffusers' modules, and
// are those modules' outputs. The decoder reads latents from the host, unless the encoder is given a picture.
package vae

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// The ends of the two halves. Latents are as a diffusion model has them, and pictures go from −1 to 1.
const (
	EncoderInput  = "encoder.input"
	EncoderOutput = "encoder.output"
	DecoderInput  = "decoder.input"
	DecoderOutput = "decoder.output"
)

// colours is the number of channels in a picture.
const colours = 3

// class is a kind of VAE, whose fields are the keys of its config.
type class interface {
	// check returns the latents' channels and scale, unless the config is one that cannot be run.
	check() (channels, scale int, err error)
	latents() arch.Latents
	encode(n *net, picture *graph.Node) *graph.Node
	decode(n *net, latents *graph.Node) *graph.Node
}

// Accept returns an error unless a config.json describes a VAE that can be run.
func Accept(config []byte, overrides map[string]any) error {
	_, _, err := readConfig(config, overrides)
	return err
}

// Build describes a VAE, with no encoder if the checkpoint has none. Every weight of the checkpoint has to be used.
// The config is nil for a single-file checkpoint, whose weights then say what it is.
func Build(source arch.Source) (*arch.Model, error) {
	if source.Pipeline != nil {
		return nil, errors.New("the kernel path has a layer pipeline, which a VAE cannot follow")
	}
	if source.Config != nil { // another kind of model is best told by its config
		if err := Accept(source.Config, source.Overrides); err != nil {
			return nil, err
		}
	}
	stored, err := diffusersNames(source.Weights)
	if err != nil {
		return nil, err
	}
	m := &arch.Model{Gate: DecoderOutput}
	if source.Config == nil {
		if source.Config, m.Warnings, err = inferConfig(stored, source.Overrides); err != nil {
			return nil, fmt.Errorf("%s: %w", source.Weights.Source, err)
		}
	}
	var c class
	if m.Name, c, err = readConfig(source.Config, source.Overrides); err != nil {
		return nil, err
	}
	m.Latents = new(c.latents())
	m.Latents.Channels, m.Latents.Scale, _ = c.check() // readConfig has

	source.Weights = weights.NewSet(source.Weights.Source, slices.Collect(maps.Values(stored))...)
	n := &net{Builder: graph.NewBuilder(graph.Pixels), store: arch.NewStore(source, m.Name)}
	encodes := stored.hasPrefix("encoder.")
	if err := arch.Attempt(func() { n.halves(c, m.Latents, encodes) }); err != nil {
		return nil, err
	}
	if m.Graph, err = n.Graph(); err != nil {
		return nil, fmt.Errorf("the config does not describe a working %s: %w", m.Name, err)
	}
	orphan := func(name string) bool { return !encodes && strings.HasPrefix(name, "quant_conv.") }
	if err := n.store.CheckUnused(orphan); err != nil {
		return nil, err
	}
	m.Weights = n.store.Used()
	return m, nil
}

// halves adds the encoder, if there is one, and the decoder.
func (n *net) halves(c class, l *arch.Latents, encodes bool) {
	var encoded *graph.Node
	if encodes {
		picture := n.Supplied(graph.Input{Name: EncoderInput, Optional: true}, l.Scale, colours).As(EncoderInput)
		encoded = n.Alias(n.convert(l, c.encode(n, picture), true), EncoderOutput)
		n.Output(encoded)
	}
	latents := n.Supplied(graph.Input{Name: DecoderInput}, 1, l.Channels)
	if encodes {
		n.Require(encoded.Zoom == 1, unequalHalves)
		latents = n.Either(encoded, latents)
	}
	decoded := n.Alias(c.decode(n, n.convert(l, latents.As(DecoderInput), false)), DecoderOutput)
	n.Require(decoded.Zoom == l.Scale, unequalHalves)
	n.Output(decoded)
}

const unequalHalves = "its encoder and decoder change a picture's size by different factors"

// convert adds the way from a diffusion model's latents to the VAE's own, or back.
func (n *net) convert(l *arch.Latents, x *graph.Node, back bool) *graph.Node {
	scale, shift := make([]float32, x.Last()), make([]float32, x.Last())
	for c := range scale {
		times, plus := 1/l.Scaling, l.Shift
		if l.Mean != nil {
			times, plus = times*l.Std[c], plus+l.Mean[c]
		}
		if back {
			times, plus = 1/times, -plus/times
		}
		scale[c], shift[c] = float32(times), float32(plus)
	}
	if back {
		return n.affine(x, scale, shift).For("scale_latents")
	}
	return n.affine(x, scale, shift).For("unscale_latents").As("decoder.unscaled")
}
