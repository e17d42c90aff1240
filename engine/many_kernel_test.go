package engine

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
)

func TestAUsersKernelGetsOneSequenceUnlessItTakesBatches(t *testing.T) {
	each(t, []target{onExact}, func(t *testing.T, on target) {
		ctx, base := t.Context(), on.load(t, fixture("llama"))
		prompts, options := randomPrompts(seeded("kernels"), base, 3, 2, 3), []Option{MaxTokens(3), EndTokens(), Temperature(0)}
		want := must(base.GenerateAll(ctx, prompts, options...))
		firstRowOnly := strings.Replace(product, "groups(N, THREADS), T", "groups(N, THREADS), 1", 1)
		require.NotEqual(t, product, firstRowOnly)
		// As a released kernel may, it takes a row's slot from its place in the batch.
		bySlot := strings.Replace(must(BuiltinKernel("append")).Source, "rows[id.y].slot", "batch.keys - batch.count + id.y", 1)
		cached := base.model.Graph.Node("layer.0.attn_out").Inputs[1].String()

		for name, c := range map[string]struct {
			use     Option
			batched bool
		}{
			"decode":  {Use(must(Kernel(firstRowOnly)), "layer.0.o_proj", DecodePhase), false},
			"cache":   {Use(must(Kernel(bySlot)), cached, PrefillPhase), false},
			"prefill": {Use(must(Kernel(product)), "layer.0.o_proj", PrefillPhase), true},
			"batches": {Use(must(Kernel("//! batches\n"+product)), "layer.0.o_proj"), true},
		} {
			var warnings []string
			m := must(base.With(ctx, c.use, OnWarning(func(message string) { warnings = append(warnings, message) })))
			batches := cramp(m, 512, 0)
			for i, got := range must(m.GenerateAll(ctx, prompts, options...)) {
				require.Equal(t, want[i].Tokens, got.Tokens, name)
			}
			lanes := convert(*batches, func(b *backend.Batch) int { return b.Lanes })
			require.Equal(t, c.batched, lanes[0] == len(prompts), name)
			require.Equal(t, !c.batched, strings.Contains(strings.Join(warnings, ""), "//! batches"), name)
		}

		// One that says so wrongly is right on one prompt, and caught on many.
		wrong := must(base.With(ctx, Use(must(Kernel("//! batches\n"+firstRowOnly)), "layer.0.o_proj", DecodePhase)))
		require.NoError(t, must(Compare(ctx, base, wrong, prompts[0])).Require())
		c := must(Compare(ctx, base, wrong, prompts))
		require.Equal(t, []any{false, "layer.0.o_proj", DecodePhase}, []any{c.OK, c.First, c.Phase})
	})
}

func TestCheckTriesAKernelThatTakesBatchesOnManyPrompts(t *testing.T) {
	m := onWebGPU(t, "llama")
	attention := must(BuiltinKernel("attention_chunked")).Source
	for name, c := range map[string]struct {
		source, at, right, wrong string
		phase                    Phase
	}{
		"one row":              {product, "layer.0.o_proj", "groups(N, THREADS), T", "groups(N, THREADS), 1", DecodePhase},
		"one cache in decode":  {attention, "layer.0.attn_out", "var start = seen.x", "var start = 0u", DecodePhase},
		"one cache in prefill": {attention, "layer.0.attn_out", "var start = seen.x", "var start = 0u", PrefillPhase},
	} {
		t.Run(name, func(t *testing.T) {
			check := func(source string) *KernelCheck {
				return must(m.Check(t.Context(), must(Kernel(source)), c.at, c.phase, PromptTokens(8)))
			}
			require.NoError(t, check("//! batches\n"+c.source).Require())
			wrong := check("//! batches\n" + strings.Replace(c.source, c.right, c.wrong, 1))
			require.False(t, wrong.OK)
			require.Contains(t, wrong.Fault.Size, "13 prompts at once", "one prompt shows no fault")
			require.NotContains(t, wrong.String(), "//! require")
		})
	}
}

func TestCompareTakesManyPrompts(t *testing.T) {
	each(t, []target{onFast}, func(t *testing.T, on target) {
		ctx, m := t.Context(), on.load(t, fixture("lfm2"))
		prompts, plain := randomPrompts(seeded("compare"), m, 9, 1, 20, 4, 7), must(m.With(ctx, Backend("cpu")))
		c := must(Compare(ctx, plain, m, prompts))
		require.NoError(t, c.Require())
		require.Equal(t, DecodePhase, c.Tensors[len(c.Tensors)-1].Phase)

		onlyInOne := Edit("layer.1.ffn_out", Zero(), PositionsEach([][]int{{0}, {0}, {0}, {5}, {0}}))
		all := Edit("layer.1.ffn_out", Zero(), Positions(0))
		c = must(Compare(ctx, must(plain.With(ctx, all)), must(plain.With(ctx, all, onlyInOne)), prompts))
		require.Equal(t, []any{"layer.1.ffn_out", DecodePhase}, []any{c.First, c.Phase})
	})
}

func TestAChainOfPrimitivesIsOneKernel(t *testing.T) {
	each(t, []target{onFast}, func(t *testing.T, on target) {
		base := on.load(t, fixture("llama"))
		vector := must(must(base.Trace(t.Context(), text, "layer.0.attn_out", Positions(0))).Get("layer.0.attn_out"))
		m := must(base.With(t.Context(), Edit("layer.0.attn_out", Plus(vector), Heads(1), Positions(-1))))
		var generated []string
		for _, step := range must(m.Plan(t.Context(), PrefillPhase)).Steps {
			if step.Kernel == "elementwise" {
				generated = append(generated, step.Op)
			}
		}
		require.Len(t, generated, 1)
		require.Subset(t, strings.Split(generated[0], "+"), []string{"less", "times", "plus", "edit"})
	})
}
