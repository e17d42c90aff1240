package shader

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStandardWGSLEnablesWhatItUses(t *testing.T) {
	source, err := specialised(t, `// Halves.
override GAIN: f32 = 2; // twice
/* gone */ fn sum(x: f16) -> f32 { return subgroupAdd(f32(x)) + f32(dot4I8Packed(1u, 2u)); }
struct In { @builtin(subgroup_id) team: u32 }`).Standard()
	require.NoError(t, err)
	require.Equal(t, `enable f16;
enable subgroups;
diagnostic(off, subgroup_uniformity);
requires packed_4x8_integer_dot_product;
requires subgroup_id;

// Halves.
const GAIN = 2e+00f; // twice
           fn sum(x: f16) -> f32 { return subgroupAdd(f32(x)) + f32(dot4I8Packed(1u, 2u)); }
struct In { @builtin(subgroup_id) team: u32 }
@compute @workgroup_size(1) fn main() {}
`, source)

	source, err = specialised(t, "enable f16;").Standard()
	require.NoError(t, err)
	require.Equal(t, "@compute @workgroup_size(1) fn main() {}\n", source)

	_, err = specialised(t, "alias Tile = coop_mat8x8<f16, A>;").Standard()
	require.ErrorContains(t, err, "line 2: it uses cooperative matrices (coop_mat8x8), which standard WGSL lacks")
}

func TestStandardWGSLGivesEachTurnOfALoopItsLines(t *testing.T) {
	source, err := specialised(t, `fn twice() {
    @unroll for (var i = 0u; i < 2u; i++) {
        _ = i; // kept
    }
} // ends`).Standard()
	require.NoError(t, err)
	require.Equal(t, `fn twice() {
    { let i = 0u;
        _ = i; // kept
    }{ let i = 1u;
        _ = i;
    }
} // ends
@compute @workgroup_size(1) fn main() {}
`, source)
}
