package engine

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// slippery has accessors, whose code is linked in after its last line, where a compiler would go on reading.
const slippery = `//! op linear
//! grid groups(N, THREADS), T
override K: u32;
override N: u32;
override THREADS: u32 = 16;
const STEP = 1u;
var<workgroup> seen: array<f32, THREADS>;
struct Pair {
    a: f32,
    b: f32,
}
fn twice(value: f32) -> f32 {
    return 2.0 * value;
}
@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= N { return; }
    var sum = bias_at(0u, id.x);
    for (var k = 0u; k < K; k += STEP) {
        sum += x_at(id.y, k) * w_at(id.x, k);
    }
    seen[id.x % THREADS] = twice(sum);
    y_set(id.y, id.x, sum);
} // the end`

func TestOrdinarySlipsAreBlamedOnTheirLine(t *testing.T) {
	onBothRuntimes(t)
	for _, test := range []struct {
		right, wrong string
		line         int
		message      string
	}{
		{"} // the end", "", 16, "a } is missing at the end"},
		{"{ return; }", "{ return;", 17, "a } is missing before line 18"},
		{"k);\n    }", "k);\n", 19, "a } is missing before line 22"},
		{"value;\n}", "value;\n", 12, "a } is missing before line 15"},
		{"b: f32,\n}", "b: f32,\n", 8, "a } is missing before line 12"},
		{"{ return; }", "return; }", 17, "a { is missing"},
		{"STEP) {", "STEP)", 19, "a { is missing"},
		{"} // the end", "}}", 24, "one too many"},
		{"x_at(id.y, k)", "x_at(id.y, k", 20, "a ) is missing"},
		{"x_at(id.y, k)", "x_at(id.y, k))", 20, "closes nothing"},
		{"STEP) {", "STEP {", 19, "a ) is missing"},
		{"vec3<u32>)", "vec3<u32>", 16, "a ) is missing"},
		{"size(THREADS)", "size(THREADS", 15, "a ) is missing"},
		{"% THREADS]", "% THREADS", 22, "a ] is missing"},
		{"const STEP", "/* const STEP", 6, "a */ is missing"},
		{"K: u32;", "K: u32", 3, "expected ';'"},
		{"= 16;", "= 16", 5, "expected ';'"},
		{"THREADS>;", "THREADS>", 7, "expected ';'"},
		{"(0u, id.x);", "(0u, id.x)", 18, "expected"},
		{"id.x, sum);", "id.x, sum)", 23, "expected"},
		{"a: f32,", "a: f32", 9, "expected"},
		{"K: u32;", "K u32;", 3, "an override is declared as"},
		{"K: u32;", "K: uint;", 3, "not a uint"},
		{"= 16;", "= ;", 5, ""},
		{"override N", "overide N", 4, ""},
		{"array<f32, THREADS>", "array<float, THREADS>", 7, "float"},
		{"array<f32, THREADS>", "array<f32, THREDS>", 7, "THREDS"},
		{"array<f32, THREADS>", "array<f32, 1000000>", 7, "bytes of workgroup memory"},
		{"var sum", "let sum", 20, ""},
		{"var sum", "float sum", 18, ""},
		{"k < K", "k < 1.5f", 19, ""},
		{"twice(sum)", "twise(sum)", 22, "twise"},
		{"twice(sum)", "twice(id.x)", 22, ""},
		{"x_at(id.y, k)", "x_at(k)", 20, ""},
		{"x_at(id.y, k)", "x_at(1.5, k)", 20, ""},
		{"id.x, sum)", "id.x, id.x)", 23, ""},
		{"id.x >= N", "id.q >= N", 17, ""},
		{"2.0 * value", "2u * value", 13, ""},
		{"global_invocation_id", "global_id", 16, "global_id"},
		{"vec3<u32>", "vec3<u32", 16, ""},
		{"= 16;", "= 4096;", 15, "size"},
		{" @workgroup_size(THREADS)", "", 15, ""},
		{"@compute ", "", 2, "no function to launch"},
		{"override K", "enable f32; override K", 3, "not f32"},
		{"const STEP", "var<storage> extra: array<f32>; const STEP", 6, "@group(0)"},

		{"op linear", "op liner", 1, "the nearest are linear"},
		{"op linear", "op matvec", 1, "a built-in kernel, whose op is linear"},
		{"twice(sum)", "team_product(0u)", 0, "wgsl/library/teams.wgsl, which needs it to declare COLUMNS"},
		{"op linear", "opp linear", 1, `not "opp"`},
		{"//! grid", "// grid", 2, "how many workgroups"},
		{"N, THREADS), T", "N, THREDS), T", 2, "did you mean THREADS?"},
		{"THREADS), T", "THREADS), ROWS", 2, "ROWS has no value"},
		{"THREADS), T", "THREADS), H", 2, "H has no value"},
		{"THREADS), T", "THREADS) T", 2, "not an expression"},
		{"THREADS), T", "THREADS), T,", 2, "not an expression"},
		{"THREADS), T", "THREADS), -1", 2, "not a count"},
		{"THREADS), T", "THREADS), batch.count", 2, "only numbers, names"},
		{"groups(N, THREADS)", "ceil(N / THREADS)", 2, "the functions are"},
		{"groups(N, THREADS)", "groups(N)", 2, "the functions are"},
		{"//! grid", "//! grid mian:", 2, "named mian, but main"},
		{"override K", "//! require K % 8 = 0\noverride K", 3, "not an expression"},
		{"override K", "//! require KK % 8 == 0\noverride K", 3, "KK has no value"},
		{"override K", "//! let A = B\n//! let B = 1\noverride K", 3, "B has no value"},
		{"override K", "//! let A 1\noverride K", 3, "let NAME = value"},
		{"override K", "//! scratch sums\noverride K", 3, "scratch name WORDS"},
		{"override K", "//! bind A x\noverride K", 3, "no binding named A"},
	} {
		require.Contains(t, slippery, test.right)
		for _, ending := range []string{"\n", "\r\n"} {
			source := strings.ReplaceAll(strings.Replace(slippery, test.right, test.wrong, 1), "\n", ending)
			fault, ok := errors.AsType[*KernelError](errorOf(Kernel(source)))
			if assert.True(t, ok, test.wrong) {
				assert.Equal(t, test.line, fault.Line, "%q: %v", test.wrong, fault)
				assert.Contains(t, fault.Message, test.message, test.wrong)
				assert.NotRegexp(t, `wgpu\b|\n|│`, fault.Message, test.wrong)
			}
		}
	}
}

func TestWhatIsNoSlipCompiles(t *testing.T) {
	onBothRuntimes(t)
	for _, change := range [][2]string{
		{"//! op", "\ufeff//! op"},
		{"), T\n", "), T // across, and down\n"},
		{"override N: u32;\n", "const N = 1u; /* a /* nested { */ comment */\n"},
		{"override K", "//! require NORM_OFFSET == 0 && T <= 512\noverride K"},
		{"override K", "enable subgroups;\ndiagnostic(off, derivative_uniformity);\noverride K"},
		{"    }\n    seen", "}\nseen"},
		{"    seen[id.x", "    let team_sum = sum; var coop_row = 0u;\n    seen[id.x"}, // as the library names functions
	} {
		require.Contains(t, slippery, change[0])
		assert.NoError(t, errorOf(Kernel(strings.Replace(slippery, change[0], change[1], 1))), change[1])
	}
}
