package engine

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/tensor"
	"github.com/dopplernb/dopplernb/internal/gputest"
)

func onWebGPU(t *testing.T, name string, options ...Option) *Model {
	need(t, errorOf(FindDevice(device.WebGPU)))
	return onFast.load(t, fixture(name), options...)
}

// scaled returns a copy of a kernel that multiplies what it writes to y by a WGSL expression, which may read row and column.
// A fused kernel for q, k and v has no y, and gets that done to v.
func scaled(k *Shader, factor string) *Shader {
	output := "y"
	if k.Op == "qkv_linear" {
		output = "v"
	}
	source := regexp.MustCompile(`\b`+output+`_set([48]?)\(`).ReplaceAllString(k.Source, "planted$1(")
	for suffix, value := range map[string]string{"": "f32", "4": "vec4<f32>", "8": "mat2x4<f32>"} {
		if strings.Contains(source, "planted"+suffix+"(") {
			source += fmt.Sprintf("\nfn planted%[1]s(row: u32, column: u32, value: %s) { %[4]s_set%[1]s(row, column, value * (%[3]s)); }", suffix, value, factor, output)
		}
	}
	return must(Kernel(source)).Named("mine")
}

// product is a kernel as a user might first write one, with bindings of its own.
const product = `//! op linear
//! grid groups(N, THREADS), T
override K: u32;
override N: u32;
override THREADS: u32 = 16;
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> w: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= N { return; }
    var sum = 0.0;
    for (var k = 0u; k < K; k++) { sum += x[id.y * K + k] * w[id.x * K + k]; }
    y[id.y * N + id.x] = sum;
}`

// inFloats is the default path as it is where there are no tensor cores.
func inFloats() Option { return Path(must(must(ReadPath("fast")).Set("arithmetic", "f32"))) }

func TestCompareFindsABugPlantedInAKernel(t *testing.T) {
	fast := onWebGPU(t, "qwen3")
	for name, test := range map[string]struct {
		at     string
		phase  Phase
		factor string
		first  string
	}{
		"a product":                 {"layer.1.v_proj", PrefillPhase, "1.003", ""},
		"a norm":                    {"layer.0.ffn_in", PrefillPhase, "1.003", ""},
		"RoPE":                      {"layer.1.q_rope", PrefillPhase, "1.003", ""},
		"attention":                 {"layer.1.attn_out", PrefillPhase, "1.003", ""},
		"attention, in decode only": {"layer.0.attn_out", DecodePhase, "1.02", ""},
		"a norm that was fused":     {"layer.1.post_input_norm", DecodePhase, "1.003", ""},
		"a sum that was fused":      {"layer.0.post_attn", DecodePhase, "1.003", ""},
		"a product fused to a sum":  {"layer.0.o_proj", DecodePhase, "1.003", ""},
		"a fused kernel":            {"layer.1.ffn_gate", DecodePhase, "1.003", "layer.1.ffn_act"},
		"the output head":           {"logits", DecodePhase, "1.003", ""},
	} {
		t.Run(name, func(t *testing.T) {
			m := fast
			if name == "attention" { // on tensor cores Compare allows it 1e-2, and leaves so small a fault to Check
				m = must(fast.With(t.Context(), inFloats()))
			}
			start := must(m.KernelAt(t.Context(), test.at, test.phase))
			compare := func(factor string) *Comparison {
				return must(Compare(t.Context(), m, must(m.With(t.Context(), Use(scaled(start, factor), test.at, test.phase))), text, Steps(2)))
			}
			require.NoError(t, compare("1.0").Require())
			c := compare(test.factor)
			if test.first == "" {
				test.first = test.at
			}
			require.Equal(t, []any{test.first, test.phase, "mine"}, []any{c.First, c.Phase, c.Kernel}, "%v", c)
		})
	}
}

