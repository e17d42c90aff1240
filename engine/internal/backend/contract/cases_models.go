package contract

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// model is a transformer with the usual names and roles, in any of the usual arrangements.
type model struct {
	format, valueFormat        weights.Type // the second, unless F32, is that of v_proj and down_proj, as in a mixed GGUF file
	layers, width, inner, size int          // size is that of the vocabulary
	heads                      heads
	function                   graph.Activation
	biased, headNorms          bool
	sandwich                   bool // as Gemma: norms after the blocks too, stored less one; caps; a window in even layers
	classic                    bool // as GPT-2: layer norms, learned positions, one product for q, k and v, and no gate
}

func (d model) norm(m *maker, x *graph.Node, role, name string) *graph.Node {
	switch {
	case d.classic:
		return m.layerNorm(x).For(role).As(name)
	case d.sandwich:
		return m.norm(x, 1).For(role).As(name)
	}
	return m.norm(x, 0).For(role).As(name)
}

func (d model) project(m *maker, x *graph.Node) (q, k, v *graph.Node) {
	h := d.heads
	x = d.norm(m, x, "input_norm", "post_input_norm")
	if d.classic {
		all := m.linear(x, d.format, true, h.queries, 3*h.size).For("qkv_proj")
		return m.Slice(all, 0, h.size).As("q_proj"), m.Slice(all, h.size, 2*h.size).As("k_proj"), m.Slice(all, 2*h.size, 3*h.size).As("v_proj")
	}
	return m.linear(x, d.format, d.biased, h.queries, h.size).For("q_proj").As("q_proj"),
		m.linear(x, d.format, d.biased, h.cached, h.size).For("k_proj").As("k_proj"),
		m.linear(x, cmp.Or(d.valueFormat, d.format), d.biased, h.cached, h.size).For("v_proj").As("v_proj")
}

func (d model) attend(m *maker, q, k, v *graph.Node, op graph.Attention) *graph.Node {
	if d.headNorms {
		q, k = d.norm(m, q, "q_norm", "q_norm"), d.norm(m, k, "k_norm", "k_norm")
	}
	if !d.classic {
		rope := rotation(d.heads.size / 2)
		q, k = m.RoPE(q, rope).For("rope_q").As("q_rope"), m.RoPE(k, rope).For("rope_k").As("k_rope")
	}
	return m.attend(q, k, v, op, false).As("attn_out")
}

// merge adds the heads' output to the residual stream x.
func (d model) merge(m *maker, x, heads *graph.Node) *graph.Node {
	y := m.MergeHeads(heads, m.matrix(d.format, d.width, heads.Width(0)), m.bias(d.classic, d.width), d.width).For("o_proj").As("o_proj")
	if d.sandwich {
		y = d.norm(m, y, "attn_out_norm", "o_norm")
	}
	return m.Add(x, y).For("attn_residual").As("post_attn")
}

func (d model) activate(m *maker, x *graph.Node) *graph.Node {
	x = d.norm(m, x, "post_attn_norm", "ffn_in")
	if d.classic {
		return m.Activate(m.linear(x, d.format, true, d.inner).For("up_proj").As("ffn_up"), d.function).For("activation").As("ffn_act")
	}
	gate := m.linear(x, d.format, false, d.inner).For("gate_proj").As("ffn_gate")
	return m.Gated(gate, m.linear(x, d.format, false, d.inner).For("up_proj").As("ffn_up"), d.function).For("activation").As("ffn_act")
}

func (d model) build(m *maker) {
	table := m.matrix(d.format, d.size, d.width)
	x := m.Lookup(graph.Lookup{Table: table, Scale: 8}).For("embed")
	if d.classic {
		x = m.Add(x, m.Lookup(graph.Lookup{Table: m.tensor(d.format, 1, 256, d.width), Scale: 1, ByPosition: true}))
	}
	x.As("embed_out")
	for layer := range d.layers {
		m.Layer(layer)
		var op graph.Attention
		if d.sandwich {
			op = graph.Attention{SoftCap: 5, Window: 10 * (1 - layer%2)}
		}
		x = m.Alias(x, "layer_in")
		q, k, v := d.project(m, x)
		x = d.merge(m, x, d.attend(m, q, k, v, op))
		y := m.linear(d.activate(m, x), cmp.Or(d.valueFormat, d.format), d.classic, d.width).For("down_proj").As("ffn_out")
		if d.sandwich {
			y = d.norm(m, y, "ffn_out_norm", "ffn_norm")
		}
		x = m.Add(x, y).For("ffn_residual").As("layer_out")
	}
	m.Layer(graph.NoLayer)
	x = m.Linear(d.norm(m, m.Pick(x).As("pre_final_norm"), "final_norm", "final_norm"), table, nil, d.size).For("lm_head")
	if d.sandwich {
		x = m.SoftCap(x, 3).For("softcap")
	}
	x.As("logits")
}

