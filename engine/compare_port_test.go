package engine

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/engine/nn"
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
			{family: "qwen3", option: Config("hidden_act", "relu"), first: "layer.0.ffn_act",
				want: "the candidate applies ReLU, and the reference SiLU"},
			{family: "qwen3", option: Config("hidden_act", "tanh"), first: "layer.0.ffn_act"},
			{family: "mistral", option: Config("sliding_window", nil), first: "layer.0.attn_out",
				want: "in the candidate a token sees all before it, and in the reference the last 5,"},
			{family: "qwen2", option: Config("sliding_window", 8), first: "layer.1.attn_out",
				want: "sees the last 8, itself included, and in the reference the last 7,"},
			{family: "granite", option: Config("attention_multiplier", 1/math.Sqrt(6)), first: "layer.0.attn_out",
				want: "the candidate multiplies the scores by 0.4082, which is 1/√6, and the reference by 0.2"},
			{family: "gemma2", option: Config("query_pre_attn_scalar", 1), first: "layer.0.attn_out",
				want: "the candidate multiplies the scores by 1, and the reference by 0.378"},
			{family: "gemma2", option: Config("attn_logit_softcapping", 0.3), first: "layer.0.attn_out"},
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

func TestAWindowIsFoundWhereverItBeginsToMatter(t *testing.T) {
	ctx, open := t.Context(), onCPU.load(t, fixture("mistral"), Config("sliding_window", nil))
	for window, prompt := range map[int]any{
		25:  text,                                           // in decode
		530: profile.MadeUp(0, 600, open.Config.Vocabulary), // in the second batch
		9:   []string{"Another", text},
	} {
		c := must(Compare(ctx, must(open.With(ctx, Config("sliding_window", window))), open, prompt))
		assert.Contains(t, c.String(), fmt.Sprintf("in the reference the last %d,", window))
	}
	windowed := onCPU.load(t, fixture("mistral"))
	for pattern, first := range map[string]string{"*_rope *.v_proj *.attn_out": "attn_out", "*": "attn_scores"} {
		c := must(Compare(ctx, must(windowed.Trace(ctx, text, pattern)), open, nil))
		assert.Equal(t, "layer.0."+first, c.First)
		assert.Contains(t, c.String(), "in the reference the last 5,")
		assert.NotContains(t, c.String(), "MapNames")
	}
	c := must(Compare(ctx, must(windowed.Trace(ctx, text, "*.v_proj *.attn_out")), open, nil))
	assert.Empty(t, c.Suggestions)
	assert.Regexp(t, "--modules.* MapNames", c.String())
}

func TestTheOtherKindOfNormIsNamed(t *testing.T) {
	ctx := t.Context()
	normed := func(norm func(nn.Value, float64) nn.Value) *Model {
		return onCPU.load(t, fixture("llama"), Family(func(b *nn.Builder) nn.Value {
			b.Ignore("*")
			x := b.Layers(b.Embed("embed_tokens", "lm_head", 1), func(_ int, x nn.Value) nn.Value { return x.Mul(2) })
			return b.Unembed(norm(x, 1e-6).Mul(b.Weight("norm.weight")))
		}))
	}
	rms, layer := normed(nn.Value.RMSNorm), normed(nn.Value.LayerNorm)
	assert.Contains(t, must(Compare(ctx, layer, rms, text)).String(), "the candidate has an RMS norm, and")
	assert.Contains(t, must(Compare(ctx, rms, layer, text)).String(), "the candidate has a layer norm, and")
	assert.NotContains(t, must(Compare(ctx, rms, layer, []int{5, 5, 5, 5}, Steps(0))).String(), "kind of norm")
}

func TestTheOtherGELUIsNotedThoughItPasses(t *testing.T) {
	ctx := t.Context()
	for family, other := range map[string]string{"gpt_neox": "gelu_new", "gemma2": "gelu"} {
		m := onCPU.load(t, fixture(family))
		c := must(Compare(ctx, m, must(m.With(ctx, Config("hidden_act", other))), text))
		require.NoError(t, c.Require())
		require.Regexp(t, `layer.0.ffn_act is within .* the candidate applies [^:]*\("`+other+`"\), and`, c.Notes)
		require.Empty(t, must(Compare(ctx, m, m, text)).Notes)
	}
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
