package xla

import (
	"errors"
	"os"
	"testing"

	"github.com/gomlx/gopjrt/pjrt"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/contract"
)

// open also checks, as the test ends, that it has left nothing in the plug-in.
func open(t *testing.T) backend.Device {
	device, err := Open()
	if errors.Is(err, ErrNoPlugin) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Log(device.Info().Name)
	t.Cleanup(func() {
		require.Zero(t, pjrt.BuffersAlive())
		require.Zero(t, pjrt.LoadedExecutablesAlive())
	})
	return device
}

func TestContract(t *testing.T) { contract.Run(t, open(t), contract.Cases(), contract.Options{}) }

func TestBehaviour(t *testing.T) { contract.Behaviour(t, open(t), contract.Options{}) }
