package webgpu

import (
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend/contract"
)

var cases = sync.OnceValue(contract.Cases)

func open(tb testing.TB) *Device {
	tb.Helper()
	d, err := Open(Options{AllowSoftware: true})
	if err != nil && os.Getenv("CI") == "" {
		tb.Skip(err)
	}
	require.NoError(tb, err)
	return d
}

func TestContract(t *testing.T) {
	contract.Run(t, open(t), cases(), contract.Options{HalfCache: true})
}

func TestBehaviour(t *testing.T) {
	contract.Behaviour(t, open(t), contract.Options{HalfCache: true})
}
