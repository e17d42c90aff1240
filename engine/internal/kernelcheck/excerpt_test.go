package kernelcheck

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

func TestWeightsKeepTheirFormatAtEverySize(t *testing.T) {
	for _, format := range weights.Types() {
		b := graph.NewBuilder(graph.Tokens)
		w := weights.Random("w", rand.New(rand.NewPCG(1, 2)), format, 1, 8, 256)
		product := b.Linear(b.Input("x", 256), w, nil, 8).As("y")
		for _, size := range slices.Concat(awkward, aligned) {
			nodes := trial{nodes: graph.Nodes{product}}.cut(size, 1).Nodes
			assert.Equal(t, format, nodes[len(nodes)-1].Op.(graph.Linear).Weight.Type, "at %v", size)
		}
	}
}
