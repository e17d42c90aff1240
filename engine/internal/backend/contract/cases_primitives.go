package contract

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

func primitiveCases() []*Case {
	short := []action{feed{rows: 19}, feed{start: 19, rows: 2}, decode(21)}
	primitive := func(name string, build func(m *maker)) *Case {
		return newCase(Case{Name: "primitive/" + name, script: short}, build)
	}
	back := func(name string, size int, op graph.Attention, whole bool) *Case {
		c := Case{Name: "primitive/through_attention_" + name, script: []action{packed(whole, 37, 1, 9)}, together: true}
		return newCase(c, func(m *maker) {
			attention := m.attend(m.Input("q", 6, size), m.Input("k", 2, size), m.Input("v", 2, size), op, whole)
			m.ThroughAttention(attention, m.Input("g", 6, size)).As("out")
		})
	}
	return []*Case{
		back("causal", 160, graph.Attention{}, false),
		back("whole", 10, graph.Attention{Window: 12, SoftCap: 2}, true),
		newCase(Case{Name: "primitive/multiply_scaled", script: short}, func(m *maker) {
			// Rows and columns from 1e-12 to 1e12 have to keep their digits, which shows once they are scaled back.
			sizes := func(shape ...int) *graph.Node {
				powers := tabulate(graph.Shape(shape).Width(0), func(i int) float32 { return float32(math.Pow10(i%5*6 - 12)) })
				return m.Constant(weights.FromFloats("sizes", powers, shape...))
			}
			times := func(x, y *graph.Node) *graph.Node { return m.Map(graph.Times, x, y) }
			over := func(x, y *graph.Node) *graph.Node { return m.Map(graph.Over, x, y) }
			x, w := times(m.Input("x", 3, 40), sizes(3, 1)), m.Constant(m.matrix(weights.F32, 40, 40))
			over(over(m.Multiply(x, times(w, sizes(40)), false), sizes(40)), sizes(3, 1)).As("out")
			over(over(m.Multiply(x, times(w, sizes(40, 1)), true), sizes(40)), sizes(3, 1)).As("out_transposed")
			outer := m.Outer(times(m.Input("y", 140), sizes(140)), times(m.Input("z", 24), sizes(24)))
			over(over(outer, sizes(24)), sizes(140, 1)).As("out_outer")
		}),
		newCase(Case{Name: "primitive/spread", script: []action{packed(false, 37, 1, 9)}}, func(m *maker) {
			k := m.Input("k", 2, 10)
			shares := m.attend(m.Input("q", 6, 10), k, k, graph.Attention{}, false).Long.Inputs[0]
			m.Spread(shares, m.Input("x", 6, 19), 2).As("out")
		}),
		primitive("functions", func(m *maker) {
			x, y := m.Input("x", 37), m.Input("y", 37)
			positive := m.Map(graph.Exp, x).As("out_exp")
			m.Map(graph.Log, m.Map(graph.Plus, positive, m.Number(1))).As("out_log")
			m.Map(graph.Over, m.Map(graph.Minus, x, y), m.Map(graph.Sqrt, positive)).As("out_over")
			larger := m.Map(graph.Larger, x, y).As("out_larger")
			m.Map(graph.Where, m.Map(graph.Less, x, y), m.Map(graph.Times, x, y), m.Map(graph.Equal, larger, x)).As("out")
		}),
		primitive("broadcast", func(m *maker) {
			x := m.Map(graph.Times, m.Input("x", 3, 1, 7), m.Input("y", 5, 1))
			lowest := m.Number(float32(math.Inf(-1)))
			x = m.Map(graph.Larger, m.Map(graph.Plus, m.Constant(m.vector(0, 5, 7)), x), lowest).As("out_hidden")
			m.Map(graph.Minus, m.Pick(x), m.Map(graph.Exp, m.Constant(m.vector(0, 3, 1, 1)))).As("out")
		}),
		primitive("biased", func(m *maker) {
			product := m.linear(m.Input("x", 37), weights.F16, false, 2, 9).As("out_product")
			m.Map(graph.Plus, product, m.Constant(m.vector(0, 2, 9))).As("out")
		}),
		primitive("long_chain", func(m *maker) { // with more inputs than a kernel may bind
			x := m.Input("x", 5)
			for _, name := range "abcdefghi" {
				x = m.Map(graph.Plus, m.Input(string(name), 5), x)
			}
			x.As("out")
		}),
		primitive("reduce", func(m *maker) {
			m.LogSumExp(m.Scale(m.Input("x", 9001), 30)).As("out")
			m.Sum(m.Input("y", 70, 3)).As("out_sums")
			m.Largest(m.Map(graph.Minus, m.Input("z", 3, 130), m.Number(10))).As("out_largest")
		}),
		primitive("by_key", func(m *maker) {
			scores := m.attend(m.Input("q", 4, 8), m.Input("k", 2, 8), m.Input("v", 2, 8), graph.Attention{}, false).Long.Inputs[0]
			weighed := m.Map(graph.Times, scores, m.Map(graph.Plus, m.Input("x", 4, 1), m.Input("y", 1, graph.Keys))).As("out")
			m.Sum(weighed).As("out_sums")
			m.Largest(m.Map(graph.Minus, weighed, m.Number(9))).As("out_largest")
		}),
		primitive("product", func(m *maker) {
			x := m.Input("x", 2, 3, 37)
			m.Product(x, m.Input("y", 2, 5, 37)).As("out")
			m.Product(m.Constant(m.vector(0, 2, 4, 37)), x).As("out_constant")
		}),
		primitive("gather_and_scatter", func(m *maker) {
			// Some indices repeat, and some are out of range.
			indices := m.Map(graph.Plus, m.Scale(m.Input("indices", 6), 4), m.Number(3))
			m.Scatter(m.Gather(m.Input("x", 7, 3), indices).As("out_gathered"), indices, 5).As("out")
			m.Gather(m.Constant(m.vector(0, 9)), indices).As("out_constant")
		}),
		primitive("take", func(m *maker) {
			table := m.InputOf(graph.Table, "table", 3, 11)
			m.Take(table, m.InputOf(graph.Tokens, "row", 1)).As("out")
			m.linear(m.Take(table, m.InputOf(graph.Picked, "picked row", 1)), weights.F16, false, 9).As("out_picked")
		}),
		primitive("transpose", func(m *maker) { m.Map(graph.Normal, m.Transpose(m.Input("x", 2, 9, 13))).As("out") }),
		primitive("multiply", func(m *maker) {
			x := m.Multiply(m.Input("x", 5, 70), m.Constant(m.matrix(weights.F32, 70, 67)), false).As("out_plain")
			m.Multiply(x, m.Constant(m.matrix(weights.F32, 21, 67)), true).As("out")
		}),
		primitive("through", func(m *maker) {
			m.Through(m.Input("x", 1030), m.matrix(weights.BF16, 1030, 70), nil).As("out")
			m.Through(m.Input("y", 2, 21), m.matrix(weights.Q4K, 21, 512), nil).As("out_packed")
			ids := m.TopK(m.Input("router", 4), 2)
			m.Through(m.Input("z", 2, 50), m.tensor(weights.Q8_0, 0.1, 4, 50, 96), ids).As("out_experts")
		}),
		primitive("held", func(m *maker) { // a sum over all the batches so far
			x := m.Input("x", 4, 67)
			total := m.Map(graph.Plus, m.Held("total", 67, 9), m.Outer(x, m.Input("y", 4, 9))).As("out")
			m.Outer(m.Pick(x), m.Pick(x)).As("out_picked")
			m.Hold("total", total)
		}),
		primitive("concatenate", func(m *maker) {
			joined := m.Concatenate(m.Input("x", 2, 7), m.Constant(m.vector(0, 2, 5))).As("out_joined")
			chunks := m.Reshape(joined, 6, 4)
			m.Gather(chunks, m.TopK(m.Reshape(m.Largest(chunks), 6), 2)).As("out")
		}),
	}
}
