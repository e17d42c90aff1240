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
@compute @workgroup_size(1) fn main() {}`)
	require.NoError(t, err)
	module, err := k.Specialise(Values{}, nil, false)
	require.NoError(t, err)
	assert.Equal(t, 4<<14+2*33*16+3*32+4, module.WorkgroupBytes)
}
