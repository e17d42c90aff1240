// Package arch turns a checkpoint's config and weights into a graph. A family of transformers is a function written
// with package nn, in package families or in a cell, and a preset in presets/models. VAEs are in package vae.
// It knows no device, and leaves the weights in their files.
package arch

import (
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// The names that every transformer has at its ends; Logits only with an output head, and Embedding only with a pooling.
const (
	EmbedOut     = "embed_out"
	PreFinalNorm = "pre_final_norm"
	FinalNorm    = "final_norm"
	Logits       = "logits"
	Embedding    = "embedding"
)

// Source is everything that decides what a model computes.
type Source struct {
	Config  []byte // config.json
	Weights *weights.Set

	Family *Family // in place of the preset's, or nil
	Preset []byte  // in place of the one that the config picks, or nil

	// Overrides are the user's values for keys of the config, where a dot reaches into an object.
	// A key that the model does not read is an error.
	Overrides map[string]any
	// Replace, if set, gives the tensor to use for each weight, which must keep its shape.
	// Where an adapter holds a whole weight, both that and the model's own are offered.
	// A tied output head is offered as lm_head.weight, after the embedding table and as that was replaced.
	Replace func(w Weight) *weights.Tensor

	// HeadInputs adds q_in, k_in and v_in to each attention, as parts of long forms.
	HeadInputs bool

	Adapters []ScaledAdapter
	Pipeline []byte   // a layer pipeline in Doppler's JSON form, or nil
	Pooling  *Pooling // from ReadPooling; a checkpoint that has one needs no output head
}

// Kind says how a weight is used, and so whether it is worth quantising.
type Kind int

const (
	// Small is a norm, a bias, a router, a table of positions or the like.
	Small Kind = iota
	// Matrix is the weight of a product, or a stack of experts.
	Matrix
	// Table has a row for each token of the vocabulary.
	Table
)

// Model is the description of a model of any kind.
type Model struct {
	Name  string // of the architecture, such as "Qwen3"
	Graph *graph.Graph
	// Gate is the output that a comparison includes if both sides have it, whatever else it keeps.
	Gate     string
	Weights  []Weight // as they are after Replace, in the order of their first use
	Warnings []string

	// What the host needs to know besides the graph. Each is nil in a model that has no such part.
	Transformer *Config
	Pooling     *Pooling
	Vision      *Vision
	Tiling      *Tiling
	Latents     *Latents
}

// Config is a transformer's main dimensions. Where layers differ, they are those that the config states for the whole.
type Config struct {
	Family     string // the preset's id, such as "qwen3"
	Activation string // as config.json names it

	Layers, Width, Inner      int
	Heads, KVHeads, HeadSize  int
	Vocabulary, ContextLength int // zero unless the rows are tokens
	Experts, ExpertsPerToken  int // zero in a dense model
}

// Latents describes those of a VAE.
type Latents struct {
	Channels int
	Scale    int // the pixels along the side of one latent
	// For a diffusion model's latents z, the VAE's own are z × Std / Scaling + Mean + Shift.
	Scaling, Shift float64
	Mean, Std      []float64 // for each channel, or nil
}
