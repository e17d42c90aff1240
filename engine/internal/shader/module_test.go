package shader

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The host writes each override's value into the source, so it must work it out as WGSL would.
func TestOverridesKeepTheirTypes(t *testing.T) {
	for _, test := range []struct {
		declarations string
		given        Values
		want         string
	}{
		{"override A: u32 = 7u / 2u;", nil, "const A = 3u;"},
		{"override A: u32 = 0x1fu;", nil, "const A = 31u;"},
		{"override A: f32 = 1f / 4f;", nil, "const A = 2.5e-01f;"},
		{"override A: f32 = .5f + 1.5f + 25e-2f;", nil, "const A = 2.25e+00f;"},
		{"const B: f32 = 1;\noverride A: f32 = B / 4;", nil, "const A = 2.5e-01f;"},
		{"override A: f32 = max(1.0, 2.0) / 4;", nil, "const A = 5e-01f;"},
		{"override A = 2f;", nil, "const A = 2e+00f;"},
		{"override A = -1;", nil, "const A = -1i;"},
		{"override B = 0.5;\noverride A = B / 4;", Values{"B": Of(2.0)}, "const A = 5e-01f;"},
	} {
		k, err := Parse("k", "//! grid 1\n"+test.declarations+"\n@compute @workgroup_size(1) fn main() {}")
		require.NoError(t, err)
		if test.given == nil {
			test.given = Values{}
		}
		module, err := k.Specialise(test.given, nil, false)
		if assert.NoError(t, err, test.declarations) {
			assert.Contains(t, module.Source, test.want, test.declarations)
		}
	}
}

func TestWorkgroupMemoryIsCounted(t *testing.T) {
	k, err := Parse("k", `//! grid 1
override LANES: u32 = 64u >> 1u;
var<workgroup> a: array<f32, (1u << 14u)>;
var<workgroup> b: array<array<vec3<f32>, (LANES + 1u)>, 2>;
var<workgroup> c: array<mat2x4<f32>, 3>;
var<workgroup> d: atomic<u32>;
alias Pair = vec2f;
struct Share { count: u32, sum: vec3<f32>, tops: array<Pair, (LANES >> 3u)>, last: f32, }
var<workgroup> e: array<Share, LATER>;
const LATER = i32(LANES) / 32 + i32(LANES > 1u) + i32(LANES > 32u);
@compute @workgroup_size(1) fn main() {}`)
	require.NoError(t, err)
	module, err := k.Specialise(Values{}, nil, false)
	require.NoError(t, err)
	assert.Equal(t, 4<<14+2*33*16+3*32+4+2*80, module.WorkgroupBytes)
}

func TestTheLibrarysWorkgroupMemoryIsCounted(t *testing.T) {
	values := Values{"K": Of(1024), "N": Of(1024), "PER_T": Of(4), "DEPTH": Of(128)}
	module, err := Builtin("matmul_tiled").Specialise(values, nil, false)
	require.NoError(t, err)
	assert.Equal(t, (32+64)*128*4+2*2*64*16, module.WorkgroupBytes)
}

func TestWorkgroupMemoryOfUnknownSizeIsRefused(t *testing.T) {
	for declarations, want := range map[string]string{
		"var<workgroup> a: array<f32, countOneBits(7u)>;":   "countOneBits",
		"var<workgroup> a: A; alias A = array<A, 2>;":       "in terms of itself",
		"var<workgroup> a: array<f32, B>; const B = B + 1;": "in terms of itself",
		"var<workgroup> a: array<f64, 2>;":                  "no plain type",
		"var<workgroup> a: array<f32, 0>;":                  "must be at least 1",
		"var<workgroup> a: array<f32>;":                     "needs a length",
	} {
		k, err := Parse("k", "//! grid 1\n"+declarations+"\n@compute @workgroup_size(1) fn main() {}")
		require.NoError(t, err)
		_, err = k.Specialise(Values{}, nil, false)
		assert.ErrorContains(t, err, "line 2: the size of a must be known", declarations)
		assert.ErrorContains(t, err, want)
	}
}
