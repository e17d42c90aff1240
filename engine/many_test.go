package engine

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// batchTolerance is how near a batched call is to the single one, in f32.
const batchTolerance = 1e-4

var floatTargets = []target{onCPU, onXLA, onExact}

// someFamilies is all of the fixtures' on cpu. Elsewhere most of the time goes on compiling.
func someFamilies(t *testing.T, on target, few ...string) []string {
	if on == onCPU || exhaustive() {
		return fixtureNames(t, "models")
	}
	return few
}

func randomPrompts(random *rand.Rand, m *Model, lengths ...int) [][]int {
	prompts := make([][]int, len(lengths))
	for i, length := range lengths {
		for range length {
			prompts[i] = append(prompts[i], 5+random.IntN(m.Config.Vocabulary-20))
		}
	}
	return prompts
}

func seeded(name string) *rand.Rand {
	var seed [32]byte
	copy(seed[:], name)
	return rand.New(rand.NewChaCha8(seed))
}

// cramped is a device that asks for small batches, and may have room for still less.
type cramped struct {
	backend.Device
	rows, most int
	batches    *[]*backend.Batch
}

type crampedPlan struct {
	backend.Plan
	cramped
}

func (c cramped) Room() backend.Room {
	room := c.Device.Room()
	room.Rows = c.rows
	return room
}

func (c cramped) Compile(ctx context.Context, program *graph.Program) (backend.Plan, error) {
	plan, err := c.Device.Compile(ctx, program)
	return crampedPlan{plan, c}, err
}

func (p crampedPlan) Run(ctx context.Context, session backend.Session, batch *backend.Batch) error {
	if p.most > 0 && batch.Keys() > p.most {
		return backend.ErrFull
	}
	*p.batches = append(*p.batches, batch)
	return p.Plan.Run(ctx, session, batch)
}

// cramp has a new variant take batches of so many rows, and an eighth as many lanes. It returns those that run.
func cramp(m *Model, rows, mostSlots int) *[]*backend.Batch {
	c := cramped{m.model.Runner.Device, rows, mostSlots, new([]*backend.Batch)}
	m.model.Runner.Device, m.model.Runner.Group = c, fmt.Sprintf("%s %p", m.model.Runner.Group, c.batches)
	return c.batches
}

func requireSameTraces(t *testing.T, want, got *Trace, tolerance float64) {
	t.Helper()
	require.Equal(t, want.Tokens, got.Tokens)
	require.Equal(t, want.Pieces, got.Pieces)
	require.Equal(t, want.Names(), got.Names())
	for _, name := range want.Names() {
		require.Equal(t, must(want.Positions(name)), must(got.Positions(name)), name)
		requireNear(t, must(want.Get(name)), must(got.Get(name)), tolerance, name)
	}
}

// randomEdit returns an edit of all prompts alike.
func randomEdit(random *rand.Rand, m *Model) Option {
	name := fmt.Sprintf("layer.%d.%s", random.IntN(m.Config.Layers), []string{"layer_in", "o_proj", "ffn_out"}[random.IntN(3)])
	vector := tensor.Noise(random.IntN(1000), m.Config.Width)
	change := []Change{Zero(), Plus(vector), ProjectOut(vector), From(vector)}[random.IntN(4)]
	limits := [][]Option{nil, {Positions(-1)}, {Positions(0, -1)}, {InPhase(PrefillPhase)}, {InPhase(DecodePhase)}}
	if random.IntN(5) == 0 {
		return Patch(name, func(x *tensor.Tensor, at Site) *tensor.Tensor { return x.Mul(1 + 1/float64(at.PromptLength)) })
	}
	return Edit(name, change, limits[random.IntN(len(limits))]...)
}

