package engine

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// mutant is a fault planted in a built-in kernel: where a condition holds, what it writes is wrong.
type mutant struct {
	kernel, at string
	phase      Phase
	// when is WGSL, in which row and column are those that are written.
	when string
	// quick mutants run in every test run, and the rest at full size.
	quick bool
}

const (
	down      = "layer.*.ffn_out"
	attention = "layer.*.attn_out"
	rotation  = "layer.*.q_rope"
)

var mutants = []mutant{
	// Long batches, which only a prompt whose logits are not all wanted has.
	{"matmul_direct", down, PrefillPhase, "row >= 128u", true},
	{"matmul_direct", down, PrefillPhase, "batch.count == 512u", false},
	{"matmul_tiled", down, PrefillPhase, "row >= 256u", false},
	{"matmul_tiled", down, PrefillPhase, "row == 511u", false},
	{"matmul_16x16", down, PrefillPhase, "batch.count > 320u", false},
	{"matmul_qkv", "layer.*.q_proj", PrefillPhase, "row >= 384u", false},
	{"matmul_gated", "layer.*.ffn_act", PrefillPhase, "row >= 300u", false},
	{"norm", "layer.*.ffn_in", PrefillPhase, "row >= 400u", false},
	{"attention_tiled", attention, PrefillPhase, "batch.count > 256u", false},
	{"rope_append", rotation, PrefillPhase, "row / H >= 448u", false},
	{"lookup", "embed_out", PrefillPhase, "row >= 200u", false},
	// Tails.
	{"matmul_direct", down, PrefillPhase, "batch.count % 8u != 0u && row == batch.count - 1u", false},
	{"matmul_direct", down, PrefillPhase, "column == N - 1u", false},
	{"matmul_tiled", down, PrefillPhase, "row >= batch.count / 64u * 64u", false},
	{"matmul_16x16", down, PrefillPhase, "column >= N / 16u * 16u", false},
	{"matvec", down, DecodePhase, "column == N - 1u", false},
	{"norm", "final_norm", PrefillPhase, "column + 8u > D", false},
	// Sizes that only one call has: the head on a single row, as in Generate, and on many, as in Logits.
	{"matmul_direct", "logits", PrefillPhase, "batch.count == 1u", true},
	{"matmul_direct", "logits", PrefillPhase, "batch.count > 1u && row == 7u", false},
	{"matmul_direct", down, PrefillPhase, "batch.count < 128u", false},
	// Deep caches.
	{"attention_streaming", attention, DecodePhase, "batch.keys > 512u", true},
	{"attention_online", attention, DecodePhase, "batch.keys > 600u", false},
	{"attention_streaming", attention, PrefillPhase, "batch.keys > 512u", false},
	{"attention_chunked", attention, DecodePhase, "batch.keys > 400u", false},
	{"rope_append", rotation, PrefillPhase, "rows[row / H].position.x >= 512u", false},
	// One head.
	{"attention_streaming", attention, PrefillPhase, "row % H == H - 1u", false},
	{"attention_tiled", attention, PrefillPhase, "row % H == 1u", false},
	{"attention_online", attention, DecodePhase, "row == 0u", false},
	{"rope", rotation, DecodePhase, "row % H == 2u", false},
	// One phase.
	{"matvec", down, DecodePhase, "true", false},
	{"matvec_qkv", "layer.*.q_proj", DecodePhase, "true", false},
	{"matvec_gated", "layer.1.ffn_act", DecodePhase, "true", false},
	{"lookup", "embed_out", DecodePhase, "true", false},
}

var store = regexp.MustCompile(`\b([qy])_set([48]?)\(`)

// planted returns the mutant's kernel, which negates what it should store.
func (m mutant) planted(t *testing.T) *Shader {
	source, wrappers := must(BuiltinKernel(m.kernel)).Source, map[string]string{}
	source = store.ReplaceAllStringFunc(source, func(call string) string {
		values := map[string]string{"": "f32", "4": "vec4<f32>", "8": "mat2x4<f32>"}[store.FindStringSubmatch(call)[2]]
		wrappers[call] = fmt.Sprintf("\nfn spoil%[1]s(row: u32, column: u32, x: %[2]s) {\n"+
			"    %[3]srow, column, x * select(1.0, -1.0, %[4]s));\n}\n", strings.Trim(call, "qy_set("), values, call, m.when)
		return "spoil" + strings.Trim(call, "qy_set(") + "("
	})
	require.NotEmpty(t, wrappers)
	return must(Kernel(source + strings.Join(slices.Sorted(maps.Values(wrappers)), ""))).Named("mutant")
}

