package cpu

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend/contract"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/threads"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

func TestContract(t *testing.T) {
	cases, three := contract.Cases(), newTeam(threads.New(3))
	for _, unit := range vector.Units() {
		t.Run(unit.Name, func(t *testing.T) {
			contract.Run(t, &device{unit: unit, team: three}, cases, contract.Options{})
		})
	}
}

func TestExpertsThatAreStoredApartAreNotCopied(t *testing.T) {
	parts := make([]*weights.Tensor, 3)
	for e := range parts {
		parts[e] = weights.FromFloats("expert", make([]float32, 5*4), 5, 4)
	}
	b := graph.NewBuilder(graph.Tokens)
	x := b.Input("x", 4)
	y := b.ExpertLinear(x, b.Input("ids", 2), weights.Concat("experts", parts...).Reshaped(3, 5, 4))
	compiled, err := Open().Compile(t.Context(), &graph.Program{Nodes: []*graph.Node{y}})
	require.NoError(t, err)
	defer compiled.Close()

	var stored, held []*byte
	for _, part := range parts {
		stored = append(stored, &part.Bytes()[0])
	}
	for _, data := range compiled.(*plan).matrices {
		held = append(held, &data[0])
	}
	assert.Len(t, held, len(stored))
	for _, address := range stored {
		assert.True(t, slices.Contains(held, address))
	}
}

func TestDerivatives(t *testing.T) { contract.Derivatives(t, Open()) }

func TestBehaviour(t *testing.T) { contract.Behaviour(t, Open(), contract.Options{}) }