func TestBatchedCallsEqualSingleOnes(t *testing.T) {
	each(t, floatTargets, func(t *testing.T, on target) {
		for _, family := range someFamilies(t, on, "gemma3", "qwen3_5") {
			base, random := on.load(t, fixture(family)), seeded(family)
			for round := range map[bool]int{true: 4, false: 1}[on == onCPU] {
				t.Run(fmt.Sprint(family, round), func(t *testing.T) {
					m := must(base.With(t.Context(), Quiet()))
					for range random.IntN(3) {
						m = must(m.With(t.Context(), randomEdit(random, m)))
					}
					cramp(m, 40, 0)
					lengths := []int{1, 2, 45, 17, 1 + random.IntN(30), 1 + random.IntN(30), 1 + random.IntN(30), 9}
					random.Shuffle(len(lengths), func(i, j int) { lengths[i], lengths[j] = lengths[j], lengths[i] })
					prompts := randomPrompts(random, m, lengths...)
					checkTraceAll(t, m, prompts)
					if m.model.Generates() {
						checkMeasures(t, m, prompts)
						checkGenerateAll(t, m, prompts, random)
					}
				})
			}
		}
	})
}

func checkTraceAll(t *testing.T, m *Model, prompts [][]int) {
	const pattern = "layer.*.attn_probs layer.1.layer_out final_norm"
	for _, options := range [][]Option{nil, {Positions(-1, 0)}} {
		traces := must(m.TraceAll(t.Context(), prompts, pattern, options...))
		require.Len(t, traces, len(prompts))
		for i, prompt := range prompts {
			requireSameTraces(t, must(m.Trace(t.Context(), prompt, pattern, options...)), traces[i], batchTolerance)
		}
	}
}

func checkMeasures(t *testing.T, m *Model, prompts [][]int) {
	all := must(m.LogitsAll(t.Context(), prompts))
	measured := must(m.Measure(t.Context(), prompts, LogProbability([]int{7})))
	for i, prompt := range prompts {
		logits := must(m.Logits(t.Context(), prompt))
		requireNear(t, logits, all[i], batchTolerance, "logits ", i)
		require.InEpsilon(t, logits.LogSoftmax(-1).At(-1, 7), measured.At(i), batchTolerance)
	}
}

func checkGenerateAll(t *testing.T, m *Model, prompts [][]int, random *rand.Rand) {
	// An eighth of the tokens end a text, so that lanes come free at different steps.
	options := []Option{MaxTokens(7), EndTokens(random.Perm(m.Config.Vocabulary)[:m.Config.Vocabulary/8]...), KeepLogProbs()}
	options = append(options, [][]Option{
		{Temperature(0)}, {Temperature(0.9), TopK(20)}, {TopK(0), TopP(0.9), RepetitionPenalty(1.3)},
		{Temperature(0), Keep("layer.*.attn_probs logits")},
	}[random.IntN(4)]...)
	seeds := random.Perm(len(prompts))
	generated := must(m.GenerateAll(t.Context(), prompts, append(options, SeedEach(seeds))...))
	for i, prompt := range prompts {
		want, got := must(m.Generate(t.Context(), prompt, append(options, Seed(seeds[i]))...)), generated[i]
		require.Equal(t, []any{want.Tokens, want.Text, want.Ended}, []any{got.Tokens, got.Text, got.Ended}, "prompt %d", i)
		requireNear(t, want.LogProbs, got.LogProbs, batchTolerance, "log-probabilities")
		if want.Trace != nil {
			requireSameTraces(t, want.Trace, got.Trace, batchTolerance)
		}
	}
}

func TestBatchesMatchTransformers(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m, want := on.load(t, fixture("qwen3")), reference(fixture("qwen3"))
		ids, logits := ints(want["tokens"]), want["logits"]
		lengths := []int{4, len(ids), 1, 11}
		prompts := convert(lengths, func(length int) []int { return ids[:length] })
		generated := must(m.GenerateAll(t.Context(), prompts, MaxTokens(3), Temperature(0), EndTokens(), KeepLogProbs()))
		for i, got := range must(m.LogitsAll(t.Context(), prompts)) {
			requireNear(t, logits.Slice(0, 0, lengths[i]), got, on.tolerance, "prompt ", i)
			next := logits.Select(0, lengths[i]-1).LogSoftmax(0)
			require.InEpsilon(t, next.Max().Item(), generated[i].LogProbs.At(0), on.tolerance)
		}
	})
}

