package cpu

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend/contract"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
)

func TestContract(t *testing.T) {
	cases, threads := contract.Cases(), newTeam(3)
	for _, unit := range vector.Units() {
		t.Run(unit.Name, func(t *testing.T) { contract.Run(t, &device{unit: unit, team: threads}, cases, contract.Options{}) })
	}
}

func TestBehaviour(t *testing.T) { contract.Behaviour(t, Open(), contract.Options{}) }

func TestExpErrsNoMoreThanTheRoundingOfItsArgument(t *testing.T) {
	for x := float32(-80); x < 88; x += 0.0137 {
		require.InEpsilon(t, math.Exp(float64(x)), exp(x), 1.2e-7*(2+math.Abs(float64(x))), "at %g", x)
	}
	require.Zero(t, exp(float32(math.Inf(-1))))
	require.True(t, math.IsInf(float64(exp(float32(math.Inf(1)))), 1))
	require.True(t, math.IsNaN(float64(exp(float32(math.NaN())))))
}
