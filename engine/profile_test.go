package engine

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/tensor"
)

func TestProfileAccountsForEveryProduct(t *testing.T) {
	each(t, []target{onCPU, onExact}, func(t *testing.T, on target) {
		p := must(on.load(t, fixture("llama")).Profile(t.Context(), text, Steps(3)))
		find := func(steps []StepTime, phase Phase, op string) StepTime {
			i := slices.IndexFunc(steps, func(s StepTime) bool { return s.Phase == phase && s.Op == op })
			require.GreaterOrEqual(t, i, 0, "no %s in\n%v", op, p)
			return steps[i]
		}
		const weight = 21 * 30 // [inner, width], in bf16
		up := find(p.Steps, PrefillPhase, "up_proj")
		require.Equal(t, StepTime{PrefillPhase, "layer.0.ffn_up", "up_proj", up.Kernel, 0, 1, up.Time, 2*weight + 4*23*(30+21), 2 * 23 * weight, up.Matrices}, up)
		require.Equal(t, 2.0*2*weight, find(p.ByOp(), DecodePhase, "up_proj").FLOPs, "two layers, one token")
		require.Equal(t, 2.0*67*30, find(p.Steps, PrefillPhase, "lm_head").FLOPs, "the last token only")
		require.Equal(t, 4.0*(23*24/2)*30, find(p.Steps, PrefillPhase, "attention").FLOPs, "causal")

		total := func(steps []StepTime) (sum time.Duration) {
			for _, step := range steps {
				sum += step.Time
			}
			return sum
		}
		require.Positive(t, total(p.Steps))
		require.Equal(t, total(p.Steps), total(p.ByKernel()))
		require.Contains(t, p.String(), "up_proj")
	})
}

func TestBenchRunsWhatWasAsked(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		var starts []int
		m := on.load(t, fixture("lfm2"), Patch("embed_out", func(x *tensor.Tensor, at Site) *tensor.Tensor {
			starts = append(starts, at.Start)
			return x
		}))
		b := must(m.Bench(t.Context(), PromptTokens(9), MaxTokens(2), Depth(5), Repeats(2)))
		require.Equal(t, append([]int{0}, slices.Repeat([]int{5, 5, 6, 7}, 3)...), starts)
		require.Equal(t, []int{9, 2}, []int{b.Prefill.Tokens, b.Decode.Tokens})
		require.True(t, 0 < b.Decode.Lowest && b.Decode.Lowest <= b.Decode.Median && b.Decode.Median <= b.Decode.Highest)
		require.Greater(t, b.Decode.BytesPerSecond/b.Decode.Median, 0.5*float64(m.Config.WeightBytes))
		require.Zero(t, must(on.load(t, fixture("bert")).Bench(t.Context(), Repeats(1))).Decode)
	})
}

func TestTheSpeedGate(t *testing.T) {
	m := onCPU.load(t, fixture("llama"))
	slow := must(m.With(t.Context(), Patch("embed_out", func(x *tensor.Tensor, _ Site) *tensor.Tensor {
		time.Sleep(20 * time.Millisecond) // hundreds of times a whole run
		return x
	})))
	brief := []Option{PromptTokens(2), MaxTokens(1), Repeats(3)}
	require.NoError(t, must(m.Bench(t.Context(), brief...)).RequireWithin(t.Context(), slow, 0.05))
	err := must(slow.Bench(t.Context(), brief...)).RequireWithin(t.Context(), m, 0.05)
	require.ErrorContains(t, err, "slower than the baseline's, and 5% is allowed")
	require.Equal(t, 2, strings.Count(err.Error(), "tokens/s"), "both tables")
}