func TestTiedLogitsAreAllCandidates(t *testing.T) {
	m := onCPU.load(t, fixture("llama"), Edit("final_norm", Zero(), InPhase(DecodePhase)))
	options := []Option{MaxTokens(20), EndTokens(), TopK(2), Seed(1)}
	got := must(m.GenerateAll(t.Context(), []string{text, "a"}, options...))[0]
	require.Equal(t, must(m.Generate(t.Context(), text, options...)).Tokens, got.Tokens)
	require.Greater(t, slices.Max(got.Tokens[1:]), 10)
}

func TestASharedPrefixRunsOnce(t *testing.T) {
	each(t, floatTargets, func(t *testing.T, on target) {
		for _, family := range []string{"gemma3", "qwen3_5"} {
			m := on.load(t, fixture(family))
			batches := cramp(m, 40, 0)
			parts := randomPrompts(seeded(family), m, 51, 1, 3, 1, 7, 2, 2, 1)
			prompts := convert(parts[1:], func(own []int) []int { return slices.Concat(parts[0], own) })
			options := []Option{MaxTokens(4), EndTokens(), Temperature(0), KeepLogProbs()}
			generated := must(m.GenerateAll(t.Context(), prompts, options...))
			rows := 0
			for _, batch := range *batches {
				rows += len(batch.Rows)
			}
			require.Equal(t, 51+17+3*len(prompts), rows)
			for i, prompt := range prompts {
				want := must(m.Generate(t.Context(), prompt, options...))
				require.Equal(t, want.Tokens, generated[i].Tokens)
				requireNear(t, want.LogProbs, generated[i].LogProbs, batchTolerance, family)
				require.Equal(t, 51, generated[i].Stats.ReusedTokens)
			}
		}
	})
}

func TestASequenceThatEndsGivesItsLaneToOneThatWaits(t *testing.T) {
	m := onCPU.load(t, fixture("llama"))
	prompts := randomPrompts(seeded("lanes"), m, 6, 5, 4)
	first := must(m.Generate(t.Context(), prompts[0], MaxTokens(1), Temperature(0))).Tokens[0]
	batches := cramp(m, 16, 0)
	generated := must(m.GenerateAll(t.Context(), prompts, MaxTokens(4), Temperature(0), EndTokens(first)))
	require.Equal(t, []string{"end token", "max tokens", "max tokens"}, convert(generated, func(g *Generation) string { return g.Ended }))
	rows := convert(*batches, func(b *backend.Batch) int { return len(b.Rows) })
	require.Equal(t, []int{11, 1, 4, 2, 2, 1}, rows, "the third prompt starts while the second decodes")
}

func TestBatchesShrinkToWhatTheDeviceHolds(t *testing.T) {
	m := onCPU.load(t, fixture("llama"))
	prompts := randomPrompts(seeded("full"), m, 9, 9, 9, 9, 9, 9, 9, 9)
	options := []Option{MaxTokens(3), Temperature(0), EndTokens()}
	logits, generated := must(m.LogitsAll(t.Context(), prompts)), must(m.GenerateAll(t.Context(), prompts, options...))
	batches := cramp(m, 512, 30)
	for i, got := range must(m.LogitsAll(t.Context(), prompts)) {
		requireNear(t, logits[i], got, batchTolerance, i)
	}
	require.Len(t, *batches, 4)
	for i, got := range must(m.GenerateAll(t.Context(), prompts, options...)) {
		require.Equal(t, generated[i].Tokens, got.Tokens)
	}
	cramp(m, 512, 5)
	require.ErrorIs(t, errorOf(m.LogitsAll(t.Context(), prompts)), backend.ErrFull)
	require.ErrorIs(t, errorOf(m.GenerateAll(t.Context(), prompts, options...)), backend.ErrFull)
}

