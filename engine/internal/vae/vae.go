// Package vae builds the graphs of diffusers' picture autoencoders from a config and weights. It knows no device.
//
// One graph holds both halves, on the base grid of the latents. Its tensors have the names of diffusers' modules, and are those
// modules' outputs.
package vae

import (
	"errors"
	"fmt"
	"strings"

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

// Source is what a VAE is built from.
type Source struct {
	Config    []byte // diffusers' config.json; nil for a single-file checkpoint, whose weights then say what it is
	Weights   *weights.Set
	Overrides map[string]any             // the user's values for keys of the config
	Replaced  map[string]*weights.Tensor // the user's weights
}

// Model is the description of a VAE.
type Model struct {
	Class    string
	Channels int // of the latents
	Scale    int // the pixels along the side of one latent
	Latents  Latents

	Graph    *graph.Graph      // without the encoder if the checkpoint has none
	Weights  []*weights.Tensor // under diffusers' names and in its shapes, in the order of their first use
	Warnings []string
}

// Latents says how a diffusion model's latents z relate to the VAE's own: those are z × Std / Scaling + Mean + Shift.
type Latents struct {
	Scaling, Shift float64
	Mean, Std      []float64 // for each channel, or nil
}

// class is a kind of VAE, whose fields are the keys of its config.
type class interface {
	// check returns the latents' channels and scale, unless the config is one that cannot be run.
	check() (channels, scale int, err error)
	latents() Latents
	encode(n *net, picture *graph.Node) *graph.Node
	decode(n *net, latents *graph.Node) *graph.Node
}

// Accept returns an error unless a config.json describes a VAE that can be run.
func Accept(config []byte, overrides map[string]any) error {
	_, _, err := readConfig(config, overrides)
	return err
}

// Build describes a VAE. Every weight of the checkpoint has to be used.
func Build(source Source) (*Model, error) {
	if source.Config != nil { // another kind of model is best told by its config
		if err := Accept(source.Config, source.Overrides); err != nil {
			return nil, err
		}
	}
	stored, err := diffusersNames(source.Weights)
	if err != nil {
		return nil, err
	}
	m := &Model{}
	if source.Config == nil {
		if source.Config, m.Warnings, err = inferConfig(stored, source.Overrides); err != nil {
			return nil, fmt.Errorf("%s: %w", source.Weights.Source, err)
		}
	}
	var c class
	if m.Class, c, err = readConfig(source.Config, source.Overrides); err != nil {
		return nil, err
	}
	m.Channels, m.Scale, _ = c.check() // readConfig has
	m.Latents = c.latents()

	n := &net{Builder: graph.NewBuilder(graph.Pixels), stored: stored, replaced: source.Replaced, used: map[string]bool{}}
	if stored.hasPrefix("encoder.") {
		encoded := c.encode(n, n.Picture(EncoderInput, m.Scale, colours))
		n.Alias(m.Latents.convert(n, encoded, true), EncoderOutput)
	}
	decoded := c.decode(n, m.Latents.convert(n, n.Picture(DecoderInput, 1, m.Channels), false))
	n.Alias(decoded, DecoderOutput)

	if n.err != nil {
		return nil, fmt.Errorf("%s: %w", source.Weights.Source, n.err)
	}
	if m.Graph, err = n.Graph(); err != nil {
		return nil, fmt.Errorf("the config does not describe a working %s: %w", m.Class, err)
	}
	if encoded := m.Graph.Node(EncoderOutput); decoded.Zoom != m.Scale || encoded != nil && encoded.Zoom != 1 {
		return nil, errors.New("the config's encoder and decoder change a picture's size by different factors")
	}
	if unused := n.unused(); unused != nil {
		return nil, fmt.Errorf("%s has %d weights that its config does not use, such as %s: check that the config belongs to it",
			source.Weights.Source, len(unused), strings.Join(unused[:min(3, len(unused))], ", "))
	}
	m.Weights = n.weights
	return m, nil
}

// convert adds the way from a diffusion model's latents to the VAE's own, or back.
func (l Latents) convert(n *net, x *graph.Node, back bool) *graph.Node {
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
