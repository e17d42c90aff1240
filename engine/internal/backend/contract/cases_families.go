package contract

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// A recurrent state goes back only to a snapshot, which is restored twice, or to the start.
var recurring = []action{
	decode(0), feed{start: 1, rows: 1}, feed{start: 2, rows: 40}, snapshot{}, feed{start: 42, rows: 150}, decode(192),
	restore{}, decode(42), decode(43), restore{}, feed{start: 42, rows: 3},
	feed{start: 45, rows: 3, poisoned: true}, feed{rows: 3}, decode(3),
}

func recurrentCases(full bool) []*Case {
	convolve := func(channels, taps int, biased bool, function graph.Activation) func(m *maker) {
		return func(m *maker) {
			op := graph.Convolve{Weight: m.matrix(weights.BF16, channels, taps), Bias: m.bias(biased, channels), Function: function}
			m.Convolve(m.Input("x", channels), op).As("out")
		}
	}
	delta := func(keyHeads, heads, keySize, valueSize int) func(m *maker) {
		return func(m *maker) {
			// Most steps keep nearly all of the state, and a few pass the threshold of softplus.
			op := graph.DeltaRule{KeyHeads: keyHeads, LogRate: m.vector(-4, heads), StepBias: m.vector(-1, heads)}
			qkv := m.Input("qkv", 2*keyHeads*keySize+heads*valueSize)
			m.DeltaRule(qkv, m.Scale(m.Input("a", heads), 10), m.Input("b", heads), op, keySize, valueSize).As("out")
		}
	}
	cases := []*Case{
		newCase(Case{Name: "recurrent/convolve_1030x4", script: recurring}, convolve(1030, 4, false, graph.SiLU)),
		newCase(Case{Name: "recurrent/convolve_packed_37x3", script: packedCausal}, convolve(37, 3, true, graph.Identity)),
		newCase(Case{Name: "recurrent/delta_rule_2x64x32", script: recurring}, delta(2, 2, 64, 32)),
		newCase(Case{Name: "recurrent/delta_rule_packed_6x10x7", script: packedCausal}, delta(2, 6, 10, 7)),
	}
	pool := func(skips bool) func(m *maker) {
		return func(m *maker) {
			var skipped *graph.Node
			if skips {
				skipped = m.Activate(m.Input("skipped", 1), graph.ReLU)
			}
			modes := []graph.PoolMode{graph.PoolMax, graph.PoolRisingMean, graph.PoolFirst, graph.PoolMean, graph.PoolLast, graph.PoolRootMean}
			m.linear(m.Pool(m.Input("x", 37), skipped, modes...).As("out_pooled"), weights.F32, true, 5).As("out")
		}
	}
	cases = append(cases,
		newCase(Case{Name: "recurrent/pool_37", script: recurring}, pool(false)),
		newCase(Case{Name: "recurrent/pool_packed_37", script: packedCausal}, pool(true)),
	)
	if full {
		cases = append(cases,
			newCase(Case{Name: "recurrent/convolve_7x2", script: recurring}, convolve(7, 2, true, graph.SiLU)),
			newCase(Case{Name: "recurrent/delta_rule_16x128x128", script: []action{feed{rows: 512}, decode(512)}}, delta(16, 16, 128, 128)),
		)
	}
	return cases
}

// oneOf gives inputs drawn from these values.
func oneOf(values ...float64) func(*rand.Rand, int) float64 {
	return func(random *rand.Rand, _ int) float64 { return values[random.IntN(len(values))] }
}

func expertCases(full bool) []*Case {
	// The router's logits are inputs, since a computed near tie could fall either way.
	block := func(format weights.Type, experts, chosen, width, inner int, route graph.RouteWeights) func(m *maker) {
		return func(m *maker) {
			x, logits := m.Input("x", width), m.Input("router", experts)
			ids := m.TopK(logits, chosen).As("ids")
			product := func(x *graph.Node, out int) *graph.Node {
				return m.ExpertLinear(x, ids, m.tensor(format, 1/math.Sqrt(float64(x.Last())), experts, out, x.Last()))
			}
			y := product(m.Gated(product(x, inner).As("ffn_gate"), product(x, inner), graph.SiLU).As("ffn_act"), width).As("ffn_down")
			m.Combine(y, m.RouteWeights(logits, ids, route).As("shares")).As("out")
		}
	}
	cases := []*Case{
		newCase(Case{Name: "experts/f16_2of7", keep: "out ids shares ffn_*"}, block(weights.F16, 7, 2, 37, 130, graph.RouteWeights{})),
		newCase(Case{Name: "experts/bf16_3of8"}, block(weights.BF16, 8, 3, 128, 64, graph.RouteWeights{Normalise: true})),
		newCase(Case{Name: "experts/q4_k_1of3"}, block(weights.Q4K, 3, 1, 256, 37, graph.RouteWeights{})),
		newCase(Case{Name: "experts/ties_8of130", input: oneOf(-1, 0, 0.5, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17)}, func(m *maker) {
			logits := m.Input("router", 130)
			m.RouteWeights(logits, m.TopK(logits, 8).As("out_ids"), graph.RouteWeights{Normalise: true, Scale: m.vector(1, 130)}).As("out")
		}),
		newCase(Case{Name: "experts/wild_ids", input: oneOf(0, 1.9, 2, 3, -1, 1e30, math.Inf(-1), math.NaN())}, func(m *maker) {
			x, ids := m.Lookup(graph.Lookup{Table: m.tensor(weights.F32, 1, 37, 3), Scale: 1}), m.Input("ids", 2)
			m.Combine(m.ExpertLinear(x, ids, m.tensor(weights.F32, 1, 3, 10, 3)), m.RouteWeights(x, ids, graph.RouteWeights{})).As("out")
		}),
	}
	if !full {
		return cases
	}
	for _, format := range weights.Types() {
		cases = append(cases, newCase(Case{Name: fmt.Sprintf("experts/%v_4of16", format)}, block(format, 16, 4, 512, 256, graph.RouteWeights{})))
	}
	return cases
}

// familyCases are the ops and arrangements that only some models have.
func familyCases(full bool) []*Case {
	halves := oneOf(0, 1.0/3, -math.Pi, 1+1.0/2048, 1+3.0/2048, 65504, 65519, 65520, -1e6, 1e-7, 3e-5)
	return slices.Concat(recurrentCases(full), expertCases(full), []*Case{
		// Values are rounded by less than the tolerance of their row, so what is kept is the rounding itself, magnified.
		newCase(Case{Name: "round_half/edges", input: halves}, func(m *maker) {
			x := m.Input("x", 1)
			m.Scale(m.Add(m.RoundHalf(x), m.Scale(x, -1)), 1024).As("out")
		}),
		newCase(Case{Name: "attention/shared_cache_2over1x64", script: rewinding}, func(m *maker) {
			keys, values := m.Append(m.Input("k", 1, 64), "k_cache", 0), m.Append(m.Input("v", 1, 64), "v_cache", 0)
			x := m.Input("q", 2, 64)
			for layer := range 2 {
				m.Layer(layer)
				x = m.Attention(x, keys, values, graph.Attention{Scale: 0.125})
			}
			m.Layer(graph.NoLayer)
			m.Alias(x, "out")
		}),
	})
}
