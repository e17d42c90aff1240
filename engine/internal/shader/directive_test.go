package shader

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func specialised(t *testing.T, declarations string) *Module {
	k, err := Parse("k", "//! grid 1\n"+declarations+"\n@compute @workgroup_size(1) fn main() {}")
	require.NoError(t, err, declarations)
	module, err := k.Specialise(Values{}, nil, false)
	require.NoError(t, err, declarations)
	return module
}

func TestFeaturesFollowFromTheSource(t *testing.T) {
	for declarations, want := range map[string]Features{
		"enable f16, subgroups; // f16":                         0,
		"var<private> a: f16;":                                  F16,
		"var<private> a: vec4h;":                                F16,
		"const a = 1.5h;":                                       F16,
		"alias vec4h = vec4<u32>; var<private> a: vec4h;":       0,
		"fn f(subgroup_size: u32, a2h: u32) {}":                 0,
		"fn f() -> f32 { return subgroupAdd(1.0); }":            Subgroups,
		"struct In { @builtin(subgroup_size) size: u32 }":       Subgroups,
		"fn f() -> i32 { return dot4I8Packed(1u, 2u); }":        PackedDot,
		"fn dot4I8Packed() {} fn f() { dot4I8Packed(); }":       0,
		"fn f() -> vec4f { return unpack4x8unorm(1u); }":        0,
		"alias A = coop_mat8x8<f16, A>; /* /* */ quadSwapX( */": Matrices | F16,
	} {
		module := specialised(t, declarations)
		assert.Equal(t, []Features{want, want}, []Features{module.Kernel.Features, module.Features}, declarations)
	}
}

func TestDirectivesEndUpAtTheTopAndMoveNoLine(t *testing.T) {
	module := specialised(t, `enable subgroups; diagnostic(off, subgroup_uniformity);
requires packed_4x8_integer_dot_product;
diagnostic(off, chromium.unreachable_code);
alias Tile = coop_mat8x8<f16, A>;`)
	lines := strings.Split(module.Source, "\n")
	assert.Equal(t, "enable f16; enable wgpu_cooperative_matrix;", strings.TrimSpace(strings.Join(lines[:4], "")))
	assert.Equal(t, "alias Tile = coop_mat8x8<f16, A>;", lines[4])
	assert.EqualError(t, module.Lacking(Matrices, "sorry"), "kernel k, line 5: it uses cooperative matrices (coop_mat8x8), sorry")
}

// The sizes are those of the WGSL specification's table of alignments and sizes.
func TestWorkgroupMemoryOfHalvesAndMarkedStructs(t *testing.T) {
	for kind, want := range map[string]int{
		"array<f16, 100>":          200,
		"array<vec4<f16>, 100>":    800,
		"array<vec3h, 100>":        800,
		"array<vec2<Half>, 100>":   400,
		"array<mat4x3<f16>, 100>":  3200,
		"array<Halves, 100>":       600,
		"array<Marked, 100>":       9600,
		"array<atomic<i32>, 100,>": 400,
	} {
		module := specialised(t, `alias Half = f16;
struct Halves { a: f16, b: array<f16, 2> }
struct Marked { @size(40) a: f32, @align(32) b: f16 }
var<workgroup> a: `+kind+";")
		assert.Equal(t, want, module.WorkgroupBytes, kind)
	}
}
