package engine

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// wasteful is a product that repeats its first sums REPEATS times, so slowly that it shows on a busy machine.
// With SKIP it does no repeat at all, and so is the fastest, but it is wrong in a way of that number's own.
const wasteful = `//! op linear
//! grid groups(N, 8), T
//! tune REPEATS 1 1500
//! tune SKIP 0 1 2 3
//! tune SIDE 8 4096
//! require SKIP == 0 || REPEATS > 1
override K: u32;
override N: u32;
override REPEATS: u32 = 1500;
override SKIP: u32 = 0;
override SIDE: u32 = 8;

@compute @workgroup_size(SIDE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= N || (SKIP == 1u && id.x == N - 1u) { return; }
    var sum = 0.0;
    for (var i = 0u; i < select(1u, REPEATS, SKIP == 0u && id.y == 0u && id.x < 8u); i++) {
        sum *= f32(batch.two - 2u);
        for (var k = 0u; k < K; k++) {
            sum += x_at(id.y, k) * w_at(id.x, k) + f32(batch.two - 2u) * sin(cos(sin(cos(sum))));
        }
    }
    if (SKIP == 2u && id.x == 3u) || (SKIP == 3u && id.y == batch.count - 1u && batch.count != 2u) { sum += 1.0; }
    y_set(id.y, id.x, sum);
}`

// withOnly returns a model in which nothing but one kernel has anything to tune.
func withOnly(t *testing.T, model string, k *Shader, context int, phases ...Phase) *Model {
	path := must(must(ReadPath("exact")).Set("description", "kept"))
	for op, fixed := range map[string]*Shader{
		"linear":    must(BuiltinKernel("matvec_row")).Set("LANES", 8),
		"norm":      must(BuiltinKernel("norm")).Set("LANES", 1).Set("TEAMS", 8),
		"attention": must(BuiltinKernel("attention_streaming")).Set("THREADS", 8),
	} {
		path = must(path.Use(fixed, op, nil))
	}
	return onWebGPU(t, model, ContextLength(context), Path(path), Use(k.Named("mine"), "layer.*.ffn_up", phases...))
}

func constantsOf(t *testing.T, m *Model, phase Phase, options ...Option) map[string]float64 {
	steps := must(m.Plan(t.Context(), phase, options...)).Steps
	return steps[slices.IndexFunc(steps, func(s PlanStep) bool { return s.Kernel == "mine" })].Constants
}

func TestTuneKeepsTheFasterAndRejectsTheWrong(t *testing.T) {
	need(t, errorOf(FindDevice("webgpu")))
	m, ctx := withOnly(t, "llama", must(Kernel(wasteful)), 12), t.Context()
	var tasks []string
	tuning := must(m.Tune(ctx, OnProgress(func(p Progress) { tasks = append(tasks, p.Task) })))
	t.Log(tuning)
	require.True(t, tuning.Complete)
	require.Contains(t, tasks, "tuning mine, decode")
	require.GreaterOrEqual(t, len(tuning.Kernels), 3, "decode, and prefill of few rows and of more")
	for _, k := range tuning.Kernels {
		assert.Equal(t, "REPEATS 1500→1", k.Change(), k.Batch)
		assert.Positive(t, k.Wrong, k.Batch)
		assert.Less(t, k.After, k.Before)
	}
	require.Len(t, tuning.Speeds, len(tuning.Kernels))

	file := filepath.Join(t.TempDir(), "tuned.json")
	require.NoError(t, tuning.Path().Save(file))
	saved := must(ReadPath(file))
	require.Equal(t, []any{"kept", "f32", false}, []any{saved.Description, saved.Cache, saved.Fuse})
	require.Len(t, must(m.Path()).Diff(saved), len(tuning.Kernels))
	tuned := onWebGPU(t, "llama", Path(file))
	require.Equal(t, 1.0, constantsOf(t, tuned, DecodePhase)["REPEATS"])
	require.Equal(t, 1500.0, constantsOf(t, m, DecodePhase)["REPEATS"])
	requireNear(t, reference(fixture("llama"))["logits"], must(tuned.Logits(ctx, text)), 1e-3)
}

func TestTuneRejectsWhatIsWrongOnlyInALargerBatch(t *testing.T) {
	need(t, errorOf(FindDevice("webgpu")))
	source := strings.NewReplacer("//! tune REPEATS 1 1500", "", "SKIP 0 1 2 3", "SKIP 3",
		"id.y == batch.count - 1u && batch.count != 2u", "id.y == 22u").Replace(wasteful)
	m := withOnly(t, "qwen3_embedding", must(Kernel(source)), 24, PrefillPhase) // it has no logits to compare
	tuning := must(m.Tune(t.Context()))
	longest, shortest := tuning.Kernels[0], tuning.Kernels[len(tuning.Kernels)-1]
	require.Equal(t, []any{"as it was", 1, 1}, []any{longest.Change(), longest.Tried, longest.Wrong})
	require.Equal(t, "SKIP 0→3", shortest.Change())

	tuned := must(m.With(t.Context(), Path(tuning.Path())))
	require.Equal(t, 3.0, constantsOf(t, tuned, PrefillPhase, PromptTokens(2))["SKIP"])
	require.Zero(t, constantsOf(t, tuned, PrefillPhase, PromptTokens(23))["SKIP"])
}