func TestAPatchSeesOnePromptAtATime(t *testing.T) {
	base := onCPU.load(t, fixture("llama"))
	var sites []Site
	var shapes [][]int
	m := must(base.With(t.Context(), Patch("layer.0.attn_probs", func(x *tensor.Tensor, at Site) *tensor.Tensor {
		sites, shapes = append(sites, at), append(shapes, x.Shape()[1:])
		return x
	})))
	must(m.GenerateAll(t.Context(), randomPrompts(seeded("sites"), m, 3, 5), MaxTokens(2), EndTokens()))
	site := func(phase Phase, start, rows, length, prompt int) Site {
		return Site{Name: "layer.0.attn_probs", Phase: phase, Start: start, Rows: rows, PromptLength: length, Prompt: prompt}
	}
	require.Equal(t, []Site{
		site(PrefillPhase, 0, 5, 5, 1), site(PrefillPhase, 0, 3, 3, 0), site(DecodePhase, 5, 1, 5, 1), site(DecodePhase, 3, 1, 3, 0),
	}, sites)
	require.Equal(t, [][]int{{5, 5}, {3, 3}, {1, 6}, {1, 4}}, shapes)
}

func TestEmbedStaysBatchedUnderAPatch(t *testing.T) {
	base, texts := onCPU.load(t, fixture("bert")), []string{"one", "and two more", "three"}
	var seen []int
	m := must(base.With(t.Context(), Patch("embed_out", func(x *tensor.Tensor, at Site) *tensor.Tensor {
		seen = append(seen, at.Prompt)
		return x
	})))
	batches := cramp(m, 512, 0)
	requireNear(t, must(base.Embed(t.Context(), texts)), must(m.Embed(t.Context(), texts)), 0, "embeddings")
	require.Equal(t, []int{0, 1, 2}, seen)
	require.Len(t, *batches, 1)
}

func TestABadPromptIsNamedBeforeAnythingRuns(t *testing.T) {
	m, ctx := onCPU.load(t, fixture("llama"), ContextLength(20)), t.Context()
	batches := cramp(m, 4, 0)
	for want, bad := range map[string][]int{"is empty": {}, "out of range": {1, 1 << 30}, "the context holds 20": make([]int, 21)} {
		prompts := [][]int{{1, 2, 3}, {4, 5, 6}, bad}
		for _, err := range []error{
			errorOf(m.TraceAll(ctx, prompts, "logits")), errorOf(m.LogitsAll(ctx, prompts)), errorOf(m.GenerateAll(ctx, prompts)),
			errorOf(m.Measure(ctx, prompts, Loss())), errorOf(m.PatchEach(ctx, prompts, Zero(), "embed_out", Loss())),
			errorOf(m.TopExamples(ctx, prompts, "embed_out", 1)),
		} {
			require.ErrorContains(t, err, "prompt 2: ")
			require.ErrorContains(t, err, want)
		}
	}
	prompts := [][]int{{1, 2, 3}, {4, 5}}
	for want, err := range map[string]error{
		"prompt 1: there is no position 2":       errorOf(m.LogitsAll(ctx, prompts, Positions(2))),
		"PositionsEach has 1 list, but":          errorOf(m.LogitsAll(ctx, prompts, PositionsEach([][]int{{0}}))),
		"SeedEach has 3 seeds, but":              errorOf(m.GenerateAll(ctx, prompts, SeedEach([]int{1, 2, 3}))),
		"prompt 1: the prompt fills the context": errorOf(m.GenerateAll(ctx, [][]int{{1}, make([]int, 20)})),
		"there are no prompts":                   errorOf(m.LogitsAll(ctx, []string{})),
		"a [][]Message, not string":              errorOf(m.LogitsAll(ctx, "one")),
		"a [][]Message, not []int":               errorOf(m.GenerateAll(ctx, []int{1, 2})),
	} {
		require.ErrorContains(t, err, want)
	}
	require.Empty(t, *batches)
}

func TestTraceEachHoldsOneBatch(t *testing.T) {
	m := onCPU.load(t, fixture("llama"))
	cramp(m, 16, 0)
	taken, seen := 0, 0
	endless := func(yield func([]int) bool) {
		for ; yield([]int{taken % 50, 2, 3, 4}); taken++ {
		}
	}
	for trace, err := range m.TraceEach(t.Context(), endless, "embed_out") {
		require.NoError(t, err)
		require.Equal(t, seen%50, trace.Tokens[0])
		require.LessOrEqual(t, taken-seen, 4)
		if seen++; seen == 70 {
			break
		}
	}
	require.Equal(t, 70, seen)

	var errs []error
	for _, err := range m.TraceEach(t.Context(), strings.SplitSeq("a,b,,c", ","), "embed_out") {
		errs = append(errs, err)
	}
	require.Equal(t, []error{nil, nil}, errs[:2])
	require.Len(t, errs, 3)
	require.ErrorContains(t, errs[2], "prompt 2: the prompt is empty")
}

