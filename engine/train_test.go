package engine

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/nn"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// under returns the tensors whose names have a prefix, without it.
func under(prefix string, tensors nn.Weights) nn.Weights {
	found := nn.Weights{}
	for name, x := range tensors {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			found[rest] = x
		}
	}
	return found
}

func requireTraining(t *testing.T, want nn.Weights, got *Training) {
	t.Helper()
	worst := requireNear(t, want["losses"], got.Losses, 1e-4, "losses")
	require.Len(t, got.Weights, len(under("end/", want)))
	for name, x := range under("end/", want) {
		worst = max(worst, requireNear(t, x, got.Weights[name], gradientTolerance, name))
	}
	t.Logf("within %.1e", worst)
}

func saeLoss(b *nn.Builder, x nn.Value) nn.Value {
	features := x.Sub(b.Weight("b_dec")).MatMul(b.Weight("W_enc")).Add(b.Weight("b_enc")).ReLU()
	return features.MatMul(b.Weight("W_dec")).Add(b.Weight("b_dec")).Sub(x).Square().Sum().Add(features.Sum().Mul(0.1))
}

func TestAnAutoencodersAdamMatchesPyTorch(t *testing.T) {
	want := byPyTorch("autoencoder")
	each(t, floatTargets, func(t *testing.T, on target) {
		options := append(on.options(), Steps(20), LearningRate(0.01))
		requireTraining(t, want, must(Train(t.Context(), saeLoss, under("start/", want), want["data"], options...)))
	})
}

func TestALoRAsAdamMatchesPEFT(t *testing.T) {
	prompts := [][]int{scriptTokens(9, 0), scriptTokens(4, 1), scriptTokens(13, 2)}
	each(t, floatTargets, func(t *testing.T, on target) {
		for family, modules := range map[string]string{"llama": "q_proj o_proj", "gpt2": "c_attn"} {
			if on != onCPU && family == "llama" && !fullSize() {
				continue
			}
			ctx, m, want, folder := t.Context(), on.load(t, fixture(family)), byPyTorch("lora_"+family), t.TempDir()
			cramp(m, 16, 0) // so that a step takes two batches
			got := must(m.TrainLoRA(ctx, prompts, modules, 2, Loss(), StartFrom(under("start/", want)), Steps(20), LearningRate(0.01)))
			requireTraining(t, want, got)
			require.InEpsilon(t, got.Losses.At(0), must(m.Measure(ctx, prompts, Loss())).Mean().Item(), 1e-5, "the model is as it was")

			require.NoError(t, got.SaveLoRA(folder))
			loss := must(must(m.With(ctx, LoRA(folder), Backend("cpu"))).Measure(ctx, prompts, Loss())).Mean().Item()
			require.Less(t, loss, float64(got.Losses.At(-1)))
			if python := os.Getenv("DOPPLERNB_TEST_PYTHON"); python != "" && on == onCPU {
				printed := must(exec.CommandContext(ctx, python, "testdata/gradients/generate.py", family, folder).Output())
				require.InEpsilon(t, must(strconv.ParseFloat(strings.TrimSpace(string(printed)), 64)), loss, 1e-5, "PEFT's loss")
			}
		}
	})
}

func TestASteeringVectorIsLearned(t *testing.T) {
	const name = "layer.0.layer_out"
	ctx, m := t.Context(), onCPU.load(t, fixture("llama"))
	prompts, x := randomPrompts(seeded("steer"), m, 3, 5, 4, 6, 2), LogProbability([]int{7})
	steer := func(b *nn.Builder, x nn.Value) nn.Value { return x.Add(b.Weight("v")) }
	start := nn.Weights{"v": tensor.Full(0, m.Config.Width)}
	train := func(seed int) *Training {
		return must(m.TrainSplice(ctx, prompts, name, steer, start, x.Times(-1), Steps(30), BatchSize(2), LearningRate(0.3), Seed(seed)))
	}
	got := train(1)
	steered := must(m.With(ctx, Splice(name, steer, got.Weights)))
	require.Greater(t, must(steered.Measure(ctx, prompts, x)).Min().Item(), must(m.Measure(ctx, prompts, x)).Max().Item())
	require.Equal(t, got.Losses.Floats(), train(1).Losses.Floats())
	require.NotEqual(t, got.Losses.Floats(), train(2).Losses.Floats())
	require.Zero(t, start["v"].Abs().Max().Item())
}

// meanLoss is a loss whose gradient is zero, so that each step's is the mean of its batch.
func meanLoss(b *nn.Builder, x nn.Value) nn.Value { return x.Mean().Add(b.Weight("w").Mul(0)) }

