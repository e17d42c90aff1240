package arch

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

const (
	attentionSteps  = `{"op": "save", "name": "residual"}, {"op": "attention", "residual": "residual"}`
	ffnSteps        = `{"op": "save", "name": "residual"}, {"op": "rmsnorm", "weight": "post_attn"}, {"op": "ffn"}, {"op": "residual_add"}`
	twoNormPipeline = `{"steps": [` + attentionSteps + `, ` + ffnSteps + `]}`

	fourNormPipeline = `{"steps": [
		{"op": "rmsnorm", "weight": "input", "dst": "h"}, {"op": "attention", "skipInputNorm": true, "src": "h", "dst": "h"},
		{"op": "rmsnorm", "weight": "post_attn", "src": "h", "residual": "state"},
		{"op": "rmsnorm", "weight": "pre_ffn", "dst": "h", "probeStage": "ffn_normed"}, {"op": "ffn", "src": "h", "dst": "h"},
		{"op": "rmsnorm", "weight": "post_ffn", "src": "h", "dst": "h"}, {"op": "residual_add", "b": "h", "dst": "sum"},
		{"op": "noop"}, {"op": "load", "name": "sum", "probeStage": "layer_out"}, {"op": "cast", "toDtype": "f32"}]}`
)

func piped(t *testing.T, model, pipeline string) Source {
	source := open(t, model)
	source.Pipeline = []byte(pipeline)
	return source
}

func lastLayer(steps string) string {
	return `{"overrides": [{"layers": [1], "steps": [` + steps + `]}]}`
}

