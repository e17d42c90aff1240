package arch

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

func TestFamiliesMatchTransformers(t *testing.T) {
	for _, name := range folders(t, "models") {
		t.Run(name, func(t *testing.T) {
			model := mustBuild(t, open(t, name))
			assert.Empty(t, model.Warnings)
			tokens, want := reference(t, modelFolder(name))
			require.Equal(t, want["logits"] != nil, model.Graph.Node(Logits) != nil)

			got := run(t, model, tokens, len(tokens), sortedNames(want)...)
			for _, name := range model.Graph.Names() { // in order, so that the first to fail is the cause
				if want[name] == nil {
					continue
				}
				requireClose(t, want[name].Floats(), rowsAsStored(model.Graph.Node(name), got[name], len(tokens)), name)
				if node := model.Graph.Node(name); node.Last() != graph.Keys {
					assert.Equal(t, want[name].Shape[1:], []int(node.Shape), name)
				}
			}
			if model.Graph.Node(Logits) != nil {
				requireClose(t, want["logits"].Floats(), run(t, model, tokens, 2, "logits")["logits"], "cached decode")
			}
		})
	}
}

// rowsAsStored turns attention probabilities from [T, H, keys] to the reference's [H, T, keys].
func rowsAsStored(node *graph.Node, data []float32, tokens int) []float32 {
	if node.Last() != graph.Keys {
		return data
	}
	var result []float32
	for head := range node.Shape[0] {
		for token := range tokens {
			result = append(result, data[(token*node.Shape[0]+head)*tokens:][:tokens]...)
		}
	}
	return result
}

func TestEveryPresetHasAFixture(t *testing.T) {
	covered := map[string]bool{}
	for _, name := range folders(t, "models") {
		covered[mustBuild(t, open(t, name)).Transformer.Family] = true
	}
	for _, name := range folders(t, "vision") { // package engine checks their values, since they need a picture
		covered[mustBuild(t, open(t, filepath.Join("..", "vision", name))).Transformer.Family] = true
	}
	all, err := builtInPresets()
	require.NoError(t, err)
	for _, p := range all {
		assert.Equal(t, len(p.Detection.ModelTypes) > 0, covered[p.id], p.id)
	}
}

func TestNamesAndRolesOfALayer(t *testing.T) {
	var got []string
	for _, node := range mustBuild(t, open(t, "qwen3")).Graph.Nodes {
		if node.Layer != 1 && node.Name != "" {
			got = append(got, strings.TrimPrefix(node.Name, "layer.0.")+":"+node.Role)
		}
	}
	assert.Equal(t, strings.Fields(`embed_out:embed layer_in:alias post_input_norm:input_norm
		q_proj:q_proj k_proj:k_proj v_proj:v_proj q_norm:q_norm k_norm:k_norm q_rope:rope_q k_rope:rope_k
		attn_scores:scores attn_probs:softmax attn_out:attention head_out:head_linear o_proj:o_proj post_attn:attn_residual
		ffn_in:post_attn_norm ffn_gate:gate_proj ffn_up:up_proj ffn_act:activation ffn_out:down_proj layer_out:ffn_residual
		pre_final_norm:alias final_norm:final_norm logits:lm_head`), got)
}

func TestEveryFamilyNamesItsResidualStream(t *testing.T) {
	for _, name := range folders(t, "models") {
		model := mustBuild(t, open(t, name))
		for _, tensor := range []string{"layer_in", "post_input_norm", "o_proj", "post_attn", "ffn_in", "ffn_out", "layer_out"} {
			node := model.Graph.Node("layer.1." + tensor)
			if name == "gpt_neox" && tensor == "post_attn" {
				assert.Nil(t, node, "no block reads the stream between parallel ones")
				continue
			}
			if assert.NotNil(t, node, "%s of %s", tensor, name) {
				assert.Equal(t, graph.Shape{model.Transformer.Width}, node.Shape)
			}
		}
		assert.Equal(t, model.Graph.Outputs[0], model.Graph.Nodes[len(model.Graph.Nodes)-1].Name, name)
	}
}

func TestCaches(t *testing.T) {
	for name, want := range map[string]map[string]int{
		"mistral":        {"layer.0.k_cache": 5, "layer.1.k_cache": 5},
		"qwen2":          {"layer.0.k_cache": 0, "layer.1.k_cache": 7},
		"qwen3":          {"layer.0.k_cache": 0, "layer.1.k_cache": 0}, // it states a window, but does not turn it on
		"gemma2":         {"layer.0.k_cache": 5, "layer.1.k_cache": 0},
		"gemma4":         {"layer.0.k_cache": 5, "layer.1.k_cache": 0, "layer.2.k_cache": 5}, // layers 3 and 4 share
		"embeddinggemma": {"layer.0.k_cache": 0, "layer.1.k_cache": 0},                       // a ring cannot look ahead
		"lfm2":           {"layer.1.k_cache": 0},
	} {
		rings := map[string]int{}
		for _, node := range mustBuild(t, open(t, name)).Graph.Nodes {
			if op, ok := node.Op.(graph.Append); ok && strings.HasSuffix(op.Cache.Name, "k_cache") {
				rings[op.Cache.Name] = op.Cache.Window
			}
		}
		assert.Equal(t, want, rings, name)
	}
}

func TestConfigDescribesTheModel(t *testing.T) {
	assert.Equal(t, Config{
		Family: "qwen3_moe", Activation: "silu", Layers: 2, Width: 18, Inner: 21, Heads: 3, KVHeads: 1,
		HeadSize: 10, Vocabulary: 67, ContextLength: 2048, Experts: 7, ExpertsPerToken: 3,
	}, *mustBuild(t, open(t, "qwen3_moe")).Transformer)
	assert.Equal(t, Config{
		Family: "gpt2", Activation: "gelu_new", Layers: 2, Width: 15, Inner: 60, Heads: 3, KVHeads: 3,
		HeadSize: 5, Vocabulary: 67, ContextLength: 160,
	}, *mustBuild(t, open(t, "gpt2")).Transformer)
	assert.NotEmpty(t, mustBuild(t, open(t, "lfm2")).Graph.States())
}

// The fixtures are text, whose three positions are equal, so they cannot show which axis drives which pair.
// transformers gives height the pairs 1:3×section:3, and width 2:3×section:3.
func TestQwen35DealsPairsToAxes(t *testing.T) {
	nodes := mustBuild(t, open(t, "qwen3_5")).Graph.Nodes
	rope := nodes[slices.IndexFunc(nodes, func(n *graph.Node) bool { return n.Role == "rope_q" })]
	assert.Equal(t, []int{0, 1, 2, 0, 1, 0}, rope.Op.(graph.RoPE).Axes)
}
