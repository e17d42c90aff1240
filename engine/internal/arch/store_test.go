package arch

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

func weight(t *testing.T, model *Model, name string) Weight {
	i := slices.IndexFunc(model.Weights, func(w Weight) bool { return w.Name == name })
	require.GreaterOrEqual(t, i, 0, name)
	return model.Weights[i]
}

func quantised(w Weight) *weights.Tensor {
	if w.Kind == Small {
		return w.Tensor
	}
	return w.Tensor.As(weights.Q8_0)
}

func TestRebuildingGivesTheSameTensors(t *testing.T) {
	inGraph := func(source Source) (all []*weights.Tensor) {
		for _, node := range mustBuild(t, source).Graph.Nodes {
			matrices, vectors := node.Op.Weights()
			all = slices.Concat(all, matrices, vectors)
		}
		return all
	}
	for _, name := range folders(t, "models") {
		source := open(t, name)
		assert.True(t, slices.Equal(inGraph(source), inGraph(source)), name)
		source.Replace = quantised
		assert.True(t, slices.Equal(inGraph(source), inGraph(source)), name)
	}
	source := adapted(t, "qwen3_5-stabilised", 1)
	before := inGraph(source)
	source.Adapters[0].Scale = 0.5
	assert.True(t, slices.Equal(before, inGraph(source)), "an adapter at another scale")
}

func TestTiedHeadsShareTheTable(t *testing.T) {
	for name, shared := range map[string]bool{"llama": true, "llama3": true, "qwen3": true, "llama_linear": false, "mistral": false} {
		source := open(t, name)
		source.Replace = quantised
		model := mustBuild(t, source)
		assert.Equal(t, shared, weight(t, model, "lm_head.weight").Tensor == weight(t, model, "model.embed_tokens.weight").Tensor, name)
	}
}

func TestReplacingTheHeadUntiesIt(t *testing.T) {
	source, want := open(t, "llama"), referenceLogits(t, modelFolder("llama"))
	source.Replace = func(w Weight) *weights.Tensor {
		if w.Name == "lm_head.weight" {
			return w.Tensor.Mapped("doubled", func(x float32) float32 { return 2 * x })
		}
		return w.Tensor
	}
	for i := range want {
		want[i] *= 2
	}
	requireClose(t, want, logits(t, source))

	source.Replace = func(w Weight) *weights.Tensor { return w.Tensor.Transposed() }
	_, err := Build(source)
	assert.ErrorContains(t, err, "model.embed_tokens.weight has shape [67 30], so a tensor of shape [30 67] cannot replace it")
}

func TestWeightsAreListedAsOutByIn(t *testing.T) {
	gpt2, mixtral := mustBuild(t, open(t, "gpt2")), mustBuild(t, open(t, "mixtral"))
	assert.Equal(t, []int{45, 15}, weight(t, gpt2, "h.1.attn.c_attn.weight").Tensor.Shape)
	assert.Equal(t, Small, weight(t, gpt2, "wpe.weight").Kind)
	assert.Equal(t, Small, weight(t, mixtral, "model.layers.0.block_sparse_moe.gate.weight").Kind)
	assert.Equal(t, Matrix, weight(t, mixtral, "model.layers.0.block_sparse_moe.experts.4.w2.weight").Kind)
}

func TestPackedWeightsCanBeCutAndStacked(t *testing.T) {
	for _, name := range []string{"gpt2", "qwen3_5", "lfm2", "mixtral", "gemma4_experts"} {
		packed, expanded := open(t, name), open(t, name)
		packed.Replace = quantised
		expanded.Replace = func(w Weight) *weights.Tensor { return quantised(w).As(weights.F32) }
		requireClose(t, logits(t, expanded), logits(t, packed), name)
		assert.Greater(t, distance(t, referenceLogits(t, modelFolder(name)), logits(t, packed)), tolerance, name)
	}
}

func TestOtherStoredForms(t *testing.T) {
	type list = []*weights.Tensor
	renamed := func(old, now string) func(*weights.Tensor) list {
		return func(w *weights.Tensor) list { return list{w.Renamed(strings.Replace(w.Name, old, now, 1))} }
	}
	for name, c := range map[string]struct {
		model  string
		config object
		change func(*weights.Tensor) list
	}{
		"no prefix":            {"llama", nil, renamed("model.", "")},
		"inside another model": {"mistral", nil, renamed("", "language_model.")},
		"transformers 5 names": {"gemma3_multimodal", nil, renamed("language_model.model.", "model.language_model.")},
		"a stored RoPE table": {"llama", nil, func(w *weights.Tensor) list {
			return list{w, w.Renamed("model.layers.0.self_attn.rotary_emb.inv_freq")}
		}},
		"keys of a layer that shares them": {"gemma4", nil, func(w *weights.Tensor) list {
			return list{w, w.Renamed("model.language_model.layers.4.self_attn.k_proj.weight")}
		}},
		"GGUF's GPT-2": {"gpt2", object{"linear_layout": "out_in"}, func(w *weights.Tensor) list {
			if strings.Contains(w.Name, ".c_") {
				w = w.Transposed()
			}
			return list{w}
		}},
		"GGUF's experts": {"qwen3_moe_stacked", nil, func(w *weights.Tensor) list {
			experts, ok := strings.CutSuffix(w.Name, "gate_up_proj")
			if !ok {
				return list{w}
			}
			var gate, up []int
			for row := range 7 * 9 {
				gate, up = append(gate, row/9*9+row), append(up, row/9*9+9+row)
			}
			return list{w.TakeRows(gate).Reshaped(7, 9, 18).Renamed(experts + "gate_proj"), w.TakeRows(up).Reshaped(7, 9, 18).Renamed(experts + "up_proj")}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			source := open(t, c.model)
			source.Config, source.Weights = edited(t, source.Config, c.config), rewritten(source.Weights, c.change)
			requireClose(t, referenceLogits(t, modelFolder(c.model)), logits(t, source))
		})
	}
}

func TestBERTFromTensorFlow(t *testing.T) {
	source, names := open(t, "bert"), strings.NewReplacer("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta")
	source.Weights = rewritten(source.Weights, func(w *weights.Tensor) []*weights.Tensor {
		return []*weights.Tensor{w.Renamed("bert." + names.Replace(w.Name))}
	})
	tokens, want := reference(t, modelFolder("bert"))
	requireClose(t, want["final_norm"].Floats(), run(t, mustBuild(t, source), tokens, len(tokens), "final_norm")["final_norm"])
}

func TestEveryWeightIsNeeded(t *testing.T) {
	for _, name := range []string{"qwen2", "gpt2", "gemma4_experts", "qwen3_5", "lfm2", "mixtral"} {
		source := open(t, name)
		whole := source.Weights
		for _, missing := range mustBuild(t, source).Weights {
			if !whole.Has(missing.Name) {
				continue // a tied head
			}
			source.Weights = rewritten(whole, func(w *weights.Tensor) []*weights.Tensor {
				return slices.DeleteFunc([]*weights.Tensor{w}, func(w *weights.Tensor) bool { return w.Name == missing.Name })
			})
			_, err := Build(source)
			assert.ErrorContains(t, err, "lacks the tensor", missing.Name)
		}
	}
}
