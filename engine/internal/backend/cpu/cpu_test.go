package cpu

import (
	"testing"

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