var (
	awkwardModel = model{format: weights.F16, layers: 2, width: 37, inner: 130, size: 1030, heads: heads{6, 2, 10}, biased: true}
	alignedModel = model{format: weights.BF16, layers: 2, width: 128, inner: 256, size: 512, heads: heads{4, 2, 64}, headNorms: true}
	packedModel  = model{format: weights.Q4K, valueFormat: weights.Q6K, layers: 1, width: 256, inner: 256, size: 130, heads: heads{2, 1, 128}}
	gemmaModel   = model{
		format: weights.Q8_0, layers: 2, width: 96, inner: 160, size: 130, heads: heads{2, 1, 80},
		function: graph.GELUTanh, headNorms: true, sandwich: true,
	}
	classicModel = model{format: weights.F32, layers: 1, width: 30, inner: 130, size: 37, heads: heads{3, 3, 10}, function: graph.GELU, classic: true}
	smolLM2      = model{format: weights.BF16, layers: 1, width: 576, inner: 1536, size: 49152, heads: heads{9, 3, 64}}
)

// SmolLM2 returns the whole of SmolLM2-135M's graph with random weights in a format, for benchmarks.
func SmolLM2(format weights.Type) *graph.Graph {
	d := smolLM2
	d.format, d.layers = format, 30
	return newCase(Case{}, d.build).Graph()
}

// inner matches the names inside a model, but not those of long forms.
const inner = "*_proj *_norm *_rope *_in *ffn_* *post_attn *attn_out *layer_out embed_out logits"

// bothWays returns a case as it is, and one that keeps its inner names too.
func bothWays(c Case, build func(m *maker)) []*Case {
	open := c
	open.Name, open.keep = c.Name+"_inner", c.keep+" "+inner
	return []*Case{newCase(c, build), newCase(open, build)}
}

// fusionCases are the neighbourhoods that a backend may run as one kernel.
func fusionCases() []*Case {
	var cases []*Case
	for _, d := range []model{awkwardModel, alignedModel, gemmaModel} {
		h := d.heads
		add := func(name, keep string, build func(m *maker)) {
			cases = append(cases, bothWays(Case{Name: fmt.Sprintf("fusion/%s_%v", name, d.format), keep: keep}, build)...)
		}
		add("linear_add", "post_attn", func(m *maker) { d.merge(m, m.Input("x", d.width), m.Input("heads", h.queries, h.size)) })
		add("rope_attention", "attn_out", func(m *maker) {
			d.attend(m, m.Input("q", h.queries, h.size), m.Input("k", h.cached, h.size), m.Input("v", h.cached, h.size), graph.Attention{})
		})
		if d.sandwich {
			continue
		}
		add("norm_qkv", "*_proj", func(m *maker) { d.project(m, m.Input("x", d.width)) })
		add("norm_gate_up", "ffn_act", func(m *maker) { d.activate(m, m.Input("x", d.width)) })
	}
	return append(cases, bothWays(Case{Name: "fusion/norm_linear_f16", keep: "logits"}, func(m *maker) {
		m.linear(awkwardModel.norm(m, m.Pick(m.Input("x", 37)), "final_norm", "final_norm"), weights.F16, false, 1030).For("lm_head").As("logits")
	})...)
}

func modelCases(full bool) []*Case {
	chunks := []action{feed{rows: 40, picks: []int{}}, feed{start: 40, rows: 3}, decode(43), feed{start: 20, rows: 3}, decode(23), read{0, 24}}
	cases := slices.Concat(
		bothWays(Case{Name: "model/awkward", keep: "logits"}, awkwardModel.build),
		bothWays(Case{Name: "model/aligned", keep: "logits"}, alignedModel.build),
		bothWays(Case{Name: "model/sandwich", keep: "logits"}, gemmaModel.build),
		[]*Case{
			newCase(Case{Name: "model/mixed_blocks", keep: "logits", script: chunks}, packedModel.build),
			newCase(Case{Name: "model/classic", keep: "logits"}, classicModel.build),
			newCase(Case{Name: "model/packed", keep: "logits", script: packedCausal}, alignedModel.build),
			newCase(Case{Name: "model/long_forms", keep: "*", script: chunks}, awkwardModel.build),
			newCase(Case{Name: "model/cut_short", keep: "layer.0.ffn_gate", script: []action{feed{rows: 40}}, stateless: true}, awkwardModel.build),
			// Only the residual stream is changed, since a fused kernel does not read a forced value that it hides.
			newCase(Case{Name: "model/forced", keep: inner, force: "embed_out *layer_out", script: chunks}, alignedModel.build),
			newCase(Case{
				Name: "model/changed", keep: "logits *k_rope *head_out", script: chunks,
				edits:     []string{"layer.0.k_rope", "layer.0.ffn_gate", "layer.1.layer_in", "layer.1.attn_probs", "layer.1.head_out", "final_norm"},
				additions: []string{"layer.0.q_proj", "layer.0.o_proj", "layer.1.layer_out"},
			}, alignedModel.build),
		},
	)
	if !full {
		return cases
	}
	released := []action{feed{rows: 150, picks: []int{0, 149}}, feed{start: 150, rows: 3}, decode(153), decode(154)}
	qwen3 := model{format: weights.BF16, layers: 1, width: 1024, inner: 3072, size: 151936, heads: heads{16, 8, 128}, headNorms: true}
	quantised := qwen3
	quantised.format, quantised.valueFormat = weights.Q4K, weights.Q6K
	return slices.Concat(cases,
		bothWays(Case{Name: "model/smollm2", keep: "logits", script: released}, smolLM2.build),
		bothWays(Case{Name: "model/qwen3", keep: "logits", script: released}, qwen3.build),
		bothWays(Case{Name: "model/qwen3_q4_k", keep: "logits", script: released}, quantised.build),
	)
}
