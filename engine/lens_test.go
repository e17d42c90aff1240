package engine

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLensReportsEachLayerAndFollowsPositions(t *testing.T) {
	m := must(Load(t.Context(), fixture("llama"), Backend("cpu")))
	defer m.Close()
	prompt := []int{2, 9, 30, 7}
	var last Progress
	lens := must(m.Lens(t.Context(), prompt, Positions(2), OnProgress(func(p Progress) { last = p })))
	require.Equal(t, Progress{Task: "logit lens", Unit: "layers", Done: 2, Total: 2}, last)
	require.Equal(t, []int{2, 1, 5}, lens.Top.Shape())
	require.InEpsilon(t, must(m.Logits(t.Context(), prompt)).Softmax(-1).At(2, 7), lens.Next.At(1, 0), 1e-5)
}