func TestPipelinesThatSpellOutTheLayer(t *testing.T) {
	for name, pipeline := range map[string]string{
		"llama": twoNormPipeline, "gpt2": twoNormPipeline, "qwen3_5": twoNormPipeline,
		"mixtral": strings.Replace(twoNormPipeline, `"ffn"`, `"ffn", "variant": "moe"`, 1),
		"gemma2":  fourNormPipeline, "gemma4": fourNormPipeline, "gemma4_experts": fourNormPipeline,
		"lfm2": `{"steps": [{"op": "save", "name": "residual"}, {"op": "rmsnorm", "weight": "input"}, {"op": "conv"}, {"op": "residual_add"}, ` +
			ffnSteps + `], "overrides": [{"layers": [1], "steps": [` + attentionSteps + `, ` + ffnSteps + `]}, {"layers": [1], "steps": [{"op": "noop"}]}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			source := piped(t, name, pipeline)
			requireClose(t, referenceLogits(t, modelFolder(name)), logits(t, source))
			assert.Subset(t, mustBuild(t, source).Graph.Names(), mustBuild(t, open(t, name)).Graph.Names())
		})
	}
}

// without returns a model whose block ends in zeros, which is what skipping that block should compute.
func without(t *testing.T, model, name string) Source {
	source := open(t, model)
	source.Replace = func(w Weight) *weights.Tensor {
		if w.Name == name {
			return w.Tensor.Mapped("zero", func(float32) float32 { return 0 })
		}
		return w.Tensor
	}
	return source
}

func TestPipelineSkipsBlocks(t *testing.T) {
	requireClose(t, logits(t, without(t, "llama", "model.layers.1.mlp.down_proj.weight")), logits(t, piped(t, "llama", lastLayer(attentionSteps))))
	requireClose(t, logits(t, without(t, "llama", "model.layers.1.self_attn.o_proj.weight")), logits(t, piped(t, "llama", lastLayer(ffnSteps))))
}

func TestTheUsersPipelineBeatsTheCheckpoints(t *testing.T) {
	source := open(t, "llama")
	source.Config = edited(t, source.Config, object{"layer_pipeline": json.RawMessage(lastLayer(`{"op": "noop"}`))})
	tokens, want := reference(t, modelFolder("llama"))
	requireClose(t, want["layer.0.layer_out"].Floats(), run(t, mustBuild(t, source), tokens, 9, "layer.1.layer_out")["layer.1.layer_out"])

	source.Pipeline = []byte(twoNormPipeline)
	requireClose(t, want["logits"].Floats(), logits(t, source))
}

func TestARepeatedBlockHasItsOwnNamesAndCache(t *testing.T) {
	for _, name := range []string{"llama", "qwen3_5"} {
		twice := mustBuild(t, piped(t, name, `{"steps": [`+attentionSteps+`, `+attentionSteps+`]}`))
		assert.Subset(t, twice.Graph.Names(), []string{"layer.0.o_proj_2", "layer.1.attn_probs", "layer.1.attn_probs_2", "layer.1.post_attn_2"})
		tokens, _ := reference(t, modelFolder(name))
		requireClose(t, run(t, twice, tokens, len(tokens), "logits")["logits"], run(t, twice, tokens, 3, "logits")["logits"])
	}
}

func TestStepsOfOnePhase(t *testing.T) {
	const prefilled = 9 * 67 // the logits of the rows that the helper feeds in prefill
	whole, skipped := referenceLogits(t, modelFolder("llama")), logits(t, piped(t, "llama", lastLayer(attentionSteps)))
	only := func(phase string) []float32 {
		steps := strings.ReplaceAll(ffnSteps, `"op"`, `"phase": "`+phase+`", "op"`)
		return logits(t, piped(t, "llama", lastLayer(attentionSteps+", "+steps)))
	}
	requireClose(t, append(whole[:prefilled:prefilled], skipped[prefilled:]...), only("prefill"))
	requireClose(t, append(skipped[:prefilled:prefilled], whole[prefilled:]...), only("decode"))
}

func TestCastRounds(t *testing.T) {
	model := mustBuild(t, piped(t, "llama", lastLayer(`{"op": "cast", "fromDtype": "f32", "toDtype": "f16", "probeStage": "rounded"}`)))
	got := run(t, model, []int{2, 9, 30}, 2, "layer.1.layer_in", "layer.1.rounded")
	require.NotEqual(t, got["layer.1.layer_in"], got["layer.1.rounded"])
	for i, x := range got["layer.1.layer_in"] {
		require.Equal(t, float16.Fromfloat32(x).Float32(), got["layer.1.rounded"][i])
	}
}

func TestBadPipelinesAreRefusedByCause(t *testing.T) {
	for pipeline, want := range map[string]string{
		`{"steps": [`:                      "not valid JSON",
		`{}`:                               "neither steps nor overrides",
		`{"overrides": [{"layers": [0]}]}`: "needs both layers and steps",
		`{"overrides": [{"layers": [2], "steps": [{"op": "noop"}]}]}`: "overrides layer 2, but the model has layers 0 to 1",

		`{"overrides": [{"layers": [1, null], "steps": [{"op": "noop"}]}]}`: "overrides[0].layers[1] is null",
		`{"overrides": [{"layer": [1], "steps": [{"op": "noop"}]}]}`:        `"layer", and no "layers"`,
		`{"steps": [{"op": "ffn"}, null]}`:                                  "steps[1] is null",
		`{"steps": [{"op": "ffn", "op": "noop"}]}`:                          `two values for "op"`,

		lastLayer(`{"op": "noop"}, {"op": "mlp"}`):           "layer 1, step 2 (mlp): the op is unknown; the ops are attention, cast",
		lastLayer(`{"op": "ffn", "resdual": "x"}`):           `unknown field "resdual"`,
		lastLayer(`{"op": "ffn", "residual": "state"}`):      `does not take "residual"`,
		lastLayer(`{"op": "save"}`):                          `needs "name"`,
		lastLayer(`{"op": "residual_add"}`):                  `slot "residual" is read in prefill before`,
		lastLayer(`{"op": "ffn", "phase": "train"}`):         `the phase is "train"`,
		lastLayer(`{"op": "ffn", "variant": "moe"}`):         "must be auto or dense",
		lastLayer(`{"op": "conv"}`):                          "no such block",
		lastLayer(`{"op": "cast", "toDtype": "bf16"}`):       `the type is "bf16"`,
		lastLayer(`{"op": "rmsnorm", "weight": "post_ffn"}`): "no norm after its feed-forward block",
		lastLayer(`{"op": "rmsnorm", "weight": "final"}`):    `the weight is "final"`,

		lastLayer(`{"op": "save", "name": "x", "phase": "prefill"}, {"op": "load", "name": "x"}`): `slot "x" is read in decode before`,
	} {
		_, err := Build(piped(t, "llama", pipeline))
		assert.ErrorContains(t, err, want)
	}
	_, err := Build(piped(t, "bert", twoNormPipeline))
	assert.ErrorContains(t, err, "add two blocks to the stream in turn, which those of BERT do not")
}
