package engine

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

func TestCompareSuggestsWhatAPortGotWrong(t *testing.T) {
	ctx := t.Context()
	targets := []target{onCPU}
	if fullSize() {
		targets = mainTargets
	}
	each(t, targets, func(t *testing.T, on target) {
		for _, test := range []struct {
			family, weight string
			change         func(*tensor.Tensor) *tensor.Tensor
			option         Option
			first, want    string
		}{
			{family: "qwen3", option: Config("rope_theta", 1e4), first: "layer.0.q_rope",
				want: "the candidate's theta is 10000, and the reference's is 1e+06"},
			{family: "qwen3", weight: "model.layers.1.post_attention_layernorm.weight", first: "layer.1.ffn_in",
				change: func(w *tensor.Tensor) *tensor.Tensor { return w.Sub(1) },
				want:   "the reference scales by 1 + weight"},
			{family: "qwen2", weight: "model.layers.1.self_attn.v_proj.bias", first: "layer.1.v_proj",
				change: func(w *tensor.Tensor) *tensor.Tensor { return w.Mul(0) },
				want:   "a bias is missing"},
			{family: "qwen2", weight: "model.layers.0.self_attn.o_proj.weight", first: "layer.0.o_proj",
				change: func(w *tensor.Tensor) *tensor.Tensor { return tensor.Einsum("ab->ba", w) },
				want:   "reads model.layers.0.self_attn.o_proj.weight as [in, out]"},
			{family: "qwen3", option: fault("layer.1.ffn_out", DecodePhase, 0.22), first: "layer.1.ffn_out",
				want: "the candidate's values are the reference's times 0.22"},
			{family: "qwen3", option: fault("layer.1.attn_scores", PrefillPhase, 4), first: "layer.1.attn_scores",
				want: "a constant factor"},
			{family: "qwen3", first: "layer.0.attn_out", want: "the candidate has [3, 23, 16]",
				option: Patch("layer.0.attn_out", func(x *tensor.Tensor, _ Site) *tensor.Tensor {
					return tensor.Einsum("thd->htd", x).Reshape(x.Shape()...)
				})},
			{family: "qwen3", option: Config("rms_norm_eps", 1e-2), first: "layer.0.post_input_norm"},
			{family: "qwen3", option: Config("hidden_act", "relu"), first: "layer.0.ffn_act"},
		} {
			m := on.load(t, fixture(test.family))
			if test.change != nil {
				test.option = SetWeight(test.weight, test.change(must(m.Weight(test.weight))))
			}
			c := must(Compare(ctx, m, must(m.With(ctx, test.option)), text))
			require.Equal(t, test.first, c.First)
			if test.want == "" {
				assert.Empty(t, c.Suggestions, test.first)
			} else if assert.Len(t, c.Suggestions, 1, test.want) {
				assert.Contains(t, c.Suggestions[0], test.want)
				assert.ErrorContains(t, c.Require(), c.Suggestions[0])
			}
		}
	})
}

func TestASuggestionNamesEachSideWhateverItIs(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, fixture("qwen3"))
	right := must(m.Trace(ctx, text, "*"))
	wrong := must(m.With(ctx, Config("rope_theta", 500)))
	for want, comparisons := range map[string][]*Comparison{
		"the candidate's theta is 500": {
			must(Compare(ctx, right, wrong, nil)),
			must(Compare(ctx, right, must(wrong.Trace(ctx, right.Tokens, "*")), nil)),
			must(Compare(ctx, m, wrong, []string{text, "Another"})),
		},
		"the reference's theta is 500": {must(Compare(ctx, wrong, right, nil))},
	} {
		for i, c := range comparisons {
			assert.Contains(t, c.String(), want, i)
		}
	}
}

