package engine

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// productOfRuns follows the manual's account of run32.
const productOfRuns = `//! op linear
//! grid groups(N, 64), T
//! require WEIGHT_RUNS
override K: u32;
override N: u32;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= N { return; }
    var sum = bias_at(0u, id.x);
    for (var k = 0u; k < K; k++) {
        var run = w_run32(id.x, k / 32u * 32u);
        let h = k / 16u % 2u;
        let byte = extractBits(i32(run.bytes[h][k / 4u % 4u]), k % 4u * 8u, 8u);
        sum += (run.scales[h] * f32(byte) + run.offsets[h]) * x_at(id.y, k);
    }
    y_set(id.y, id.x, sum);
}`

func TestCheckOfAKernelOnRuns(t *testing.T) {
	plain := onFast.load(t, download(t, smolLM2))
	quantised := must(plain.With(t.Context(), Quantize("q8_0")))
	check := func(m *Model, changes ...string) (*KernelCheck, error) {
		k, err := Kernel(strings.NewReplacer(changes...).Replace(productOfRuns))
		if err != nil {
			return nil, err
		}
		return m.Check(t.Context(), k, "layer.0.ffn_out", DecodePhase)
	}
	require.NoError(t, must(check(quantised)).Require())

	for name, change := range map[string][]string{
		"without the last workgroup": {"groups(N, 64)", "max(N / 64, 1)"},
		"without the end of a row":   {"k < K;", "k < K / 256u * 256u;"},
	} {
		c := must(check(quantised, change...))
		assert.True(t, c.Cases[0].OK, "%s, it is right at the model's size", name)
		assert.False(t, c.OK, name)
	}

	require.ErrorContains(t, errorOf(check(plain)), "WEIGHT_RUNS holds for quantised weights")
	require.ErrorContains(t, errorOf(check(plain, "//! require WEIGHT_RUNS\n", "")), "w_run32 is for quantised weights, but w is")
	require.ErrorContains(t, errorOf(check(quantised, "var run", "let first = w_at(0u, 0u); var run")), "cannot also read w")
}
