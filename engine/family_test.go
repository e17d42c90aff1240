package engine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/nn"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// unknown hides a fixture's model type, so that no preset helps.
var unknown = Config("model_type", "mine")

// port is a GPT-NeoX as a user might write it, with few names and in an order of its own.
type port struct {
	rotate func(x nn.Value, r nn.Rotation) nn.Value
	ignore []string
}

func (p *port) family(b *nn.Builder) nn.Value {
	c, size := b.Config(), b.Config().HeadSize
	b.Ignore(p.ignore...)
	rotation := nn.NewRotation(c.Number("rotary_emb_base"), int(float64(size)*c.Number("rotary_pct")))
	norm := func(x nn.Value, name string) nn.Value {
		return b.Weight(name + ".bias").Add(b.Weight(name + ".weight").Mul(x.LayerNorm(1e-5)))
	}
	x := b.Layers(b.Embed("embed_in", "embed_out", 1), func(_ int, x nn.Value) nn.Value {
		qkv := norm(x, "input_layernorm").Linear("attention.query_key_value", true, 3*c.Width).Reshape(c.Heads, -1)
		q := p.rotate(qkv.Slice(0, size).As("q_proj"), rotation)
		k := p.rotate(qkv.Slice(size, 2*size).As("k_proj"), rotation)
		heads := b.Attention(q, k, qkv.Slice(2*size, 3*size), nn.Attention{})
		attended := heads.Reshape(-1).Linear("attention.dense", true, c.Width).As("o_proj")
		inner := norm(x, "post_attention_layernorm").Linear("mlp.dense_h_to_4h", true, c.Inner).GELU()
		return x.Add(attended).Add(inner.Linear("mlp.dense_4h_to_h", true, c.Width))
	})
	return b.Unembed(norm(x, "final_layer_norm"))
}

func newPort() *port { return &port{rotate: nn.Value.RoPE} }

func referenceOf(name string) map[string]*tensor.Tensor {
	return must(tensor.ReadAll(fixture(name) + "/expected/reference.safetensors"))
}

func TestAUsersFamilyGetsAllThatABuiltInOneDoes(t *testing.T) {
	want := referenceOf("gpt_neox")
	each(t, large(onCPU, onXLA, onFast), func(t *testing.T, on target) {
		ctx := t.Context()
		m, builtIn := on.load(t, fixture("gpt_neox"), unknown, Family(newPort().family)), on.load(t, fixture("gpt_neox"))
		if on == onFast {
			require.Equal(t, []string{"fast", "wide"}, []string{must(m.Path()).ID, must(builtIn.Path()).ID})
			m = must(m.With(ctx, Path("wide")))
		}
		requireNear(t, want["logits"], must(m.Logits(ctx, text)), on.tolerance, "logits")
		if on.backend == device.WebGPU {
			kernels := func(m *Model, phase Phase) []string {
				return convert(must(m.Plan(ctx, phase)).Steps, func(step PlanStep) string { return step.Kernel })
			}
			require.ElementsMatch(t, kernels(builtIn, PrefillPhase), kernels(m, PrefillPhase))
			require.ElementsMatch(t, kernels(builtIn, DecodePhase), kernels(m, DecodePhase))
		}
		if on != onCPU {
			return
		}
		prompts, options := []string{text, "a"}, []Option{MaxTokens(4), Temperature(0), EndTokens()}
		require.Equal(t, must(builtIn.Generate(ctx, "a", options...)).Tokens, must(m.GenerateAll(ctx, prompts, options...))[1].Tokens)
		const pattern = "layer.0.head_out layer.1.q_in layer.1.attn_probs"
		requireSameTraces(t, must(builtIn.Gradients(ctx, text, pattern, Loss())), must(m.Gradients(ctx, text, pattern, Loss())), 1e-5)

		quantised := func(m *Model) *tensor.Tensor { return must(must(m.With(ctx, Quantize("q8_0"))).Logits(ctx, text)) }
		requireNear(t, quantised(builtIn), quantised(m), 1e-5, "quantised")
		tuned := func(m *Model) *tensor.Tensor {
			return must(m.TrainLoRA(ctx, prompts, "query_key_value", 2, Loss(), Steps(3))).Losses
		}
		requireNear(t, tuned(builtIn), tuned(m), 1e-5, "with an adapter")
	})
}

