package engine

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/tensor"
	"github.com/dopplernb/dopplernb/internal/gputest"
)

// onBothRuntimes runs a test on the current runtime too, and reports whether this process has the linked one.
func onBothRuntimes(t *testing.T) (linked bool) {
	need(t, errorOf(FindDevice(device.WebGPU)))
	if linked = must(gpu.Choose()).Runtime == gpu.Linked; linked {
		gputest.OnCurrent(t)
	}
	return linked
}

func list(values ...float32) *tensor.Tensor { return tensor.New(values, len(values)) }

// single is a kernel of one invocation, which binds a to read and b to write.
func single(declarations, a, b, body string) string {
	return fmt.Sprintf(`//! grid 1
%s
@group(0) @binding(0) var<storage> a: %s;
@binding(0) @group(1) var<storage, read_write> b: %s;
@compute @workgroup_size(1) fn main() { %s }`, declarations, a, b, body)
}

func TestWGSLBuffersOfAnyType(t *testing.T) {
	linked := onBothRuntimes(t)
	for name, test := range map[string]struct {
		source, feature string
		a, want         []float32
	}{
		"whole numbers": {
			source: single("", "array<i32>", "array<vec2u>", "b[0] = vec2(u32(-a[0]), arrayLength(&a));"),
			a:      []float32{-7, 0, 0}, want: []float32{7, 3},
		},
		"atomics": {
			source: single("", "u32", "array<atomic<i32>, 1>", "atomicSub(&b[0], i32(a));"),
			a:      []float32{5}, want: []float32{-5},
		},
		"structs with padding": {
			source: single("struct P { id: u32, at: vec3f } struct All { count: i32, all: array<P> }", "All", "P",
				"b = P(a.all[1].id + arrayLength(&a.all), a.all[0].at * f32(a.count));"),
			a: []float32{-2, 1, 0.5, 1.5, 2.5, 9, 0, 0, 0}, want: []float32{11, -1, -3, -5},
		},
		"overrides as a browser takes them": {
			source: single("@id(3) override A = B * 2; override B = 4; var<workgroup> c: array<i32, A>;", "i32", "i32",
				"c[A - 1] = a - A; b = c[7];"),
			a: []float32{1}, want: []float32{-7},
		},
		"names in any script": {
			source: single("override Δ: u32 = clamp(4 | 1, 0, 9); var<workgroup> größe: array<f32, (Δ)>;", "f32", "f32", "b = a + f32(Δ) + größe[4];"),
			a:      []float32{1}, want: []float32{6},
		},
		"f16": {
			source: single("enable f16; override S = 0.5h;", "array<f16>", "vec3<f16>", "b = vec3(a[0], a[1], a[2]) * S;"),
			a:      []float32{1, -3, 2049}, want: []float32{0.5, -1.5, 1024}, feature: "f16",
		},
		"packed dot products": {
			source: single("requires packed_4x8_integer_dot_product; \n//! holds a i8", "array<u32>", "i32", "b = dot4I8Packed(a[0], a[1]);"),
			a:      []float32{1, -2, 3, -128, 5, 6, -7, -128}, want: []float32{5 - 12 - 21 + 16384}, feature: "packed dot products",
		},
		"subgroups": {
			source: single("enable subgroups; diagnostic(off, subgroup_uniformity);", "f32", "f32", "b = subgroupAdd(a) * f32(subgroupElect());"),
			a:      []float32{2.5}, want: []float32{2.5}, feature: "subgroups",
		},
	} {
		t.Run(name, func(t *testing.T) {
			k, err := Kernel(test.source)
			if linked && test.feature != "" {
				fault, ok := errors.AsType[*KernelError](err)
				require.True(t, ok, err)
				assert.Positive(t, fault.Line)
				assert.Regexp(t, "uses "+test.feature+".*current WebGPU runtime.*DOPPLERNB_RUNTIME", fault.Message)
				return
			}
			require.NoError(t, err)
			tensors := map[string]*tensor.Tensor{"a": list(test.a...), "b": tensor.Full(0, len(test.want))}
			assert.Equal(t, test.want, must(k.Run(t.Context(), 1, tensors))["b"].Floats())
			assert.Equal(t, test.want, must(must(Kernel(k.String())).Run(t.Context(), 1, tensors))["b"].Floats())
		})
	}
}

func TestWGSLThatOnlyTheCurrentCompilerTakes(t *testing.T) {
	_, err := Kernel(single("const_assert 1 < 2;", "f32", "f32", "b = quantizeToF16(a);"))
	if onBothRuntimes(t) {
		require.ErrorContains(t, err, "may need the current WebGPU runtime")
		return
	}
	require.NoError(t, err)
}

func TestWGSLValuesThatDoNotFitAreRefused(t *testing.T) {
	onBothRuntimes(t)
	k := must(Kernel(single("", "array<vec2u>", "array<u32>", "b[0] = a[0].x * a[0].y;")))
	run := func(k *Shader, a ...float32) (map[string]*tensor.Tensor, error) {
		return k.Run(t.Context(), 1, map[string]*tensor.Tensor{"a": list(a...), "b": list(0, 0)})
	}
	assert.ErrorContains(t, errorOf(run(k, 1, 0.5)), "value 1: 0.5 is no u32")
	assert.ErrorContains(t, errorOf(run(k, -1, 1)), "value 0: -1 is no u32")
	assert.ErrorContains(t, errorOf(run(k, 1, 2, 3)), "a multiple of 2 values, not 3")
	assert.ErrorContains(t, errorOf(run(k, 4097, 4097)), "16785409, which a tensor of f32 would round")
	assert.Equal(t, []float32{0x2001, 0x100}, must(run(k.Holds("b", "u16"), 4097, 4097))["b"].Floats())
}

