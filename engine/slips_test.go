package engine

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/tensor"
)

func TestWhatAStudyGoesWithoutIsWarnedOfOnce(t *testing.T) {
	var heard []string
	ctx, prompts, x := t.Context(), [][]int{{1, 2}, {3, 4}}, Logit([]int{1})
	m := onCPU.load(t, fixture("llama"), OnWarning(func(warning string) { heard = append(heard, warning) }))
	// check takes the error of a call, and the one warning that it should have given, if any.
	check := func(want string, err error) {
		t.Helper()
		require.NoError(t, err)
		require.Len(t, heard, min(len(want), 1), want)
		if want != "" {
			require.Contains(t, heard[0], want)
		}
		heard = nil
	}

	const idle = "runs no decode step"
	v := must(m.With(ctx, Edit("layer.*.ffn_out", Zero(), InPhase(DecodePhase))))
	check(idle, errorOf(v.Measure(ctx, prompts, x)))
	check(idle, errorOf(m.Measure(ctx, prompts, KL(v))))
	check(idle, errorOf(v.PatchEach(ctx, prompts, prompts, "embed_out", x)))
	check(idle, errorOf(v.TopExamples(ctx, slices.Values(prompts), "embed_out", 1)))
	check(idle, errorOf(v.Logits(ctx, prompts[0])))
	check(idle, errorOf(v.Score(ctx, prompts[0], prompts)))
	check(idle, errorOf(v.Generate(ctx, prompts[0], MaxTokens(1))))
	check(idle, errorOf(v.GenerateAll(ctx, prompts, MaxTokens(1))))
	check("", errorOf(v.Generate(ctx, prompts[0], MaxTokens(2))))
	check("", errorOf(v.GenerateAll(ctx, prompts, MaxTokens(2))))

	seeds := SeedEach([]int{1, 2})
	check("greedy", errorOf(m.GenerateAll(ctx, prompts, MaxTokens(1), seeds)))
	check("greedy", errorOf(m.GenerateAll(ctx, prompts, MaxTokens(1), seeds, TopK(1))))
	check("", errorOf(m.GenerateAll(ctx, prompts, MaxTokens(1), seeds, Temperature(1))))

	check(`no space parts "fox"`, errorOf(m.Score(ctx, "The", []string{" fox", "fox", "dog"})))
	check("", errorOf(m.ScoreAll(ctx, []string{"The ", "1.", "The"}, [][]string{{"fox"}, {"1"}, {","}})))

	misspelt := []Message{{Role: "User", Content: "Hi"}}
	check(`the Role "User"`, errorOf(m.ChatPrompt(misspelt)))
	check(`the Role "User"`, errorOf(m.Chat(ctx, misspelt, MaxTokens(1))))
	require.ErrorContains(t, errorOf(m.ChatAll(ctx, [][]Message{misspelt})), `prompt 0: message 0 has the Role "User"`)
	require.ErrorContains(t, errorOf(m.Score(ctx, misspelt, []string{"a"})), `the Role "User"`)
}

func TestPromptsOfTheWrongKindArePointedToTheirCall(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, fixture("llama"))
	for want, err := range map[string]error{
		"not []string; many go to TraceAll":    errorOf(m.Trace(ctx, []string{"a"}, "logits")),
		"not [][]Message; many go to TraceAll": errorOf(m.Trace(ctx, [][]Message{}, "logits")),
		"not []string; many go to ChatAll":     errorOf(m.Chat(ctx, []string{"a"})),
		"not []Message":                        errorOf(m.TraceAll(ctx, []Message{}, "logits")),
		"slices.Collect":                       errorOf(m.TraceAll(ctx, slices.Values([]string{"a"}), "logits")),
	} {
		require.ErrorContains(t, err, want)
	}
}

func TestFilesOfTracesAreReadInTheOrderOfTheirNumbers(t *testing.T) {
	m, folder := onCPU.load(t, fixture("llama")), t.TempDir()
	ts := must(m.TraceAll(t.Context(), [][]int{{1}, {2}, {10}}, "embed_out"))
	for i, trace := range ts {
		require.NoError(t, ts[i:i+1].Save(filepath.Join(folder, fmt.Sprintf("part-%d.safetensors", trace.Tokens[0]))))
	}
	read := must(ReadTraces(filepath.Join(folder, "part-*")))
	require.Equal(t, []int{1, 2, 10}, convert(read, func(trace *Trace) int { return trace.Tokens[0] }))
	require.ErrorContains(t, errorOf(ReadTraces(folder)), "is a folder: give a file, or a pattern")
	require.ErrorContains(t, ts.Save(filepath.Join(folder, "q.npy")), "must end in .safetensors")
}

func TestMetricsChangesAndOptionsDescribeThemselves(t *testing.T) {
	for want, value := range map[string]any{
		"LogitDifference([3, 4], [9]).At(-2).Times(-1)": LogitDifference([]int{3, 4}, []int{9}).At(-2).Times(-1),
		"Logit([7 ids])":                     Logit(make([]int, 7)),
		"KL(a tensor [5])":                   KL(tensor.Full(0, 5)),
		"an empty Metric":                    Metric{},
		"Plus(a tensor [5])":                 Plus(tensor.Full(0, 5)),
		"a faulty Change: the source is nil": From(nil),
		"the option Edit, for Load, With":    Edit("logits", Zero()),
		"the option Quiet, for every call":   Quiet(),
		"an empty Option":                    Option{},
	} {
		require.Equal(t, want, fmt.Sprint(value))
	}
}
