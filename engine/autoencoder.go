package engine

import (
	"context"
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/sparse"
	"github.com/dopplernb/dopplernb/engine/nn"
)

// Autoencoder is a sparse autoencoder for one of a model's tensors, as the arguments of Splice and Apply:
//
//	Splice(sae.Name, sae.WithError, sae.Weights)
type Autoencoder struct {
	// Name is that of the tensor that it was trained on, such as "layer.8.layer_in".
	Name string
	// Weights has W_enc [width, features], b_enc, W_dec [features, width], b_dec and, for JumpReLU, threshold.
	// Any constant scale that its config states is folded in.
	Weights nn.Weights
	// Module returns its reconstruction of a row, and names "features".
	Module nn.Module
	// WithError is Module plus the tensor "error", which is what the unedited features' reconstruction lacks. So it
	// changes nothing until a feature is edited. As in SAELens, gradients go upstream through the features alone.
	WithError nn.Module
}

// LoadAutoencoder reads a ReLU, JumpReLU or top-k sparse autoencoder for the model, as SAELens or Gemma Scope save it.
// The source is its folder or its weights' file, here or on Hugging Face, as in
// "jbloom/GPT2-Small-SAEs-Reformatted/blocks.8.hook_resid_pre"; nothing else of a repository is downloaded.
// The option Config overrides a key of its config, and Config("hook_name", "layer.8.layer_out") names its tensor.
func (m *Model) LoadAutoencoder(ctx context.Context, source string, options ...Option) (*Autoencoder, error) {
	return within(m, "", nil, func(s *call.Settings) (*Autoencoder, error) {
		s.Overrides = nil // those are for the model's config
		if err := take(s, "LoadAutoencoder", options); err != nil {
			return nil, err
		}
		a, err := sparse.Load(ctx, m.model, source, &s.Variant)
		if err != nil {
			return nil, fmt.Errorf("loading the autoencoder %s: %w", source, err)
		}
		return &Autoencoder{Name: a.Name, Weights: a.Weights, Module: a.Reconstruct, WithError: a.WithError}, nil
	})
}

// String describes the autoencoder in one line.
func (a *Autoencoder) String() string {
	features := 0
	if bias := a.Weights["b_enc"]; bias != nil {
		features = bias.Len()
	}
	return fmt.Sprintf("a sparse autoencoder of %s, with %d features", a.Name, features)
}