func TestWGSLUniforms(t *testing.T) {
	onBothRuntimes(t)
	const source = `//! grid 1
struct P { count: u32, shift: vec2<f32>, last: i32 }
@group(0) @binding(0) var<uniform> p: P;
@group(0) @binding(1) var<storage, read_write> y: vec4<f32>;
@compute @workgroup_size(1) fn main() { y = vec4(f32(p.count), p.shift, f32(p.last)); }`
	want, y := []float32{3, 0.5, 1.5, -4}, map[string]*tensor.Tensor{"y": tensor.Full(0, 4)}
	k := must(Kernel(source))
	assert.ErrorContains(t, errorOf(k.Run(t.Context(), 3, y)), "nothing gives a value to p.count, p.shift.x, p.shift.y, p.last")
	assert.Equal(t, want, must(k.Run(t.Context(), 3, map[string]*tensor.Tensor{"y": y["y"], "p": list(want...)}))["y"].Floats())

	const lines = "//! uniform p.count = T\n//! uniform p.shift = 0.5, T / 2.0\n"
	assert.ErrorContains(t, errorOf(Kernel(lines+source)), "line 5: nothing gives a value to p.last:")
	assert.ErrorContains(t, errorOf(Kernel(lines+"//! uniform p.lats = 1\n"+source)), "line 3: there is no field p.lats")
	k = must(Kernel(lines + "//! uniform p.last = -1 - T\n" + source))
	assert.Equal(t, want, must(k.Run(t.Context(), 3, y))["y"].Floats())
	assert.ErrorContains(t, errorOf(k.Uniform("p.count", "2 - T").Run(t.Context(), 3, y)), "p.count: -1 is no u32")
}

func TestWGSLCooperativeMatrices(t *testing.T) {
	const source = `//! grid 1
enable f16;
enable wgpu_cooperative_matrix;
@group(0) @binding(0) var<storage> a: array<f16>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(LANES) fn main() {
    let sum = coopLoadT<coop_matSIDExSIDE<f32, C>>(&y[0], SIDEu);
    let left = coopLoadT<coop_matSIDExSIDE<f16, A>>(&a[0], SIDEu);
    let right = coopLoadT<coop_matSIDExSIDE<f16, B>>(&a[0], SIDEu);
    coopStoreT(coopMultiplyAdd(left, right, sum), &y[0], SIDEu);
}`
	onBothRuntimes(t)
	side, lanes := must(device.AnyWebGPU()).Tile()
	k, err := Kernel(strings.NewReplacer("SIDE", fmt.Sprint(max(side, 8)), "LANES", fmt.Sprint(max(lanes, 1))).Replace(source))
	if side == 0 {
		require.ErrorContains(t, err, "line 7: it uses cooperative matrices (coop")
		return
	}
	require.NoError(t, err)
	a := tensor.Noise(1, side, side)
	results := must(k.Run(t.Context(), 1, map[string]*tensor.Tensor{"a": a, "y": tensor.Full(0, side, side)}))
	requireNear(t, a.MatMul(a), results["y"], 2e-3)
}

// The fixture's weights are bf16 and its activations f32, so every tensor has to be converted.
func TestWGSLHalvesInAModel(t *testing.T) {
	halves := strings.NewReplacer(
		"array<f32>", "array<f16>", "x[id.y * K + k] * w[id.x * K + k]", "f32(x[id.y * K + k]) * f32(w[id.x * K + k])", "= sum;", "= f16(sum);",
	).Replace(product)
	if onBothRuntimes(t) {
		require.ErrorContains(t, errorOf(Kernel(halves)), "line 6: it uses f16")
		return
	}
	m, ctx, k := onWebGPU(t, "llama"), t.Context(), must(Kernel(halves))
	// Rows of six values show the rounding of the inputs most: were it counted, the error would pass 1e-3.
	c := must(m.Check(ctx, k, "layer.1.k_proj", PrefillPhase, PromptTokens(8)))
	require.NoError(t, c.Require())
	require.Equal(t, 1e-3, c.Tolerance)
	require.Equal(t, "f16", k.parsed.Arithmetic)
	exact, long := must(m.With(ctx, Path("exact"))), strings.Repeat(text, 5)
	require.NoError(t, must(Compare(ctx, exact, must(exact.With(ctx, Use(k, "layer.*.k_proj"))), long, Steps(0))).Require())
	for _, path := range []string{"exact", "f16"} {
		v := must(m.With(ctx, Path(path), Use(k, "layer.*.ffn_up logits")))
		requireNear(t, reference(fixture("llama"))["logits"], must(v.Logits(ctx, text)), 1e-2)
	}

	huge := must(Kernel(strings.Replace(halves, "f16(sum)", "f16(sum * 1e9)", 1)))
	for _, path := range []string{"exact", "f16"} {
		v := must(m.With(ctx, Path(path), Use(huge, "layer.0.ffn_up", DecodePhase)))
		require.ErrorContains(t, errorOf(v.Generate(ctx, text, MaxTokens(4))), "layer.0.ffn_up: kernel custom binds a tensor as f16, but a value")
	}
}

func TestWGSLNeverReadsATensorAsAnotherType(t *testing.T) {
	m, ctx := onWebGPU(t, "llama"), t.Context()
	k := must(Kernel(strings.NewReplacer("w: array<f32>", "w: array<u32>", "w[id.x * K + k]", "f32(w[k])").Replace(product)))
	require.ErrorContains(t, errorOf(m.Check(ctx, k, "layer.0.ffn_up", DecodePhase)), "it binds w as array<u32>, but")
	require.ErrorContains(t, errorOf(m.Check(ctx, k.Holds("w", "i8"), "layer.0.ffn_up", DecodePhase)), "it binds w as array<u32>, but")
}