func TestWhatIsNoCoarseOpStaysAsWritten(t *testing.T) {
	ctx, p := t.Context(), newPort()
	p.rotate = func(x nn.Value, r nn.Rotation) nn.Value { // as GPT-J would hold the same heads
		pairs, heads := x.Size()/4, x.Shape()[0]
		x = x.Slice(0, 2*pairs).Reshape(heads, 2, pairs).T().Reshape(heads, -1).Concat(x.Slice(2*pairs, x.Size()))
		r.Interleaved = true
		return x.RoPE(r)
	}
	shifted := func(b *nn.Builder) nn.Value { return p.family(b).Sub(tensor.Range(67)).Mul(2) }
	m := onCPU.load(t, fixture("gpt_neox"), Family(shifted))
	want := referenceOf("gpt_neox")["logits"].Sub(tensor.Range(67)).Mul(2)
	requireNear(t, want, must(m.Logits(ctx, text)), 1e-5, "logits")
	requireNear(t, want, must(m.Unembed(ctx, must(must(m.Trace(ctx, text, "pre_final_norm")).Get("pre_final_norm")))), 1e-5, "lens")
	require.InDelta(t, 0, must(m.Measure(ctx, []string{text}, KL(m))).Item(), 1e-6)
}

func TestPositionsSkipRowsAndValuesMayBeSmall(t *testing.T) {
	family := func(b *nn.Builder) nn.Value {
		b.Ignore("h", "ln_f")
		x := b.Embed("wte", "lm_head", 1).Add(b.Positions("wpe", 2).As("position_embed"))
		heads := x.Reshape(3, 5)
		b.Attention(heads, heads, heads.Slice(0, 2), nn.Attention{}).As("small")
		b.Attention(heads, heads, heads, nn.Attention{}).As("whole")
		return b.Unembed(b.Layers(x, func(_ int, x nn.Value) nn.Value { return x }))
	}
	m := onCPU.load(t, fixture("gpt2"), Family(family), Config("n_positions", 158))
	trace := must(m.Trace(t.Context(), text, "position_embed small whole"))
	requireNear(t, must(m.Weight("wpe.weight")).Slice(0, 2, 25), must(trace.Get("position_embed")), 0, "positions")
	requireNear(t, must(trace.Get("whole")).Slice(2, 0, 2), must(trace.Get("small")), 1e-6, "values")
}

func TestAFamilyThatChangesIsRefused(t *testing.T) {
	ctx, p := t.Context(), newPort()
	m := onCPU.load(t, fixture("gpt_neox"), Family(p.family))
	p.rotate = func(x nn.Value, _ nn.Rotation) nn.Value { return x }
	requireNear(t, referenceOf("gpt_neox")["logits"], must(m.Logits(ctx, text)), 1e-5, "the model is as it was")
	require.ErrorContains(t, errorOf(m.With(ctx, Quantize("q8_0"))), "give the option Family again")
	require.ErrorContains(t, errorOf(m.With(ctx, Config("max_position_embeddings", 64))), "give the option Family again")
	require.NoError(t, errorOf(must(m.With(ctx, Family(p.family))).With(ctx, Quantize("q8_0"), Config("rotary_pct", 1))))
}

func TestAChangeOfOnlyASizeOrAReductionIsRefusedToo(t *testing.T) {
	ctx, p, k, reduce := t.Context(), newPort(), 2, nn.Value.Sum
	p.rotate = func(x nn.Value, _ nn.Rotation) nn.Value {
		row := x.Reshape(-1)
		return x.Add(reduce(row.Gather(row.TopK(k))))
	}
	for _, change := range []func(){func() { k = 3 }, func() { reduce = nn.Value.Max }} {
		m := onCPU.load(t, fixture("gpt_neox"), Family(p.family))
		require.NoError(t, errorOf(m.With(ctx, Quantize("q8_0"))))
		change()
		require.ErrorContains(t, errorOf(m.With(ctx, Quantize("q8_0"))), "give the option Family again")
	}
}

