package contract

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// product is the shape of one linear case.
type product struct {
	format  weights.Type
	out, in int
	biased  bool
}

func linearCases(full bool) []*Case {
	products := []product{
		{weights.F32, 1, 1, true}, {weights.F32, 130, 37, false}, {weights.F32, 64, 256, true},
		{weights.F16, 37, 7, true}, {weights.F16, 10, 1030, false}, {weights.F16, 192, 576, false},
		{weights.BF16, 1030, 10, false}, {weights.BF16, 7, 130, true}, {weights.BF16, 256, 128, true}, {weights.BF16, 37, 2304, false},
		{weights.Q8_0, 130, 37, true}, {weights.Q8_0, 64, 1120, false}, {weights.Q4K, 7, 1030, true},
	}
	for i, format := range weights.Types()[4:] {
		// An odd number of blocks leaves a row of most formats at an address that is no multiple of four.
		products = append(products, product{format, 37, 3 * format.BlockValues(), i%2 == 0})
	}
	if full {
		for _, format := range weights.Types() {
			products = append(products, product{format, 130, 1030, true}, product{format, 256, 1024, false}, product{format, 1, 7, false})
		}
	}
	var cases []*Case
	for _, p := range products {
		cases = append(cases, newCase(Case{Name: fmt.Sprintf("linear/%v_%dx%d", p.format, p.out, p.in)}, func(m *maker) {
			m.linear(m.Input("x", p.in), p.format, p.biased, p.out).For("down_proj").As("out")
		}))
	}
	for _, p := range []product{{weights.F16, 37, 10, true}, {weights.Q8_0, 10, 80, false}, {weights.Q4K, 7, 128, false}} {
		name := fmt.Sprintf("head_linear/%v_%dx3x%d", p.format, p.out, p.in)
		cases = append(cases, newCase(Case{Name: name, edits: []string{"head_out"}}, func(m *maker) {
			m.MergeHeads(m.Input("x", 3, p.in), m.matrix(p.format, p.out, 3*p.in), m.bias(p.biased, p.out), p.out).For("o_proj").As("out")
		}))
	}
	return slices.Concat(cases, rangeCases(), lookupCases())
}

// rangeCases have values that f16 cannot hold, which must cost a product on f16 factors nothing.
func rangeCases() []*Case {
	cases := []*Case{newCase(Case{Name: "range/rows", input: spread(1e-12, 1e-6, 0, 1, 3e5, 1e15)}, func(m *maker) {
		m.linear(m.Input("x", 72), weights.BF16, false, 40).As("out")
	})}
	cases = append(cases, newCase(Case{Name: "range/weights_mixed"}, func(m *maker) {
		values := m.tensor(weights.F32, 1e-7, 40, 72).Floats()
		values[0] = 1
		y := m.Linear(m.Input("x", 72), weights.FromFloats("weight.1", values, 40, 72), nil, 40)
		m.Slice(y, 1, 40).As("out")
	}))
	for name, size := range map[string]float64{"tiny": 1e-7, "huge": 1e6} {
		cases = append(cases, newCase(Case{Name: "range/weights_" + name}, func(m *maker) {
			m.Linear(m.Input("x", 72), m.tensor(weights.BF16, size, 40, 72), nil, 40).As("out")
		}), pictureCase(Case{Name: "range_" + name, input: spread(size)}, func(m *maker) {
			op := graph.Conv2D{Weight: m.matrix(weights.F32, 24, 9*16), Size: 3, Stride: 1, Pad: 1, Groups: 1}
			m.Conv2D(m.Picture("x", 1, 16), op, 24).As("out")
		}))
	}
	slices.SortFunc(cases, func(a, b *Case) int { return strings.Compare(a.Name, b.Name) })
	return cases
}

func lookupCases() []*Case {
	tables := func(types []weights.Type, width int) func(m *maker) {
		return func(m *maker) {
			for _, format := range types {
				m.Lookup(graph.Lookup{Table: m.tensor(format, 1, 37, width), Scale: 1.5}).For("embed").As("out_" + format.String())
			}
		}
	}
	return []*Case{
		newCase(Case{Name: "lookup/plain_7"}, tables(weights.Types()[:3], 7)),
		newCase(Case{Name: "lookup/blocks_290"}, tables(weights.Types()[3:], 290)),
		newCase(Case{Name: "lookup/by_position_1030"}, func(m *maker) {
			m.Lookup(graph.Lookup{Table: m.tensor(weights.BF16, 1, 196, 1030), Scale: 1, ByPosition: true}).As("out")
		}),
	}
}

// spread gives inputs whose rows take these sizes in turn.
func spread(sizes ...float64) func(*rand.Rand, int) float64 {
	return func(random *rand.Rand, row int) float64 { return sizes[row%len(sizes)] * random.NormFloat64() }
}

func rowCases(full bool) []*Case {
	return slices.Concat(normCases(full), ropeCases(), activateCases(), movementCases())
}

