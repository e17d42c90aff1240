package cost

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

func zeros(shape ...int) *weights.Tensor {
	return weights.FromFloats("w", make([]float32, graph.Shape(shape).Width(0)), shape...).As(weights.F16)
}

func TestCosts(t *testing.T) {
	b := graph.NewBuilder(graph.Tokens)
	x := b.Input("x", 8)
	gate, up := b.Linear(x, zeros(6, 8), nil, 6), b.Linear(x, zeros(6, 8), nil, 6)
	act := b.Gated(gate, up, graph.SiLU)
	q, k := b.Input("q", 4, 2), b.Append(b.Input("k", 1, 2), "k", 3)
	attention := b.Attention(q, k, b.Append(b.Input("v", 1, 2), "v", 3), graph.Attention{Window: 3})
	experts := b.ExpertLinear(x, b.Input("ids", 2), zeros(5, 6, 8))
	_, err := b.Graph()
	require.NoError(t, err)

	token := Batch{Start: 100, Rows: 1, Causal: true, CacheValueBytes: 2}
	for name, test := range map[string]struct {
		nodes        []*graph.Node
		bytes, flops float64
	}{
		"fusion reads x once and writes only its result": {[]*graph.Node{gate, up, act}, 4*8 + 2*2*48 + 4*6, 2*2*48 + 6},
		"attention reads only its window":                {[]*graph.Node{attention}, 4*8 + 2*3*2*2 + 4*8, 4 * 3 * 8},
		"only the chosen experts are read":               {[]*graph.Node{experts}, 4*8 + 4*2 + 2*2*48 + 4*12, 2 * 2 * 48},
	} {
		bytes, flops := token.Of(test.nodes)
		require.Equal(t, []float64{test.bytes, test.flops}, []float64{bytes, flops}, name)
	}
}
