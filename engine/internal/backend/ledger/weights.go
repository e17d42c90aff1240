package ledger

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Weights lists what an op reads: matrices, which are worth keeping packed, and small tensors, which are not.
func Weights(op graph.Op) (matrices, vectors []*weights.Tensor) {
	switch op := op.(type) {
	case graph.Lookup:
		return present(op.Table), nil
	case graph.Linear:
		return present(op.Weight), present(op.Bias)
	case graph.HeadLinear:
		return present(op.Weight), nil
	case graph.Norm:
		return nil, present(op.Weight, op.Bias)
	case graph.AddVector:
		return nil, present(op.Vector)
	case graph.Convolve:
		return nil, present(op.Weight, op.Bias)
	case graph.DeltaRule:
		return nil, present(op.LogRate, op.StepBias)
	case graph.RouteWeights:
		return nil, present(op.Scale)
	case graph.Conv2D:
		return present(op.Weight), present(op.Bias)
	case graph.GroupNorm:
		return nil, present(op.Weight, op.Bias)
	case graph.ExpertLinear:
		return present(op.Weight), nil
	}
	return nil, nil
}

func present(tensors ...*weights.Tensor) []*weights.Tensor {
	return slices.DeleteFunc(tensors, func(t *weights.Tensor) bool { return t == nil })
}