func TestASwappedKernelMustRun(t *testing.T) {
	m, ctx := onWebGPU(t, "llama"), t.Context()
	k := must(Kernel(product))
	v := must(m.With(ctx, Use(k, "layer.0.q_proj", DecodePhase)))
	require.ErrorContains(t, errorOf(Compare(ctx, m, v, text, Steps(0))), "custom, swapped in at layer.0.q_proj, never ran")
	require.NoError(t, must(Compare(ctx, m, v, text)).Require())

	replaced := must(v.With(ctx, Use(must(BuiltinKernel("matvec_row")), "layer.*.q_proj")))
	require.True(t, must(Compare(ctx, m, replaced, text, Steps(0))).OK, "a kernel that another replaced need not run")
	elsewhere := must(must(m.Path()).Use(k, "q_proj", []int{7}))
	require.ErrorContains(t, errorOf(Compare(ctx, m, must(m.With(ctx, Path(elsewhere))), text)), "never ran")

	for message, option := range map[string]Option{
		"computes the op linear, but layer.0.q_rope comes from the op rope": Use(k, "layer.0.q_rope"),
		`no tensor matches "layer.0.q_prj"; the nearest are layer.0.q_proj`: Use(k, "layer.1.q_proj layer.0.q_prj"),
		"layer.1.layer_in is only another name for":                         Use(k, "layer.1.layer_in"),
		`no constant "THREAD"; did you mean THREADS`:                        Use(k.Set("THREAD", 8), "layer.0.q_proj"),
		"set to a string":   Use(k.Set("THREADS", "8"), "layer.0.q_proj"),
		"the kernel is nil": Use(nil, "layer.0.q_proj"),
		"a phase is":        Use(k, "layer.0.q_proj", 2),
	} {
		assert.ErrorContains(t, errorOf(m.With(ctx, option)), message)
	}
	biased := onWebGPU(t, "qwen2")
	require.ErrorContains(t, errorOf(must(biased.With(ctx, Use(k, "layer.0.q_proj"))).Logits(ctx, text)), "never reads bias")
	require.ErrorContains(t, errorOf(must(m.With(ctx, Use(k.Set("K", 8), "layer.0.q_proj"))).Logits(ctx, text)), "K comes from the model")
}

func TestKernelAtIsAStart(t *testing.T) {
	m := onWebGPU(t, "llama")
	k := must(m.KernelAt(t.Context(), "layer.1.ffn_gate", DecodePhase))
	require.Equal(t, []string{"matvec_gated", "gated_linear"}, []string{k.Name, k.Op})
	require.Contains(t, k.Contract, "K = 30")
	require.Regexp(t, `w_gate +\[21, 30\] bf16, model.layers.1.mlp.gate_proj.weight`, k.Contract)

	constants := func(k *Shader) map[string]float64 {
		for _, step := range must(must(m.With(t.Context(), Use(k, "layer.1.ffn_gate", DecodePhase))).Plan(t.Context(), DecodePhase)).Steps {
			if step.Layer == 1 && strings.Contains(step.Op, "gate_proj") {
				return step.Constants
			}
		}
		return nil
	}
	require.Equal(t, k.Constants, constants(must(Kernel(k.String()))), "a copy keeps the device's tuning")
	for _, lanes := range []int{2, 4} {
		require.Equal(t, float64(lanes), constants(k.Set("LANES", lanes))["LANES"])
	}
	require.NoError(t, must(m.Check(t.Context(), k.Set("LANES", 2).Set("COLUMNS", 3), "layer.1.ffn_gate", DecodePhase)).Require())
	require.Equal(t, k.Name, must(onCPU.load(t, fixture("llama")).KernelAt(t.Context(), "layer.1.ffn_gate", DecodePhase)).Name)
	require.ErrorContains(t, errorOf(m.KernelAt(t.Context(), "layer.*.ffn_gate", DecodePhase)), "is a pattern")
}

func TestEveryBuiltinKernelCompilesAsAUsersWould(t *testing.T) {
	need(t, errorOf(FindDevice(device.WebGPU)))
	for _, name := range BuiltinKernels() {
		if shader.Builtin(name).Features == 0 {
			assert.NoError(t, errorOf(Kernel(must(BuiltinKernel(name)).String())), name)
		}
	}
	t.Run("on the current runtime", func(t *testing.T) {
		if !gputest.OnCurrent(t) {
			return
		}
		for _, name := range BuiltinKernels() {
			assert.NoError(t, errorOf(Kernel(must(BuiltinKernel(name)).String())), name)
		}
	})
	require.ErrorContains(t, errorOf(BuiltinKernel("matvek")), "the nearest are matvec,")
}

