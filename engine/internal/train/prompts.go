package train

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/derive"
	"github.com/dopplernb/dopplernb/engine/internal/gradient"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/metric"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/module"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

const defaultPrompts = 16

// Spliced trains a module that is spliced into a frozen model, to lower a metric's mean over some prompts.
func Spliced(
	ctx context.Context, m *model.Model, prompts any, pattern string, own *module.Module, x metric.Metric, s *call.Settings,
) (*Result, error) {
	v := m.Variant
	v.Changes = append(slices.Clip(v.Changes), model.Spliced(pattern, own))
	return onPrompts(ctx, m, v, prompts, x, s, own.Weights, ofModule(own.Weights))
}

// onPrompts trains the weights that find knows, in a variant of a model.
func onPrompts(
	ctx context.Context, parent *model.Model, v model.Variant, value any, x metric.Metric, s *call.Settings,
	start map[string]*weights.Tensor, find finder,
) (*Result, error) {
	m, err := parent.With(ctx, v)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	prompts, err := prompt.Admitted(ctx, m, value, s)
	if err != nil {
		return nil, err
	}
	bound, err := x.Bind(ctx, m, prompts, s)
	if err != nil {
		return nil, err
	}
	size := cmp.Or(s.BatchSize, defaultPrompts)
	total := call.First((len(prompts)+size-1)/size, s.Steps)
	work := bound.Work()
	work.Derivatives = accumulate(fmt.Sprint("training ", s.HoldPatches),
		func(b *graph.Builder, named map[string]*graph.Node, request gradient.Request) []*graph.Node {
			request.HoldPatches = s.HoldPatches
			return derive.OfMetric(b, named, request)
		})
	return fit(ctx, bound.Runner.On("training", trainable(bound.Runner.Graph, find)), start, total, s, func(a *adam) error {
		random := shuffler(s)
		work.Planned = a.planned
		var order []int
		for range total {
			if len(order) == 0 {
				order = random.Perm(len(prompts))
			}
			batch := order[:min(size, len(order))]
			order, bound.Factor = order[len(batch):], x.Factor/float64(len(batch))
			shares, sequences := make([]float32, len(batch)), make([]*runner.Sequence, len(batch))
			for i, index := range batch {
				sequences[i] = bound.Sequence(index, &shares[i])
			}
			if err := a.model.RunAll(ctx, runner.Listed(sequences), work, s.Listener); err != nil {
				return err
			}
			var loss float64
			for _, share := range shares {
				loss += float64(share)
			}
			if err := a.step(ctx, loss); err != nil {
				return err
			}
		}
		return nil
	})
}
