package xla

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/gomlx/gopjrt/pjrt"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/contract"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

var full = os.Getenv("DOPPLERNB_TEST_FULL") == "1"

// open also checks, as the test ends, that it has left nothing in the plug-in.
func open(t *testing.T) backend.Device {
	device, err := Open()
	if errors.Is(err, errNoPlugin) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Log(device.Info().Name)
	t.Cleanup(func() {
		require.Zero(t, pjrt.BuffersAlive())
		require.LessOrEqual(t, pjrt.LoadedExecutablesAlive(), int64(mostRetired))
	})
	return device
}

func TestContract(t *testing.T) {
	cases := contract.Cases()
	if !full {
		// These are slow to compile, and add little but sizes and what webgpu fuses.
		const repeats = `fusion/* picture/decoder picture/decoder_inner
			attention/causal_*x80 attention/causal_*x128 attention/causal_*x256 attention/deep_* attention/packed_* attention/whole_4*
			attention/whole_and_long_* attention/ring_probabilities_*
			model/aligned* model/sandwich* model/*_inner model/packed model/changed model/classic model/mixed_blocks`
		cases = slices.DeleteFunc(cases, func(c *contract.Case) bool { return graph.Matches(repeats, c.Name) })
	}
	contract.Run(t, open(t), cases, contract.Options{})
}

func TestDerivatives(t *testing.T) { contract.Derivatives(t, open(t)) }

func TestBehaviour(t *testing.T) { contract.Behaviour(t, open(t), contract.Options{}) }