func TestFaultsInAKernelNameTheirLine(t *testing.T) {
	need(t, errorOf(FindDevice(device.WebGPU)))
	for _, test := range []struct {
		old, wrong string
		line       int
		message    string
	}{
		{"var sum = 0.0;", "var sum = 0.0", 13, "expected"},
		{"= sum;", "= total;", 15, "total"},
		{"= sum;", "= id.x;", 15, "type|convert"},
		{"sum += x[", "x[0] = 1.0; sum += x[", 14, ""},
		{"//! grid groups(N, THREADS), T", "//! grid groups(N,", 2, "not an expression"},
		{"//! op linear", "//! op liner", 1, "the nearest are linear"},
		{"//! grid groups(N, THREADS), T", "", 0, "how many workgroups"},
		{"@group(0) @binding(1)", "@group(0) @binding(0)", 7, "the same @group and @binding as x"},
		{"THREADS: u32 = 16", "THREADS: u32 = 4096", 10, "size"},
	} {
		fault, ok := errors.AsType[*KernelError](errorOf(Kernel(strings.Replace(product, test.old, test.wrong, 1))))
		require.True(t, ok, test.wrong)
		assert.Equal(t, test.line, fault.Line, "%v", fault)
		assert.Regexp(t, test.message, fault.Message)
		assert.NotRegexp(t, "wgpu|\n|│", fault.Message)
		t.Log(fault)
	}
}

func TestAKernelRunsAlone(t *testing.T) {
	need(t, errorOf(FindDevice(device.WebGPU)))
	x, w := tensor.Noise(1, 5, 19), tensor.Noise(2, 33, 19)
	tensors := map[string]*tensor.Tensor{"x": x, "w": w, "y": tensor.Full(0, 5, 33)}
	for _, k := range []*Shader{must(Kernel(product)), must(BuiltinKernel("matvec_row"))} {
		results := must(k.Set("K", 19).Set("N", 33).Run(t.Context(), 5, tensors))
		require.Len(t, results, 1)
		requireNear(t, x.MatMul(w.Transpose(0, 1)), results["y"], 1e-5)
		require.ErrorContains(t, errorOf(k.Run(t.Context(), 5, tensors)), "K has no value")
	}

	double := must(Kernel(`//! grid T
@compute @workgroup_size(19) fn main(@builtin(workgroup_id) row: vec3<u32>, @builtin(local_invocation_index) i: u32) {
    a_set(row.x, i, a_at(row.x, i) + b_at(row.x, i));
}`))
	require.Equal(t, x.Mul(2), must(double.Run(t.Context(), 5, map[string]*tensor.Tensor{"a": x, "b": x}))["a"])
	require.ErrorContains(t, errorOf(double.Run(t.Context(), 5, map[string]*tensor.Tensor{"a": x})), "needs a tensor named b")
	require.ErrorContains(t, errorOf(double.Run(t.Context(), 5, map[string]*tensor.Tensor{"a": x, "b": x, "c": x})), "no tensor named c")
}

func TestCheckTriesAwkwardSizes(t *testing.T) {
	m, ctx := onWebGPU(t, "llama"), t.Context()
	must(m.Logits(ctx, text))
	before := onFast.allocated()
	check := func(source string) *KernelCheck {
		return must(m.Check(ctx, must(Kernel(source)), "layer.0.ffn_up", PrefillPhase, PromptTokens(8)))
	}
	c := check(product)
	require.NoError(t, c.Require())
	require.Equal(t, "[30] → [21]", c.Cases[0].Size)
	require.Len(t, c.Cases, 4)
	require.Nil(t, c.Fault)
	require.Equal(t, 2.0*8*21*30, c.FLOPs)
	require.Positive(t, c.Time)
	require.Positive(t, c.Baseline)
	require.ErrorContains(t, errorOf(m.Check(ctx, must(Kernel(product)), "layer.0.ffn_up", DecodePhase, Depth(1<<30))), "leaves no room in the context")

	pairs := strings.Replace(product, "k < K;", "k < K / 2u * 2u;", 1) // right for the model's 30
	c = check(pairs)
	require.True(t, c.Cases[0].OK)
	require.ErrorContains(t, c.Require(), "//! require")
	c = check("//! require K % 2 == 0\n" + pairs)
	require.True(t, c.OK)
	require.Contains(t, c.Cases[1].Refused, "requires K % 2 == 0")
	require.False(t, check(strings.Replace(product, "id.y * K + k", "min(id.y, 63u) * K + k", 1)).OK, "wrong past 64 tokens")
	require.Equal(t, before, onFast.allocated())
}