// wideVocabulary is the tiny Qwen3 with so many tokens that a device computes only some rows' logits at a time.
func wideVocabulary(t *testing.T) string {
	const vocabulary = 1 << 15
	folder := copyFixture(t, "qwen3")
	file := filepath.Join(folder, "model.safetensors")
	stored := must(tensor.ReadAll(file))
	var tensors []*weights.Tensor
	for name, x := range stored {
		if name == "model.embed_tokens.weight" || name == "lm_head.weight" {
			x = tensor.Noise(1, vocabulary, x.Dim(1)).Mul(0.2)
		}
		tensors = append(tensors, weights.FromFloats(name, x.Floats(), x.Shape()...))
	}
	require.NoError(t, weights.WriteSafetensors(file, tensors, nil))
	config := string(must(os.ReadFile(filepath.Join(folder, "config.json"))))
	writeFile(t, folder, "config.json", strings.Replace(config, `"vocab_size": 67`, fmt.Sprint(`"vocab_size": `, vocabulary), 1))
	return folder
}

// Whenever a plain call is off by more than the tolerance, both gates have to fail.
func TestTheGatesCatchEveryMutant(t *testing.T) {
	need(t, errorOf(FindDevice(device.WebGPU)))
	m, ctx := onFast.load(t, wideVocabulary(t)), t.Context()
	ids := profile.MadeUp(0, 603, m.Config.Vocabulary)
	plain := func(m *Model) []*tensor.Tensor {
		generated := must(m.Generate(ctx, ids, MaxTokens(4), EndTokens(), Temperature(0), Keep("logits"), Positions(602, 603, 604, 605)))
		return []*tensor.Tensor{must(generated.Trace.Get("logits")), must(m.Logits(ctx, ids))}
	}
	want := plain(m)
	for _, one := range mutants {
		if !one.quick && !fullSize() {
			continue
		}
		t.Run(fmt.Sprint(one.kernel, " in ", one.phase, " where ", one.when), func(t *testing.T) {
			kernel := one.planted(t)
			v := must(m.With(ctx, Use(kernel, one.at, one.phase)))
			defer v.Close()
			got := plain(v)
			require.Greater(t, max(gap(t, want[0], got[0]), gap(t, want[1], got[1])), 1e-3, "the fault has no effect")

			c := must(Compare(ctx, m, v, ids))
			require.Equal(t, []any{false, "mutant", one.phase}, []any{c.OK, c.Kernel, c.Phase}, "%v", c)
			checked := must(m.Check(ctx, kernel, strings.Replace(one.at, "*", "0", 1), one.phase))
			require.False(t, checked.OK, "%v", checked)
		})
	}
}

// Decode steps follow each other on the device, and each still has to be told how full the cache is.
func TestAKernelSeesTheKeysGrowWhileGenerating(t *testing.T) {
	need(t, errorOf(FindDevice(device.WebGPU)))
	m := onFast.load(t, fixture("qwen3"))
	generate := func(when string) []int {
		v := must(m.With(t.Context(), Use(mutant{kernel: "matvec", when: when}.planted(t), down, DecodePhase)))
		defer v.Close()
		return must(v.Generate(t.Context(), []int{3, 1, 4}, MaxTokens(12), EndTokens(), Temperature(0))).Tokens
	}
	right := generate("false")
	require.Equal(t, right, generate("batch.keys != rows[0].slot + 1u"))
	require.NotEqual(t, right, generate("batch.keys > 6u"))
}

// A header that rules out the awkward sizes must not leave only the model's own, nor may an output start as zeros.
func TestCheckCatchesFaultsBehindARequirement(t *testing.T) {
	need(t, errorOf(FindDevice(device.WebGPU)))
	m := onExact.load(t, fixture("llama"))
	const source = `//! op linear
//! grid groups(N, 3), T
//! require K % 2 == 0
override K: u32;
override N: u32;
@compute @workgroup_size(3)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= N { return; }
    var sum = bias_at(0u, id.x);
    for (var k = 0u; k < K; k++) { sum += x_at(id.y, k) * w_at(id.x, k); }
    y_set(id.y, id.x, sum);
}`
	for fault, change := range map[string][2]string{
		"":                   {},
		"it drops a tail":    {"id.x >= N", "id.x >= N / 3u * 3u"},
		"it adds to its own": {"id.x, sum)", "id.x, sum + y_at(id.y, id.x))"},
	} {
		kernel := must(Kernel(strings.Replace(source, change[0], change[1], 1)))
		checked := must(m.Check(t.Context(), kernel, "layer.0.ffn_up", PrefillPhase))
		require.Equal(t, fault == "", checked.OK, "%s: %v", fault, checked)
		require.Equal(t, fault != "it adds to its own", checked.Cases[0].OK, "%s: %v", fault, checked)
	}
}
