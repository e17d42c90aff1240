package contract

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/gradient"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// differentiable has small graphs, each of which ends in what is differentiated by all of its inputs.
var differentiable = map[string]func(m *maker) *graph.Node{
	"functions": func(m *maker) *graph.Node {
		x, y := m.Input("x", 5), m.Input("y", 5)
		positive := m.Map(graph.Plus, m.Map(graph.Exp, x), m.Map(graph.Normal, y))
		a := m.Map(graph.Over, m.Map(graph.Log, positive), m.Map(graph.Sqrt, positive))
		return m.Map(graph.Where, m.Map(graph.Less, x, y), m.Map(graph.Times, a, y), m.Map(graph.Minus, m.Map(graph.Larger, a, y), x))
	},
	"broadcast": func(m *maker) *graph.Node {
		x := m.Map(graph.Times, m.Input("x", 3, 1, 4), m.Input("y", 2, 1))
		return m.Map(graph.Times, x, m.Map(graph.Exp, m.InputOf(graph.Single, "shared", 2, 4)))
	},
	"reduce": func(m *maker) *graph.Node {
		x := m.Input("x", 2, 5)
		return m.Concatenate(m.Concatenate(m.Largest(x), m.Sum(x)), m.Slice(m.Softmax(x), 1, 3))
	},
	"log_sum_exp": func(m *maker) *graph.Node { return m.LogSumExp(m.Pick(m.Input("x", 7))) },
	"product": func(m *maker) *graph.Node {
		x := m.Product(m.Input("x", 2, 3, 4), m.Transpose(m.Input("y", 2, 4, 2)))
		x = m.Multiply(x, m.InputOf(graph.Single, "w", 2, 5), false)
		return m.Multiply(x, m.InputOf(graph.Single, "turned", 3, 5), true)
	},
	"gather_and_scatter": func(m *maker) *graph.Node {
		x := m.Input("x", 6)
		ids := m.TopK(x, 3)
		return m.Scatter(m.Gather(m.Reshape(m.Concatenate(x, m.Input("y", 6)), 6, 2), ids), ids, 4)
	},
	"linear": func(m *maker) *graph.Node {
		x := m.linear(m.linear(m.Input("x", 2, 3), weights.BF16, true, 256), weights.Q4K, false, 32)
		return m.AddVector(m.Add(m.linear(x, weights.Q8_0, false, 2, 3), m.Input("y", 6)), m.vector(0, 3))
	},
	"heads": func(m *maker) *graph.Node {
		x, weight := m.Regroup(m.Input("x", 6, 2), 2), m.matrix(weights.F16, 5, 12)
		alike := m.MergeHeads(x, weight, nil, 5).Long
		return m.Map(graph.Times, m.Again(graph.HeadLinear{Weight: weight}, graph.Shape{6, 5}, x), alike)
	},
	"norms": func(m *maker) *graph.Node {
		return m.Norm(m.layerNorm(m.norm(m.Input("x", 2, 5), 1)), graph.Norm{Epsilon: 0.1})
	},
	"activations": func(m *maker) *graph.Node {
		x := m.Input("x", 4)
		sum := m.SoftCap(m.Scale(x, 3), 2)
		for function := range graph.Identity + 1 {
			sum = m.Add(sum, m.Gated(m.Scale(x, 2), m.Input("y"+string(rune('0'+function)), 4), function))
		}
		return sum
	},
	"attention": func(m *maker) *graph.Node {
		q, k := m.RoPE(m.Input("q", 4, 6), rotation(2)), m.RoPE(m.Input("k", 2, 6), rotation(2))
		return m.attend(q, k, m.Input("v", 2, 6), graph.Attention{Window: 3, SoftCap: 2}, false)
	},
	"long_attention": func(m *maker) *graph.Node {
		return m.attend(m.Input("q", 2, 3), m.Input("k", 1, 3), m.Input("v", 1, 3), graph.Attention{}, false).Long
	},
	"convolution": func(m *maker) *graph.Node {
		op := graph.Convolve{Weight: m.matrix(weights.BF16, 5, 3), Bias: m.vector(0, 5), Function: graph.SiLU}
		return m.Convolve(m.Input("x", 5), op)
	},
	"experts": func(m *maker) *graph.Node {
		logits := m.Input("router", 4)
		ids := m.TopK(logits, 2)
		x := m.ExpertLinear(m.Input("x", 5), ids, m.tensor(weights.F16, 0.5, 4, 3, 5))
		x = m.ExpertLinear(x, ids, m.tensor(weights.F32, 0.5, 4, 2, 3))
		shares := m.Add(m.RouteWeights(logits, ids, graph.RouteWeights{}),
			m.RouteWeights(logits, ids, graph.RouteWeights{Normalise: true, Scale: m.vector(1, 4)}))
		return m.Combine(x, shares)
	},
}