func TestAWrongFamilyIsRefused(t *testing.T) {
	type value = nn.Value
	ctx, m := t.Context(), onCPU.load(t, fixture("llama"))
	framed := func(layer func(b *nn.Builder, x value) value) nn.Family {
		return func(b *nn.Builder) value {
			return b.Unembed(b.Layers(b.Embed("embed_tokens", "lm_head", 1), func(_ int, x value) value { return layer(b, x) }))
		}
	}
	for want, family := range map[string]nn.Family{
		"does not use: model.layers.0.input_layernorm.weight": framed(func(_ *nn.Builder, x value) value { return x }),
		"lacks the tensor model.layers.0.mlp.up.weight":       framed(func(_ *nn.Builder, x value) value { return x.Linear("mlp.up", false, 21) }),
		"has shape [21 30], but the family needs [20 30]":     framed(func(_ *nn.Builder, x value) value { return x.Linear("mlp.up_proj", false, 20) }),
		"a layer returns the shape [2]":                       framed(func(_ *nn.Builder, x value) value { return x.Slice(0, 2) }),
		`the activation "swiglu" is unknown`:                  framed(func(_ *nn.Builder, x value) value { return x.Activate("swiglu") }),
		"no value for rotary_pct":                             framed(func(b *nn.Builder, x value) value { return x.Mul(b.Config().Number("rotary_pct")) }),
		"calls Unembed once, after Layers":                    framed(func(b *nn.Builder, x value) value { return b.Unembed(x) }),
		"a family returns its logits":                         func(b *nn.Builder) value { return b.Embed("embed_tokens", "lm_head", 1) },
		"the function is nil":                                 nil,
	} {
		require.ErrorContains(t, errorOf(m.With(ctx, Family(family))), want)
	}
	bare := must(m.With(ctx, Family(framed(func(b *nn.Builder, x value) value {
		b.Ignore("*norm", "mlp", "self_attn.*.weight", "/model.norm.weight")
		return x
	}))))
	require.Equal(t, []string{"model.embed_tokens.weight", "lm_head.weight"}, bare.WeightNames())

	linear := func(_ *nn.Builder, x value) value { return x.Linear("w", false, 2) }
	require.ErrorContains(t, errorOf(Apply(ctx, linear, nil, tensor.Range(3))), "works in a Family and not in a module")
}

func TestAPresetIsGivenAtRunTime(t *testing.T) {
	ctx, folder := t.Context(), t.TempDir()
	require.ErrorContains(t, errorOf(Load(ctx, fixture("qwen3"), unknown)), "The options Preset and Family add one")
	writeFile(t, folder, "mine.json", "\ufeff{\r\n"+`"extends": "llama", "name": "Mine", "constants": {"qk_norm": true}}`)
	m := onCPU.load(t, fixture("qwen3"), unknown, Preset(folder+"/mine.json"))
	requireNear(t, referenceOf("qwen3")["logits"], must(m.Logits(ctx, text)), 1e-5, "logits")
	for preset, want := range map[string]string{
		`{"extends": "lama"}`:                                           "there is no preset lama; the presets are bert,",
		`{"extends": "llama", "constant": {}}`:                          `unknown field "constant"`,
		`{"extends": "llama", "constants": {"rope_interleaved": true}}`: "is supported only with false",
		`{"extends": "qwen3", "constants": {"qkv_biass": true}}`:        `"qkv_biass" has no effect`,
		`{"extends": "qwen3", "spellings": {"hiden_size": ["width"]}}`:  `"hiden_size" has no effect`,
		`{"family": "falcon"}`:                                          `names the family "falcon", but the families are bert,`,
		`{"extends": "qwen3", "detection": {"modelTypes": ["x"]}}`:      `is for the model types ["x"], but config.json has "mine"`,
	} {
		require.ErrorContains(t, errorOf(m.With(ctx, Preset(preset))), want)
	}
}

func TestTheRealPythiaMatchesTransformers(t *testing.T) {
	const stride, steps = 97, 6
	want := must(tensor.ReadAll("testdata/pythia.safetensors"))
	ids := want["tokens"].Ints()
	each(t, large(onCPU), func(t *testing.T, on target) {
		ctx, m := t.Context(), on.load(t, download(t, "EleutherAI/pythia-70m"))
		prompt := "The lighthouse keeper climbed the stairs and"
		g := must(m.Generate(ctx, prompt, MaxTokens(steps), Temperature(0), Keep("logits")))
		require.Equal(t, ids[len(ids)-steps:], g.Tokens)
		sampled := must(g.Trace.Get("logits")).Take(1, convert(runner.Span(0, want["logits"].Dim(1)), func(i int) int { return stride * i }))
		// Its logits share a large offset, which would hide an error. An f16 cache gives 1e-2, since its queries reach 1,000.
		t.Logf("within %.1e", requireNear(t, want["logits"].LogSoftmax(1), sampled.LogSoftmax(1), onExact.tolerance, "logits"))
	})
}