func TestLongCallsReportAndStop(t *testing.T) {
	m := onCPU.load(t, fixture("llama"))
	batches := cramp(m, 16, 0)
	prompts := slices.Repeat([][]int{{1, 2, 3, 4, 5}}, 30)
	for task, call := range map[string]func(context.Context, Option) error{
		"tracing":   func(ctx context.Context, o Option) error { return errorOf(m.TraceAll(ctx, prompts, "logits", o)) },
		"measuring": func(ctx context.Context, o Option) error { return errorOf(m.Measure(ctx, prompts, Loss(), o)) },
		"generating": func(ctx context.Context, o Option) error {
			return errorOf(m.GenerateAll(ctx, prompts, MaxTokens(3), o))
		},
		"patching": func(ctx context.Context, o Option) error {
			return errorOf(m.PatchEach(ctx, prompts, prompts, "layer.*.o_proj", Loss(), o))
		},
	} {
		var last Progress
		require.NoError(t, call(t.Context(), OnProgress(func(p Progress) { last = p })))
		require.Equal(t, task, last.Task)
		require.Equal(t, last.Total, last.Done)

		ctx, cancel := context.WithCancel(t.Context())
		require.ErrorIs(t, call(ctx, OnProgress(func(Progress) { cancel(); *batches = nil })), context.Canceled)
		require.LessOrEqual(t, len(*batches), 1, task)
	}
}

func TestTracesJoinAndSave(t *testing.T) {
	m, folder := onCPU.load(t, fixture("llama")), t.TempDir()
	const name = "layer.0.attn_out"
	prompts := randomPrompts(seeded("join"), m, 3, 5)
	ts := must(m.TraceAll(t.Context(), prompts, name+" layer.0.attn_probs"))
	a, b := must(ts[0].Get(name)), must(ts[1].Get(name))
	requireNear(t, tensor.Concat(0, a, b), must(ts.Concat(name)), 0, "Concat")
	require.ErrorContains(t, errorOf(ts.Stack(name)), "5 rows in trace 1, but 3 in trace 0")
	require.Error(t, errorOf(ts.Mean()))

	last := must(m.TraceAll(t.Context(), prompts, name, Positions(-1)))
	stacked := tensor.Stack(a.Slice(0, 2, 3), b.Slice(0, 4, 5))
	requireNear(t, stacked, must(last.Stack(name)), 1e-6, "Stack")
	requireNear(t, stacked.Mean(0), must(must(last.Mean()).Get(name)), 1e-6, "Mean")

	require.NoError(t, ts.Save(folder+"/a.safetensors"))
	require.NoError(t, last[1].Save(folder+"/b.safetensors"))
	read := must(ReadTraces(folder + "/*.safetensors"))
	require.Len(t, read, 3)
	for i, want := range (Traces{ts[0], ts[1], last[1]}) {
		requireSameTraces(t, want, read[i], 0)
	}
	require.ErrorContains(t, errorOf(ReadTrace(folder+"/a.safetensors")), "ReadTraces")
	require.ErrorContains(t, errorOf(ReadTraces(folder+"/none*")), "no file matches")
}

func TestChatAllEqualsChat(t *testing.T) {
	m := onCPU.load(t, download(t, smolLM2))
	questions := []string{"Name a colour.", "What is the capital of France? Answer in one word."}
	options := []Option{MaxTokens(5), Seed(3), Temperature(0.7)}
	chats := convert(questions, func(q string) []Message { return []Message{{Role: "user", Content: q}} })
	replies, traces := must(m.ChatAll(t.Context(), questions, options...)), must(m.TraceAll(t.Context(), chats, "embed_out"))
	for i, question := range questions {
		require.Equal(t, must(m.Chat(t.Context(), question, options...)).Text, replies[i].Text)
		require.Equal(t, must(m.ChatPrompt(question)), traces[i].Tokens)
	}
	require.Greater(t, replies[0].Stats.ReusedTokens, 20, "the system prompt")
}