// Derivatives holds a device's derivatives of every op to the oracle's finite differences, in float64.
func Derivatives(t *testing.T, device backend.Device) {
	for _, name := range slices.Sorted(maps.Keys(differentiable)) {
		t.Run(name, func(t *testing.T) {
			c := newDerivative(t, name)
			got := c.run(t, device)
			for i, input := range c.inputs {
				want := record{data: c.differences(input), width: len(got[i])}
				require.Greater(t, magnitude(want.data), 0.01, "the derivative by %s", input)
				require.NoError(t, want.compare(got[i], false, Options{}), "the derivative by %s", input)
			}
		})
	}
}

// derivative is a program with its derivatives, and a batch of two sequences for it.
type derivative struct {
	program      *graph.Program
	batch        *backend.Batch
	forward      graph.Nodes
	output, seed *graph.Node
	inputs       []*graph.Node
	derivatives  []*graph.Node
}

func newDerivative(t *testing.T, name string) *derivative {
	m := &maker{Builder: graph.NewBuilder(graph.Tokens), random: source(name, 0)}
	m.Alias(differentiable[name](m), "out")
	g, err := m.Graph()
	require.NoError(t, err)
	c, request := &derivative{}, graph.Request{Keep: []string{"out"}, Together: true}
	for i := range g.Inputs() {
		request.Keep = append(request.Keep, string(rune('a'+i)))
	}
	request.Extension = &graph.Extension{Build: func(b *graph.Builder, named map[string]*graph.Node, _ map[*graph.Node]string) {
		c.forward, c.output = slices.Clone(b.Nodes()), named["out"]
		c.inputs = slices.DeleteFunc(slices.Clone(c.forward), func(n *graph.Node) bool { return !graph.Is[graph.Input](n) })
		c.seed = b.InputOf(c.output.Rows, "seed", c.output.Shape...)
		c.derivatives = gradient.Of(b, gradient.Request{Output: c.output, Seed: c.seed, Targets: c.inputs})
		for i, n := range c.derivatives {
			named[request.Keep[i+1]] = n
		}
	}}
	c.program, err = g.Specialise(request)
	require.NoError(t, err)

	c.batch = packed(false, 5, 2).batch(c.program, m.random)
	c.batch.Inputs = map[string][]float32{}
	for _, n := range append(slices.Clone(c.inputs), c.seed) {
		values := tabulate(c.batch.Count(n)*n.Width(0), func(int) float32 { return float32(m.random.NormFloat64()) })
		c.batch.Inputs[n.Op.(graph.Input).Name] = values
	}
	gradient.Supply(c.program, c.batch)
	return c
}

func (c *derivative) run(t *testing.T, device backend.Device) [][]float32 {
	plan, err := device.Compile(t.Context(), c.program)
	require.NoError(t, err)
	defer plan.Close()
	session, seen := device.NewSession(), map[*graph.Node][]float32{}
	defer session.Close()
	c.batch.Observe = func(n *graph.Node, data []float32) error {
		seen[n] = data
		return nil
	}
	require.NoError(t, plan.Run(t.Context(), session, c.batch))
	return tabulate(len(c.derivatives), func(i int) []float32 { return seen[c.derivatives[i]] })
}

// differences gives the central difference by each value of an input.
func (c *derivative) differences(input *graph.Node) []float32 {
	const step = 1e-6
	total := func(index int, move float64) float64 {
		e := &evaluation{batch: c.batch, caches: map[string]rows{}, values: map[*graph.Node]rows{}}
		for _, n := range c.forward {
			if e.values[n] = e.node(n); n == input {
				e.values[n][index/n.Width(0)][index%n.Width(0)] += move
			}
		}
		return dot(slices.Concat(e.values[c.output]...), widen(c.batch.Inputs["seed"]))
	}
	return tabulate(c.batch.Count(input)*input.Width(0), func(i int) float32 {
		return float32((total(i, step) - total(i, -step)) / (2 * step))
	})
}
