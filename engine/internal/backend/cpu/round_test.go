package cpu

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

func TestARoundedProductKeepsElevenDigitsAtAnySize(t *testing.T) {
	b := graph.NewBuilder(graph.Tokens)
	b.Linear(b.Input("x", 1), weights.FromFloats("w", []float32{1, 1 + 0x1p-12}, 2, 1), nil, 2).As("y")
	g, err := b.Graph()
	require.NoError(t, err)
	program, err := g.Rounded(func(*graph.Node) bool { return true }).
		Specialise(graph.Request{Inputs: []string{"x"}, Keep: []string{"y"}})
	require.NoError(t, err)
	plan, err := Open().Compile(t.Context(), program)
	require.NoError(t, err)
	defer plan.Close()
	session := Open().NewSession()
	defer session.Close()

	// Ties go to the even digit, on either side.
	for x, want := range map[float32]float32{
		1 + 0x1p-11: 1, 1 + 0x3p-11: 1 + 0x1p-9, -(1 + 0x3p-12): -(1 + 0x1p-10), 0: 0,
		0x1.002p40: 0x1p40, 0x1.007p-40: 0x1.008p-40,
	} {
		var got []float32
		require.NoError(t, plan.Run(t.Context(), session, &backend.Batch{
			Rows: []backend.Row{{End: 1}}, Inputs: map[string][]float32{"x": {x}},
			Observe: func(_ *graph.Node, data []float32) error {
				got = data
				return nil
			},
		}))
		require.Equal(t, []float32{want, want}, got, "%x", x)
	}
}
