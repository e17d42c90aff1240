package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/module"
	"github.com/dopplernb/dopplernb/engine/nn"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

func newModule(function nn.Module, weights nn.Weights) (*module.Module, error) {
	if function == nil {
		return nil, errors.New("the module is nil")
	}
	return module.New(function, weights)
}

// Splice replaces each tensor that matches a pattern by a module's output for it, on the device, in every phase.
// The module's own tensors get names such as "layer.8.layer_in.features", and its input "layer.8.layer_in.input".
// It takes its turn among edits and patches.
//
// For Load and With.
func Splice(pattern string, function nn.Module, weights nn.Weights) Option {
	own, err := newModule(function, weights)
	return option("Splice", err, func(s *call.Settings) {
		s.Changes = append(slices.Clip(s.Changes), model.Spliced(pattern, own))
	})
}

// Apply runs a module alone on the rows of x, [rows, ...]; a vector is one row. It returns the module's output, or
// with Keep one of the tensors that the module names.
func Apply(
	ctx context.Context, function nn.Module, weights nn.Weights, x *tensor.Tensor, options ...Option,
) (*tensor.Tensor, error) {
	s := &call.Settings{}
	own, err := newModule(function, weights)
	if err := cmp.Or(err, given(x), take(s, "Apply", options)); err != nil {
		return nil, err
	}
	return own.Apply(ctx, x, cmp.Or(s.Keep, module.OutputName), s.Choice, s.Listener)
}
