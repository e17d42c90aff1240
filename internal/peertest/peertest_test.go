package peertest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// ending notes how a test would have ended.
type ending struct {
	testing.TB
	how string
}

func (e *ending) Skipf(format string, values ...any) {
	e.how = "skip: " + fmt.Sprintf(format, values...)
}
func (e *ending) Fatalf(format string, values ...any) {
	e.how = "fail: " + fmt.Sprintf(format, values...)
}

func TestAFullRunFailsWithoutAPeer(t *testing.T) {
	t.Setenv("DOPPLERNB_TEST_PYTHON", "")
	t.Setenv("DOPPLERNB_TEST_LLAMA_CPP", "bin")
	for full, want := range map[string]string{"": "skip: ", "1": "fail: "} {
		t.Setenv("DOPPLERNB_TEST_FULL", full)
		e := &ending{TB: t}
		require.Equal(t, "bin", LlamaCpp(e))
		require.Empty(t, e.how)
		Python(e)
		require.Contains(t, e.how, want+"set DOPPLERNB_TEST_PYTHON")
	}
}
