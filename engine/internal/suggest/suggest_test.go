package suggest

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNear(t *testing.T) {
	require.Equal(t, 3, distance("kitten", "sitting"))
	require.Equal(t, []string{"q_rope", "k_rope", "q_proj"}, Near("Q_rop", []string{"logits", "k_rope", "q_proj", "q_rope"}))
	require.Empty(t, Near("x", nil))
}