func TestCheckCoversFusedKernelsAndOtherOps(t *testing.T) {
	tests := [][2]string{{"qwen3", "layer.0.attn_out"}, {"qwen3", "layer.0.ffn_gate"}, {"mixtral", "layer.0.expert_out"}, {"lfm2", "layer.0.conv_core_out"}}
	if fullSize() {
		for _, name := range []string{"embed_out", "layer.0.q_norm", "layer.0.k_rope", "layer.0.attn_probs", "layer.0.head_out", "layer.0.post_attn", "logits"} {
			tests = append(tests, [2]string{"qwen3", name})
		}
		tests = append(tests, [2]string{"qwen3_5", "layer.0.linear_core_out"}, [2]string{"mistral", "layer.0.attn_out"})
	}
	for _, test := range tests {
		t.Run(test[1], func(t *testing.T) {
			m := onWebGPU(t, test[0])
			for _, phase := range m.model.Phases() {
				if phase == PrefillPhase && !fullSize() {
					continue
				}
				k := must(m.KernelAt(t.Context(), test[1], phase))
				k.Source = "//! batches\n" + k.Source
				c := must(m.Check(t.Context(), k, test[1], phase))
				require.NoError(t, c.Require())
				require.Positive(t, c.Time)
				require.False(t, must(m.Check(t.Context(), scaled(k, "1.02"), test[1], phase)).OK)
			}
		})
	}
}

func TestCheckSeesAnIgnoredEpsilon(t *testing.T) {
	m := onWebGPU(t, "qwen3")
	for kernel, name := range map[string]string{"matvec_qkv": "layer.0.q_proj", "attention_online": "layer.0.attn_out"} {
		k := must(BuiltinKernel(kernel))
		k.Source = strings.Replace(k.Source, "override EPSILON: f32;", "const EPSILON = 1e-6;", 1)
		require.NoError(t, must(m.Check(t.Context(), k, name, DecodePhase)).Require(), "that is the model's")
		k.Source = strings.Replace(k.Source, "EPSILON = 1e-6", "EPSILON = 0.0", 1)
		require.False(t, must(m.Check(t.Context(), k, name, DecodePhase)).OK, kernel)
	}
}

func TestAKernelWithNoOpIsToldToNameOne(t *testing.T) {
	k := must(Kernel(strings.Replace(product, "//! op", "// op", 1)))
	_, err := onWebGPU(t, "llama").Check(t.Context(), k, "layer.0.o_proj", DecodePhase)
	require.ErrorContains(t, err, `give it a line such as "//! op linear"`)
}

// These take in a prompt's ops several at once. Each is given a fault in the last thing that it writes.
func TestCheckSeesAllThatAFusedPrefillKernelWrites(t *testing.T) {
	m := onWebGPU(t, "qwen3")
	for _, test := range []struct{ kernel, name, right, wrong string }{
		{"rope_append", "layer.0.q_rope", "k_cache_set8(entry, column, eight)", "k_cache_set8(entry, column, eight * 1.02)"},
		{"matmul_qkv", "layer.0.q_proj", "v_set4(t, n, four", "v_set4(t, n, 1.02 * four"},
		{"matmul_gated", "layer.0.ffn_gate", "y_set4(t, n, gate", "y_set4(t, n, 1.02 * gate"},
	} {
		t.Run(test.kernel, func(t *testing.T) {
			if test.kernel != "rope_append" && !fullSize() {
				t.Skip("a software driver is slow to compile it")
			}
			k := must(BuiltinKernel(test.kernel))
			require.NoError(t, must(m.Check(t.Context(), k, test.name, PrefillPhase, PromptTokens(8))).Require())
			k.Source = strings.Replace(k.Source, test.right, test.wrong, 1)
			require.False(t, must(m.Check(t.Context(), k, test.name, PrefillPhase, PromptTokens(8))).OK)
		})
	}
}