func TestAFactorInPartOfAPromptIsNotCalledConstant(t *testing.T) {
	m := onCPU.load(t, fixture("llama"))
	for _, later := range []bool{false, true} {
		wrong := must(m.With(t.Context(), Patch("layer.0.ffn_out", func(x *tensor.Tensor, at Site) *tensor.Tensor {
			if later != (at.Start > 0) {
				return x
			}
			return x.Mul(2)
		})))
		ids := profile.MadeUp(0, 600, m.Config.Vocabulary)
		c := must(Compare(t.Context(), m, wrong, ids, Steps(0), Keep("*ffn_out")))
		require.Equal(t, "layer.0.ffn_out", c.First)
		require.Empty(t, c.Suggestions)
	}
}

func TestCompareTakesAMapOfNames(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, fixture("qwen3"))
	theirs := must(m.Trace(ctx, text, "*"))
	for _, record := range theirs.current().Records {
		if layer, ok := strings.CutSuffix(record.Name, ".ffn_out"); ok {
			record.Name = "model." + layer + ".mlp"
		}
	}
	file := filepath.Join(t.TempDir(), "theirs.safetensors")
	require.NoError(t, theirs.Save(file))
	theirs = must(ReadTrace(file))
	wrong := must(m.With(ctx, fault("layer.1.ffn_out", PrefillPhase, 2)))
	mapped := MapNames(map[string]string{"model.layer.*.mlp": "layer.*.ffn_out"})
	back := MapNames(map[string]string{"layer.*.ffn_out": "model.layer.*.mlp"})

	require.Len(t, must(Compare(ctx, theirs, m, nil)).Unchecked, 2)
	c := must(Compare(ctx, theirs, m, nil, mapped))
	require.NoError(t, c.Require())
	require.Empty(t, c.Unchecked)
	for _, c := range []*Comparison{
		must(Compare(ctx, theirs, wrong, nil, mapped)),
		must(Compare(ctx, theirs, wrong, nil, mapped, Keep("*.ffn_out"), Layers(1))),
		must(Compare(ctx, wrong, theirs, nil, back)),
		must(Compare(ctx, theirs, must(wrong.Trace(ctx, theirs.Tokens, "*")), nil, mapped)),
	} {
		require.Equal(t, "layer.1.ffn_out", c.First)
		require.Contains(t, c.String(), "a constant factor")
	}
	require.Contains(t, theirs.Names(), "model.layer.0.mlp")

	// Between models: one layer's output is the next one's input, and not its own.
	for _, prompt := range []any{text, []string{text, "Another"}} {
		c = must(Compare(ctx, m, m, prompt, MapNames(map[string]string{"layer.0.layer_out": "layer.1.layer_in"})))
		require.NoError(t, c.Require())
		require.Equal(t, []string{"layer.1.layer_in"}, c.Unchecked)
		require.True(t, slices.ContainsFunc(c.Tensors, func(d Difference) bool { return d.Name == "layer.1.layer_in" }))
		c = must(Compare(ctx, m, m, prompt, MapNames(map[string]string{"layer.*.layer_out": "layer.*.layer_in"})))
		require.Equal(t, "layer.0.layer_in", c.First)
	}

	for message, names := range map[string]map[string]string{
		"its keys are the reference's names":   {"layer.*.ffn_out": "model.layer.*.mlp"},
		"its values are the candidate's names": {"model.layer.*.mlp": "layer.*.ffn_output"},
		"equally many *":                       {"model.layer.*.mlp": "layer.0.ffn_out"},
		"one name or pattern":                  {"": "logits"},
		"pair no tensors":                      {"model.*": "layer.*"},
		"pairs both":                           {"model.layer.0.mlp": "embed_out", "model.layer.1.mlp": "embed_out"},

		"with both":   {"model.layer.0.mlp": "embed_out", "model.layer.*.mlp": "layer.*.ffn_out"},
		"has rows of": {"model.layer.0.mlp": "layer.0.ffn_up"},
	} {
		require.ErrorContains(t, errorOf(Compare(ctx, theirs, m, nil, MapNames(names))), message)
	}
}