func TestAPassShufflesEveryRowOnce(t *testing.T) {
	ctx, rows, w := t.Context(), tensor.Range(12).Reshape(12, 1), nn.Weights{"w": tensor.Full(1, 1)}
	stream := slices.Values([]*tensor.Tensor{rows.Slice(0, 0, 5), rows.Slice(0, 5, 12)})
	for _, data := range []any{rows, stream} {
		losses := must(Train(ctx, meanLoss, w, data, BatchSize(1), Backend("cpu"))).Losses.Floats()
		require.ElementsMatch(t, rows.Floats(), losses)
		require.False(t, slices.IsSorted(losses))
		require.Equal(t, 7, must(Train(ctx, meanLoss, w, data, BatchSize(5), Steps(7), Backend("cpu"))).Losses.Len())
	}

	m := onCPU.load(t, fixture("llama"))
	corpus := randomPrompts(seeded("stream"), m, 4, 9, 6)
	all := must(must(m.TraceAll(ctx, corpus, "final_norm")).Concat("final_norm"))
	losses := must(Train(ctx, meanLoss, w, m.Activations(corpus, "final_norm"), BatchSize(1), Backend("cpu"))).Losses
	requireNear(t, all.Mean(1).Sort(0), losses.Sort(0), 1e-5, "rows")
}

func TestAStoppedTrainingKeepsItsWeights(t *testing.T) {
	want := byPyTorch("autoencoder")
	ctx, cancel := context.WithCancel(t.Context())
	var shown Progress
	got, err := Train(ctx, saeLoss, under("start/", want), want["data"], Backend("cpu"), Steps(9), OnProgress(func(p Progress) { shown = p; cancel() }))
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, Progress{Task: fmt.Sprintf("loss %.4g", got.Losses.At(0)), Unit: "steps", Done: 1, Total: 9}, shown)
	one := must(Train(t.Context(), saeLoss, under("start/", want), want["data"], Backend("cpu"), Steps(1)))
	requireNear(t, one.Weights["W_enc"], got.Weights["W_enc"], 0, "the weights of one step")
}

func TestAWeightThatCannotChangeIsNamed(t *testing.T) {
	var warnings []string
	jump := func(b *nn.Builder, x nn.Value) nn.Value { return x.Greater(b.Weight("threshold")).Mul(b.Weight("w")) }
	start := nn.Weights{"threshold": tensor.Full(0, 1), "w": tensor.Full(1, 1)}
	warn := OnWarning(func(message string) { warnings = append(warnings, message) })
	must(Train(t.Context(), jump, start, tensor.Full(1, 4, 1), Steps(3), Backend("cpu"), warn))
	require.Len(t, warnings, 1)
	require.Contains(t, warnings[0], "threshold will not change")
}

func TestATrainingThatGoesWrongSaysWhere(t *testing.T) {
	ctx, m, data := t.Context(), onCPU.load(t, fixture("llama")), tensor.Full(1, 4, 1)
	train := func(data any, start float64, loss func(w nn.Value) nn.Value) error {
		module := func(b *nn.Builder, x nn.Value) nn.Value { return loss(b.Weight("w")).Mul(x) }
		return errorOf(Train(ctx, module, nn.Weights{"w": tensor.Full(start, 1)}, data, Steps(9), LearningRate(1), Backend("cpu")))
	}
	for want, err := range map[string]error{
		"the loss is NaN at step 4":                train(data, 2.5, func(w nn.Value) nn.Value { return w.Add(w.Detach().Log().Mul(0)) }),
		"a gradient is NaN or too large at step 1": train(data, 0, nn.Value.Sqrt),
		"no gradient reaches any weight":           train(data, 1, func(w nn.Value) nn.Value { return w.Less(2) }),
		"this one returns [2]":                     train(tensor.Full(1, 4, 2), 1, nn.Value.Sqrt),
		"must be [rows, ...]":                      train(tensor.Full(1, 4), 1, nn.Value.Sqrt),
		"has no rows for step 1":                   train(slices.Values([]*tensor.Tensor{}), 1, nn.Value.Sqrt),
		"not this []string":                        train([]string{"a"}, 1, nn.Value.Sqrt),
		`no linear module is named "query"`:        errorOf(m.TrainLoRA(ctx, []string{text}, "query", 2, Loss())),
		"the rank is 0":                            errorOf(m.TrainLoRA(ctx, []string{text}, "q_proj", 0, Loss())),
		"not the weights of a LoRA":                (&Training{Weights: nn.Weights{"w": data}}).SaveLoRA(t.TempDir()),
	} {
		require.ErrorContains(t, err, want)
	}
}
