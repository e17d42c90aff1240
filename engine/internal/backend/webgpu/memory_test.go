package webgpu

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Five caches of 8 MB move in two lots.
func TestLargeCachesKeepTheirSlotsAsTheyGrow(t *testing.T) {
	const width, rows, layers = 4096, 512, 5
	b := graph.NewBuilder(graph.Tokens)
	x := b.Input("x", 1, width)
	for layer := range layers {
		b.Layer(layer)
		b.Append(x, "k_cache", 0)
	}
	b.Layer(graph.NoLayer)
	b.Add(x, x).As("logits")
	g, err := b.Graph()
	require.NoError(t, err)
	p := newPlayer(t, open(t), g, graph.Prefill, pathNamed(t, "exact"))

	values := noise(1, 1, rows+1, width).Floats()
	for _, span := range [][2]int{{0, rows}, {rows, rows + 1}} {
		batch := &backend.Batch{Start: span[0], Inputs: map[string][]float32{"x": values[span[0]*width : span[1]*width]}}
		for slot := span[0]; slot < span[1]; slot++ {
			batch.Rows = append(batch.Rows, backend.Row{End: slot + 1})
		}
		require.NoError(t, p.plan.Run(t.Context(), p.session, batch))
	}
	caches := p.plan.(*plan).program.Caches()
	require.Len(t, caches, layers)
	for _, cache := range caches {
		got, err := p.session.ReadCache(cache, 0, rows+1)
		require.NoError(t, err)
		require.Equal(t, asBytes(values), asBytes(got), cache.Name)
	}
}
