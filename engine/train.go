package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/iterator"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
	"github.com/dopplernb/dopplernb/engine/internal/train"
	"github.com/dopplernb/dopplernb/engine/nn"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Training is what a training gives. The weights that it began with, and every model, stay as they were.
// A notebook shows its losses.
type Training struct {
	Weights nn.Weights
	Losses  *tensor.Tensor // [steps]: that of each step's batch, before the step

	base string // the source of a LoRA's model
}

// String describes the training in brief.
func (t *Training) String() string {
	if t.Losses.Len() == 0 {
		return "a training of no steps"
	}
	return fmt.Sprintf("a training of %d steps, whose loss went from %.4g to %.4g",
		t.Losses.Len(), t.Losses.At(0), t.Losses.At(-1))
}

// SaveLoRA writes what TrainLoRA gave to a folder, as PEFT does. The option LoRA attaches that.
func (t *Training) SaveLoRA(folder string) error { return train.SaveLoRA(folder, t.Weights, t.base) }

func wrapTraining(r *train.Result, err error) (*Training, error) {
	if r == nil {
		return nil, err
	}
	return &Training{Weights: r.Weights, Losses: runner.Adopt(r.Losses, len(r.Losses))}, err
}

// Activations is the rows of a tensor over a corpus, as data for Train. They are made as they are needed.
type Activations struct{ source train.Source }

// Activations returns those of one tensor, at every token of a corpus or at Positions. The corpus is as for TraceEach.
func (m *Model) Activations(corpus any, name string, options ...Option) Activations {
	return Activations{func(ctx context.Context, take func(*tensor.Tensor) error) error {
		_, err := within(m, "Activations", options, func(s *call.Settings) (any, error) {
			s.Listener = s.Quiet()
			return nil, trace.Each(ctx, m.model, conversations(corpus), name, s, func(_ int, t *trace.Trace) error {
				if len(t.Records) != 1 || t.Records[0].Layout != runner.ByRow {
					return fmt.Errorf("activations are of one tensor with no axis of keys, but %q gives %v", name, t)
				}
				return take(t.Records[0].Tensor())
			})
		})
		return err
	}}
}

// Train fits a module's weights by Adam, on the device. The module returns the loss of a row, and a step lowers the mean
// over a batch. The data is a *Tensor [rows, ...], an iterator of such tensors, or a model's Activations. It is shuffled
// by the Seed, a stream 256 MB at a time.
//
// In a program, a call that is cancelled returns the weights so far with the error.
func Train(ctx context.Context, loss nn.Module, weights nn.Weights, data any, options ...Option) (*Training, error) {
	s := &call.Settings{}
	own, err := newModule(loss, weights)
	if err := cmp.Or(err, take(s, "Train", options)); err != nil {
		return nil, err
	}
	source, count, err := dataOf(data)
	if err != nil {
		return nil, err
	}
	return wrapTraining(train.OnRows(ctx, own, source, count, s))
}

// dataOf also gives the number of rows, or zero if that is not known.
func dataOf(data any) (source train.Source, count int, err error) {
	switch data := data.(type) {
	case Activations:
		if data.source != nil {
			return data.source, 0, nil
		}
	case *tensor.Tensor:
		if data != nil && len(data.Shape()) > 0 {
			return func(_ context.Context, take func(*tensor.Tensor) error) error { return take(data) }, data.Dim(0), nil
		}
	}
	if each := iterator.Of[*tensor.Tensor](data); each != nil {
		return func(_ context.Context, take func(*tensor.Tensor) error) error {
			for x := range each {
				if err := take(x); err != nil {
					return err
				}
			}
			return nil
		}, 0, nil
	}
	return nil, 0, fmt.Errorf("the data is a *Tensor of rows, an iterator of those or Activations, and not this %s",
		call.TypeOf(data))
}

// TrainSplice fits the weights of a module that is spliced into the frozen model, as by Splice, such as a steering
// vector. A step lowers the mean of a metric over a batch of the prompts, which are as for TraceAll.
//
// In a program, a call that is cancelled returns the weights so far with the error.
func (m *Model) TrainSplice(
	ctx context.Context, prompts any, pattern string, function nn.Module, weights nn.Weights, x Metric, options ...Option,
) (*Training, error) {
	return measuring(m, x, "TrainSplice", options, func(s *call.Settings) (*Training, error) {
		own, err := newModule(function, weights)
		if err != nil {
			return nil, err
		}
		return wrapTraining(train.Spliced(ctx, m.model, conversations(prompts), pattern, own, x.metric, s))
	})
}

// TrainLoRA is TrainSplice for an adapter of some rank. Its modules are named by the ends of their Hugging Face names,
// as in "q_proj v_proj" or "layers.9.mlp.*". It starts as PEFT's does, with an alpha equal to its rank.
func (m *Model) TrainLoRA(
	ctx context.Context, prompts any, modules string, rank int, x Metric, options ...Option,
) (*Training, error) {
	return measuring(m, x, "TrainLoRA", options, func(s *call.Settings) (*Training, error) {
		t, err := wrapTraining(train.LoRA(ctx, m.model, conversations(prompts), modules, rank, x.metric, s))
		if t != nil {
			t.base = m.Config.Source
		}
		return t, err
	})
}

// LearningRate is Adam's; 0.001 by default. Its other constants are PyTorch's defaults.
//
// For Train, TrainSplice and TrainLoRA.
func LearningRate(rate float64) Option {
	return option("LearningRate", finite(rate, rate > 0, "finite and above 0"), func(s *call.Settings) {
		s.LearningRate = &rate
	})
}

// BatchSize is the rows of a step, 256 by default, or its prompts, 16. A device that takes fewer sums their gradients.
//
// For Train, TrainSplice and TrainLoRA.
func BatchSize(n int) Option {
	return option("BatchSize", atLeast(n, 1), func(s *call.Settings) { s.BatchSize = n })
}

// StartFrom has an adapter start from these matrices, such as an earlier training's Weights.
//
// For TrainLoRA.
func StartFrom(weights nn.Weights) Option {
	weights = maps.Clone(weights)
	return option("StartFrom", unless(len(weights) > 0, "there are no matrices"), func(s *call.Settings) {
		s.Start = weights
	})
}
