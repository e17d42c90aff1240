package gpu

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

const everyFeature = shader.F16 | shader.Subgroups | shader.PackedDot | shader.Matrices

func withFeature(t *testing.T, feature shader.Features) *Device {
	t.Helper()
	d := openOn(t, Current)
	if strings.HasPrefix(d.Driver, "Mesa 26.") && !d.Hardware {
		require.Equal(t, everyFeature, d.Features)
	}
	if !d.Features.Has(feature) {
		t.Skipf("%s has only %v", d.Name, d.Features)
	}
	return d
}

func TestF16Rounds(t *testing.T) {
	module := moduleOf("enable f16;\n" + declareOut +
		"@compute @workgroup_size(1) fn main() { out[0] = u32(f16(out[0] + 2049u)); }")
	assert.Equal(t, []uint32{2048}, run(t, withFeature(t, shader.F16), module, 1))
}

func TestPackedDotProducts(t *testing.T) {
	module := moduleOf(declareOut +
		"@compute @workgroup_size(1) fn main() { out[0] = u32(dot4I8Packed(0xff020304u + out[0], 0x05060708u)); }")
	assert.Equal(t, []uint32{-1*5 + 2*6 + 3*7 + 4*8}, run(t, withFeature(t, shader.PackedDot), module, 1))
}

func TestSubgroupsAreOfTheSizeReported(t *testing.T) {
	d := withFeature(t, shader.Subgroups)
	if d.SubgroupSize == 0 {
		t.Skip("the size varies")
	}
	module := moduleOf(declareOut + `@compute @workgroup_size(128) fn main(@builtin(local_invocation_index) i: u32) {
		let sum = subgroupAdd(1u);
		if i == 0u { out[0] = sum; }
	}`)
	assert.Equal(t, []uint32{uint32(d.SubgroupSize)}, run(t, d, module, 1))
}

// The sums pass 2048 and are mostly odd, so f16 could not hold them.
func TestMatricesOfTheTileReportedSumInF32(t *testing.T) {
	d := withFeature(t, shader.Matrices)
	n := d.MatrixTile
	module := moduleOf(fmt.Sprintf(`enable f16; enable wgpu_cooperative_matrix;
		const N = %[1]du;
		@group(0) @binding(0) var<storage, read_write> out: array<f32>;
		var<workgroup> x: array<f16, N * N>;
		@compute @workgroup_size(%[2]d) fn main(@builtin(local_invocation_index) lane: u32) {
			for (var i = lane; i < N * N; i += %[2]du) { x[i] = f16(i); }
			workgroupBarrier();
			let a = coopLoadT<coop_mat%[1]dx%[1]d<f16, A>>(&x[0], N);
			let b = coopLoadT<coop_mat%[1]dx%[1]d<f16, B>>(&x[0], N);
			let c = coopLoadT<coop_mat%[1]dx%[1]d<f32, C>>(&out[0], N);
			coopStoreT(coopMultiplyAdd(a, b, c), &out[0], N);
		}`, n, d.SubgroupSize))
	for i, word := range run(t, d, module, n*n) {
		want := 0
		for k := range n {
			want += (i/n*n + k) * (k*n + i%n)
		}
		require.Equal(t, float32(want), math.Float32frombits(word), "element %d", i)
	}
}

func TestMatricesNeedATileAndAFixedSubgroup(t *testing.T) {
	const withoutMatrices = everyFeature &^ shader.Matrices
	all := abilities{features: everyFeature}
	assert.Equal(t, abilities{features: everyFeature, subgroupSize: 32, matrixTile: 16}, all.withSizes(32, 32, 1<<8|1<<16))
	assert.Equal(t, abilities{features: everyFeature, subgroupSize: 8, matrixTile: 8}, all.withSizes(8, 8, 1<<8))
	assert.Equal(t, abilities{features: withoutMatrices}, all.withSizes(32, 64, 1<<16))
	assert.Equal(t, abilities{features: withoutMatrices, subgroupSize: 32}, all.withSizes(32, 32, 1<<32))
	assert.Equal(t, abilities{}, abilities{features: shader.Matrices}.withSizes(32, 32, 1<<16))
}

func TestOnlyTheCurrentRuntimeHasFeatures(t *testing.T) {
	assert.Zero(t, openOn(t, Linked).Features)
	d, err := OpenGuaranteed(bestAdapter(t, Current))
	require.NoError(t, err)
	assert.Zero(t, d.Features)
	_, err = d.Compile([]*shader.Module{moduleOf("enable f16;\n" + countUp.Source + "var<private> half: f16;")})
	assert.ErrorContains(t, err, "f16")
}

func TestAProgramIsCheckedUnlessItSaysOtherwise(t *testing.T) {
	d := openOn(t, Current)
	module := moduleOf(declareOut + `var<workgroup> seen: array<u32, 4>;
		@compute @workgroup_size(1) fn main() {
			out[0] += seen[out[1] + 3u];
			seen[out[1] + 3u] = 5u;
			seen[out[1] + 400000000u] = 5u;
			out[out[1] + 64u] = out[1];
			out[2] = 7u / out[1];
		}`)
	out := newBuffer(t, d, 2*Alignment)
	require.NoError(t, out.Write(Alignment, []byte{9, 0, 0, 0}))
	var c Commands
	group := bound(t, d, module, Range{Buffer: out, Size: Alignment})
	c.Launch(group, once)
	c.Launch(group, once)
	got, err := wordsAfter(d, &c, out)
	require.NoError(t, err)
	assert.Zero(t, got[0], "workgroup memory starts as zeros")
	assert.EqualValues(t, 7, got[2], "WGSL defines a division by zero")
	assert.EqualValues(t, 9, got[Alignment/4], "nothing is written past a binding")

	unchecked := moduleOf(declareOut + "@compute @workgroup_size(1) fn main() { out[0] = 7u / out[0]; }")
	unchecked.Unchecked = true
	assert.Equal(t, []uint32{7}, run(t, d, unchecked, 1))
}