func normCases(full bool) []*Case {
	shapes := [][]int{{1}, {37}, {1030}, {3, 10}, {2, 128}}
	if full {
		shapes = append(shapes, []int{7}, []int{130}, []int{4096}, []int{8, 80}, []int{1, 256})
	}
	var cases []*Case
	for i, shape := range shapes {
		// Epsilon matters in the smallest rows, and the squares of the largest do not fit an f16.
		cases = append(cases, newCase(Case{Name: "norm/rms_" + describe(shape), input: spread(1, 0.003, 300)}, func(m *maker) {
			m.norm(m.Input("x", shape...), float32(i%2)).For("input_norm").As("out")
		}))
	}
	shifted := func(random *rand.Rand, row int) float64 { return random.NormFloat64() + float64(row%3*3) }
	return append(cases,
		newCase(Case{Name: "norm/unweighted_2x6"}, func(m *maker) { m.Norm(m.Input("x", 2, 6), graph.Norm{Epsilon: 0.1}).As("out") }),
		newCase(Case{Name: "norm/centred_130", input: shifted}, func(m *maker) { m.layerNorm(m.Input("x", 130)).For("input_norm").As("out") }),
	)
}

// describe spells a shape for a case's name.
func describe(shape []int) string {
	text := fmt.Sprint(shape[0])
	for _, size := range shape[1:] {
		text += fmt.Sprint("x", size)
	}
	return text
}

func ropeCases() []*Case {
	rotate := func(heads, size int, op graph.RoPE) func(m *maker) {
		return func(m *maker) { m.RoPE(m.Input("x", heads, size), op).For("rope_q").As("out") }
	}
	scaled, mixed := rotation(10), rotation(32)
	scaled.Scale = 1.2
	mixed.Axes = tabulate(32, func(i int) int { return i % 3 })
	return []*Case{
		newCase(Case{Name: "rope/3x6"}, rotate(3, 6, rotation(3))),
		newCase(Case{Name: "rope/partial_and_scaled_2x80"}, rotate(2, 80, scaled)),
		newCase(Case{Name: "rope/three_axes_2x256", script: []action{
			feed{rows: 40, axes: true}, feed{phase: graph.Decode, start: 40, rows: 1, axes: true},
		}}, rotate(2, 256, mixed)),
		newCase(Case{Name: "rope/far_positions_2x128", script: []action{
			feed{rows: 40, offset: 131000}, feed{rows: 3, offset: 1000000}, feed{phase: graph.Decode, start: 3, rows: 1, offset: 262000},
		}}, rotate(2, 128, rotation(64))),
	}
}

func activateCases() []*Case {
	// A naive tanh or sigmoid overflows in the largest rows.
	sizes := spread(1, 4, 60)
	return []*Case{
		newCase(Case{Name: "activate/each_37", input: sizes}, func(m *maker) {
			x := m.Input("x", 37)
			for _, function := range slices.Sorted(maps.Keys(activations)) {
				m.Activate(x, function).For("activation").As(fmt.Sprint("out_", function))
			}
		}),
		newCase(Case{Name: "activate/gated_1030", input: spread(1, 4)}, func(m *maker) {
			gate, x := m.Input("gate", 1030), m.Input("x", 1030)
			for _, function := range []graph.Activation{graph.SiLU, graph.GELUTanh, graph.Sigmoid} {
				m.Gated(gate, x, function).For("activation").As(fmt.Sprint("out_", function))
			}
		}),
		newCase(Case{Name: "activate/scale_and_cap_3x10", input: sizes}, func(m *maker) {
			x := m.Input("x", 3, 10)
			m.Scale(x, -math.Sqrt2).As("out_scaled")
			m.SoftCap(x, 30).For("softcap").As("out_capped")
		}),
		newCase(Case{Name: "softmax/3x7_and_1030", input: spread(1, 3)}, func(m *maker) {
			m.Softmax(m.Input("short", 3, 7)).As("out_short")
			m.Softmax(m.Input("long", 1030)).As("out_long")
		}),
	}
}

// movementCases are the ops that add or move values.
func movementCases() []*Case {
	return []*Case{
		newCase(Case{Name: "add/7_and_1030"}, func(m *maker) {
			m.Add(m.Input("a", 7), m.Input("b", 7)).For("attn_residual").As("out_short")
			x := m.Input("x", 1030)
			m.Add(x, x).For("ffn_residual").As("out_doubled")
		}),
		newCase(Case{Name: "add_vector/3x10"}, func(m *maker) {
			x := m.Input("x", 3, 10)
			m.AddVector(x, m.vector(0, 10)).As("out_repeated")
			m.AddVector(x, m.vector(0, 3, 10)).As("out_whole")
		}),
		newCase(Case{Name: "slice/3x37"}, func(m *maker) {
			x := m.Input("x", 3, 37)
			m.Slice(x, 0, 1).As("out_first")
			m.Slice(x, 7, 37).As("out_rest")
		}),
		newCase(Case{Name: "regroup/6x37"}, func(m *maker) { m.Regroup(m.Input("x", 6, 37), 2).As("out") }),
		newCase(Case{Name: "pick/130", keep: "x out", script: []action{
			feed{rows: 150}, feed{rows: 40, picks: []int{39, 0, 7, 7}}, feed{rows: 3, picks: []int{}}, feed{rows: 3, picks: []int{0, 1, 2}}, decode(3),
		}}, func(m *maker) { m.Pick(m.Input("x", 130)).As("out") }),
		newCase(Case{Name: "edit/stacked_37", keep: "x out", edits: []string{"x", "out", "out"}, additions: []string{"out"}}, func(m *maker) {
			m.Alias(m.Input("x", 37), "out")
		}),
	}
}
