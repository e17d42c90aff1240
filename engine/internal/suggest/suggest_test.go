package suggest

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMisspelt(t *testing.T) {
	for name, meant := range map[string]string{"layer": "layers", "Lyaers": "layers", "kv_d_type": "kvDtype", "date": "", "": ""} {
		require.Equal(t, meant, Misspelt(name, []string{"name", "layers", "kvDtype"}), name)
	}
}

func TestNear(t *testing.T) {
	require.Equal(t, 3, distance("kitten", "sitting"))
	require.Equal(t, []string{"q_rope", "k_rope", "q_proj"}, Near("Q_rop", []string{"logits", "k_rope", "q_proj", "q_rope"}))
	require.Empty(t, Near("x", nil))
}