func TestTuneFailsIfTheWholeModelDisagrees(t *testing.T) {
	need(t, errorOf(FindDevice("webgpu")))
	source := strings.NewReplacer("//! tune REPEATS 1 1500", "", "SKIP 0 1 2 3", "SKIP 3",
		"id.y == batch.count - 1u && batch.count != 2u", "rows[0].slot > 10u").Replace(wasteful)
	tuning, err := withOnly(t, "llama", must(Kernel(source)), 24, DecodePhase).Tune(t.Context())
	require.ErrorContains(t, err, "in decode: the tuned model's logits is off by")
	require.Nil(t, tuning)
}

func TestTuneStopsWithTheBestSoFar(t *testing.T) {
	need(t, errorOf(FindDevice("webgpu")))
	m := withOnly(t, "llama", must(Kernel(wasteful)), 6)
	must(m.Logits(t.Context(), []int{1}))
	must(m.Plan(t.Context(), DecodePhase))
	before, start := onFast.allocated(), time.Now()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	afterDecode := func(do func()) Option {
		return OnProgress(func(p Progress) {
			if strings.HasPrefix(p.Task, "tuning mine, prefill") {
				do()
			}
		})
	}
	tuning, err := m.Tune(ctx, afterDecode(stop))
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, []any{false, "REPEATS 1500→1", "not reached"}, []any{tuning.Complete, tuning.Kernels[0].Change(), tuning.Kernels[1].Change()})
	require.Len(t, must(m.Path()).Diff(tuning.Path()), 1)
	require.Equal(t, before, onFast.allocated())

	budget := max(time.Second, 2*time.Since(start)) // ample for decode, even on a busy machine
	tuning = must(m.Tune(t.Context(), Budget(budget), afterDecode(func() { time.Sleep(budget) })))
	require.Equal(t, []any{false, "not reached"}, []any{tuning.Complete, tuning.Kernels[1].Change()})
	require.Len(t, tuning.Speeds, 1, "what it kept is compared and timed")

	require.ErrorContains(t, errorOf(m.Tune(t.Context(), Budget(60))), "it is 60ns")
	require.ErrorContains(t, errorOf(onCPU.load(t, fixture("llama")).Tune(t.Context())), `add Backend("webgpu")`)
}

func TestATuningChangesNothingButConstants(t *testing.T) {
	m, ctx := onWebGPU(t, "llama"), t.Context()
	file := filepath.Join(t.TempDir(), "path.json")
	require.NoError(t, must(m.Path()).Save(file))
	plain := string(must(os.ReadFile(file)))
	read := func(tuning string) (*KernelPath, error) {
		writeFile(t, filepath.Dir(file), "path.json", strings.Replace(plain, "{", `{"tuning": [`+tuning+`],`, 1))
		return ReadPath(file)
	}
	const tuning = `{"kernel": "matvec", "phase": "decode", "where": {"K": 21, "w": "bf16"}, "constants": {"LANES": 2, "TEAMS": 3}}`
	tuned := must(m.With(ctx, Path(must(read(tuning)))))
	want, changed := must(m.Plan(ctx, DecodePhase)).Steps, 0
	for _, step := range want {
		if strings.HasPrefix(step.Op, "down_proj") {
			step.Constants["LANES"], step.Constants["TEAMS"] = 2, 3
			changed++
		}
	}
	require.Equal(t, 2, changed)
	require.Equal(t, want, must(tuned.Plan(ctx, DecodePhase)).Steps)
	require.Equal(t, must(m.Plan(ctx, PrefillPhase, PromptTokens(2))).Steps, must(tuned.Plan(ctx, PrefillPhase, PromptTokens(2))).Steps)

	own := must(tuned.With(ctx, Use(must(BuiltinKernel("matvec")).Set("LANES", 4), "layer.0.ffn_out")))
	constants := must(own.KernelAt(ctx, "layer.0.ffn_out", DecodePhase)).Constants
	require.Equal(t, 4.0, constants["LANES"])
	require.NotEqual(t, 3.0, constants["TEAMS"], "a tuning holds as a whole, or not at all")

	for message, edit := range map[string][2]string{
		`no kernel "matvek"`:   {"matvec", "matvek"},
		`no constant "LANE"`:   {"LANES", "LANE"},
		`no constant "Q"`:      {`"K"`, `"Q"`},
		`no format "bf17"`:     {"bf16", "bf17"},
		`no tensor "v"`:        {`"w"`, `"v"`},
		`not "both"`:           {"decode", "both"},
		"not a number":         {"21", "[21]"},
		`decode has no "rows"`: {`"where"`, `"rows": [1, 3], "where"`},
		"fewest and the most":  {`"decode"`, `"prefill", "rows": [3]`},
		`"were"`:               {"where", "were"},
	} {
		assert.ErrorContains(t, errorOf(read(strings.Replace(tuning, edit[0], edit[1], 1))), message)
	}
}
