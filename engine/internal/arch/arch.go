// Package arch turns a checkpoint's config and weights into a graph. Each family of models is one file here and
// a preset in presets/models. It knows no device, and leaves the weights in their files.
package arch

import (
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Source is everything that decides what a model computes.
type Source struct {
	Config  []byte // config.json
	Weights *weights.Set

	// Overrides are the user's values for keys of the config, where a dot reaches into an object.
	// A key that the model does not read is an error.
	Overrides map[string]any
	// Replace, if set, gives the tensor to use for each weight, which must keep its shape.
	// A tied output head is offered as lm_head.weight, after the embedding table and as that was replaced.
	Replace func(w Weight) *weights.Tensor

	Adapters []ScaledAdapter
	Pipeline []byte   // a layer pipeline in Doppler's JSON form, or nil
	Pooling  *Pooling // from ReadPooling; a checkpoint that has one needs no output head
}

// Weight is a tensor that a model uses, under the checkpoint's name for it. A matrix is [out, in].
type Weight struct {
	Name   string
	Tensor *weights.Tensor
	Kind   Kind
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

// Model is the description of a model.
type Model struct {
	Config   Config
	Graph    *graph.Graph
	Weights  []Weight // as they are after Replace, in the order of their first use
	Pooling  *Pooling // nil unless the checkpoint says how to embed a text
	Vision   *Vision  // nil unless the model reads pictures
	Warnings []string
}

// Config is a model's main dimensions. Where layers differ, they are those that the config states for the model as a whole.
type Config struct {
	Family     string // the preset's id, such as "qwen3"
	Name       string // such as "Qwen3"
	Activation string // as config.json names it

	Layers, Width, Inner      int
	Heads, KVHeads, HeadSize  int
	Vocabulary, ContextLength int
	Experts, ExpertsPerToken  int // zero in a dense model

	Causal    bool // otherwise each token sees its whole sequence
	Logits    bool // the graph ends in logits; otherwise it ends in final_norm
	Recurrent bool // some layer carries a graph.State
}
