package doppler

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/engine/nn"
)

var stopped atomic.Pointer[Training]

// StoppedTraining returns the training that Stop last interrupted, with the weights of its last whole step.
func StoppedTraining() *Training {
	t := stopped.Load()
	if t == nil {
		panic(errors.New("no training has been stopped"))
	}
	return t
}

// trained ends the cell with a training's error, but keeps what it had.
func trained(t *engine.Training, err error) *Training {
	if t != nil && err != nil {
		stopped.Store(wrapTraining(t))
		fmt.Fprintf(os.Stderr, "stopped after %d steps: doppler.StoppedTraining() has the weights so far\n", t.Losses.Len())
	}
	return wrapTraining(must(t, err))
}

// trainInCell shows its loss as it goes. After Stop, StoppedTraining has the weights so far.
func trainInCell(loss nn.Module, weights nn.Weights, data any, options ...Option) *Training {
	return trained(engine.Train(Context(), loss, weights, data, reporting("Train", options)...))
}

// trainSpliceInCell shows its loss as it goes. After Stop, StoppedTraining has the weights so far.
func (m *Model) trainSpliceInCell(
	prompts any, pattern string, function nn.Module, weights nn.Weights, x Metric, options ...Option,
) *Training {
	return trained(unwrapModel(m).TrainSplice(Context(), prompts, pattern, function, weights, x, reporting("Train", options)...))
}

func (m *Model) trainLoRAInCell(prompts any, modules string, rank int, x Metric, options ...Option) *Training {
	return trained(unwrapModel(m).TrainLoRA(Context(), prompts, modules, rank, x, reporting("Train", options)...))
}
