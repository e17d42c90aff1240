package engine

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

func TestBadCheckpointsGetClearErrors(t *testing.T) {
	const model = "model.safetensors"
	read := func(name string) string { return string(must(os.ReadFile(filepath.Join(fixture("llama"), name)))) }
	stored, config := read(model), read("config.json")
	for _, test := range []struct{ file, content, message string }{
		{model, stored[:len(stored)-10], "truncated"},
		{model, "\xff\xff\xff\xff\xff\xff\x00\x00" + stored[8:], model},
		{model, strings.Replace(stored, `"shape":[30]`, `"shape":[31]`, 1), "corrupt"},
		{model, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "LFS"},
		{model, strings.Replace(stored, "model.norm.weight", "model.nrom.weight", 1), "norm.weight"},
		{"config.json", strings.NewReplacer("Llama", "Vicuna", "llama", "vicuna").Replace(config), "vicuna"},
		{"config.json", strings.Replace(config, "{", `{"rope_scaling": {"rope_type": "spiral"},`, 1), "spiral"},
		{"config.json", strings.Replace(config, `"num_hidden_layers": 2`, `"num_hidden_layers": 1`, 1), "model.layers.1."},
	} {
		folder := copyFixture(t, "llama")
		writeFile(t, folder, test.file, test.content)
		require.ErrorContains(t, errorOf(Load(t.Context(), folder, Backend("cpu"))), test.message)
	}
}

func TestALongerContextIsAdvisedOnlyWhereThereIsOne(t *testing.T) {
	ctx, m := t.Context(), onCPU.load(t, fixture("gpt2"))
	holds := m.Config.ContextLength
	short := must(m.With(ctx, ContextLength(4)))
	for _, err := range []error{
		errorOf(m.Logits(ctx, make([]int, holds+1))), errorOf(short.Logits(ctx, make([]int, holds+1))),
		errorOf(m.Generate(ctx, make([]int, holds))), errorOf(m.Bench(ctx, PromptTokens(holds+1))),
	} {
		require.ErrorContains(t, err, "embeddings for only")
		require.NotContains(t, err.Error(), "ContextLength")
	}
	require.ErrorContains(t, errorOf(short.Logits(ctx, make([]int, holds))), "raise ContextLength")
	rotary := onCPU.load(t, fixture("llama"))
	long := make([]int, rotary.Config.ContextLength+1)
	require.ErrorContains(t, errorOf(rotary.Logits(ctx, long)), "raise ContextLength")
}

func TestBadCallsGetClearErrors(t *testing.T) {
	m, ctx := onCPU.load(t, fixture("llama"), ContextLength(23)), t.Context()
	for message, err := range map[string]error{
		"token id 67, at index 1":        errorOf(m.Logits(ctx, []int{1, 67})),
		"token id -1":                    errorOf(m.Decode([]int{-1})),
		"EndTokens: token id 99":         errorOf(m.Generate(ctx, "a", EndTokens(99))),
		"prompt is empty":                errorOf(m.Generate(ctx, "")),
		"is empty":                       errorOf(m.Logits(ctx, []int{})),
		"at least one token":             errorOf(m.Chat(ctx, []Message{})),
		"has no Role":                    errorOf(m.Chat(ctx, []Message{{Content: "hi"}})),
		"24 tokens, but the context":     errorOf(m.Logits(ctx, text+"!")),
		"leaves no room":                 errorOf(m.Generate(ctx, text)),
		"not float64":                    errorOf(m.Logits(ctx, 1.5)),
		"no position 23":                 errorOf(m.Logits(ctx, text, Positions(23))),
		"no layer -3":                    errorOf(m.Trace(ctx, text, "*", Layers(-3))),
		"add Keep(pattern)":              errorOf(m.Generate(ctx, "a", Layers(0))),
		"option Keep":                    errorOf(must(m.Generate(ctx, "a", MaxTokens(1))).Trace.Get("logits")),
		`not one token but 2: ["a" "b"]`: errorOf(m.Token("ab")),
		"TopK does not apply to Logits":  errorOf(m.Logits(ctx, text, TopK(3))),
		"give it to Load, With":          errorOf(m.Generate(ctx, "a", Patch("*", identity))),
		"MaxTokens does not apply":       errorOf(Load(ctx, fixture("llama"), MaxTokens(3))),
		"MaxTokens: got 0":               errorOf(m.Generate(ctx, "a", MaxTokens(0))),
		"Temperature: got NaN":           errorOf(m.Generate(ctx, "a", Temperature(math.NaN()))),
		"TopP: got 1.5":                  errorOf(m.Generate(ctx, "a", TopP(1.5))),
		"Option is empty":                errorOf(m.Generate(ctx, "a", Option{})),
		`no backend "cuda"`:              errorOf(m.With(ctx, Backend("cuda"))),
		"is no hardware GPU":             errorOf(m.With(ctx, RequireGPU())),
		`quantised to "q2_k"`:            errorOf(m.With(ctx, Quantize("q2_k"))),
		"embeddings for only":            errorOf(Load(ctx, fixture("gpt2"), Backend("cpu"), ContextLength(1<<20))),
		"logits hold NaN":                errorOf(must(m.With(ctx, Add("embed_out", tensor.Full(math.NaN(), 30)))).Generate(ctx, "a")),
		"a prompt of 40 tokens or":       errorOf(m.Bench(ctx, PromptTokens(40))),
		"the tensor is nil":              errorOf(m.With(ctx, Add("embed_out", nil))),
	} {
		assert.ErrorContains(t, err, message)
	}
	requireNear(t, reference(fixture("llama"))["logits"], must(m.Logits(ctx, text)), 1e-4)
}

func TestAModelWithNoTokenizerRunsOnIDs(t *testing.T) {
	folder := copyFixture(t, "llama")
	require.NoError(t, os.Remove(filepath.Join(folder, "tokenizer.json")))
	m := onCPU.load(t, folder)
	var warning string
	g := must(m.Generate(t.Context(), []int{2, 9}, MaxTokens(3), EndTokens(), Keep("logits"), OnWarning(func(message string) { warning = message })))
	require.Regexp(t, "no Text, since .* has no tokenizer.json", warning)
	require.Len(t, g.Tokens, 3)
	require.Equal(t, []string{"#2", "#9"}, g.Trace.Pieces[:2])
	require.ErrorContains(t, errorOf(m.Generate(t.Context(), "a")), "tokenizer.json")
}

func TestTheEnvironmentNamesTheDefaultBackend(t *testing.T) {
	t.Setenv("DOPPLERNB_BACKEND", "cpu")
	require.Equal(t, "cpu", must(FindDevice("")).Backend)
	t.Setenv("DOPPLERNB_BACKEND", "abacus")
	require.ErrorContains(t, errorOf(Load(t.Context(), fixture("llama"))), `"abacus" (named by Backend or DOPPLERNB_BACKEND)`)
	require.Equal(t, "cpu", onCPU.load(t, fixture("llama")).Device().Backend)
	t.Setenv("DOPPLERNB_BACKEND", "")
	device := must(FindDevice(""))
	require.True(t, device.Hardware || device.Backend == "cpu", "%v was not asked for", device)
}

// allocated is what a target's device holds, once dropped models have been freed.
func (on target) allocated() int64 {
	anchors := [2]*string{new(string), new(string)} // Collect does nothing for a lone model
	for _, anchor := range anchors {
		defer runner.Watch(anchor, func() {})()
	}
	runner.Collect()
	runtime.KeepAlive(anchors)
	return must(FindDevice(on.backend)).Allocated
}

func TestMemoryIsSharedAndFreed(t *testing.T) {
	each(t, []target{onCPU, onXLA, onFast}, func(t *testing.T, on target) {
		before, ctx := on.allocated(), t.Context()
		m := on.load(t, fixture("llama"))
		loaded := on.allocated()
		require.Greater(t, loaded, before)

		quantised := must(m.With(ctx, Quantize("q8_0"), Patch("embed_out", identity)))
		require.Equal(t, loaded, on.allocated(), "With allocates nothing")
		twin := on.load(t, fixture("llama"))
		require.Same(t, m.model.Weights[0].Tensor, twin.model.Weights[0].Tensor, "equal Loads share")
		require.NoError(t, twin.Close())

		must(m.Logits(ctx, text))
		must(quantised.Logits(ctx, text))
		used := on.allocated()
		require.NoError(t, quantised.Close())
		require.Less(t, on.allocated(), used)
		require.ErrorIs(t, errorOf(quantised.Logits(ctx, text)), ErrClosed)
		must(m.Logits(ctx, text))

		variant := must(m.With(ctx, Config("rope_theta", 9)))
		trace := must(variant.Trace(ctx, text, "logits"))
		require.NoError(t, m.Close())
		require.Equal(t, before, m.Device().Allocated, "Close frees at once")
		require.ErrorIs(t, errorOf(m.Encode("a")), ErrClosed)
		require.ErrorIs(t, errorOf(variant.Generate(ctx, "a")), ErrClosed)
		require.ErrorIs(t, errorOf(variant.Weight("model.norm.weight")), ErrClosed)
		require.Equal(t, []int{23, 67}, must(trace.Get("logits")).Shape())
	})
}

func TestDroppedModelsAreFreed(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		before := on.allocated()
		var first int64
		for i := range 20 {
			m := must(Load(t.Context(), fixture("llama"), on.options()...))
			must(m.Generate(t.Context(), text, MaxTokens(3), EndTokens()))
			if i == 0 {
				first = m.Device().Allocated
			}
			require.LessOrEqual(t, m.Device().Allocated, first, "load %d", i)
		}
		require.Eventually(t, func() bool {
			runtime.GC()
			return must(FindDevice(on.backend)).Allocated == before
		}, 10*time.Second, 10*time.Millisecond)
	})
}

func TestAVariantKeepsItsModelAlive(t *testing.T) {
	variant := must(must(Load(t.Context(), fixture("llama"), Backend("cpu"))).With(t.Context(), Patch("embed_out", identity)))
	onCPU.allocated()
	requireNear(t, reference(fixture("llama"))["logits"], must(variant.Logits(t.Context(), text)), 1e-4)
}

func TestClosingInsideARunWaitsForIt(t *testing.T) {
	before := onCPU.allocated()
	m := onCPU.load(t, fixture("llama"))
	want := must(m.Generate(t.Context(), text, varied()...))
	require.Equal(t, want.Tokens, must(m.Generate(t.Context(), text, varied(OnText(func(string) { require.NoError(t, m.Close()) }))...)).Tokens)
	require.Equal(t, before, m.Device().Allocated)
}

func TestACheckpointSavedAgainIsReadAgain(t *testing.T) {
	folder := copyFixture(t, "llama")
	old := onCPU.load(t, folder)
	config := string(must(os.ReadFile(filepath.Join(folder, "config.json"))))
	writeFile(t, folder, "config.json", strings.Replace(config, "2048", "100", 1))
	require.Equal(t, 100, onCPU.load(t, folder).Config.ContextLength)
	require.Equal(t, 2048, old.Config.ContextLength)
}

func TestConcurrentUse(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m := on.load(t, fixture("gemma3"))
		prompts := []string{"one", "two, two", "three, three, three", "four"}
		var want [][]int
		for _, prompt := range prompts {
			want = append(want, must(m.Chat(t.Context(), prompt, varied(MaxTokens(8))...)).Tokens)
		}
		var group sync.WaitGroup
		for i, prompt := range prompts {
			group.Go(func() {
				for _, v := range []*Model{m, must(m.With(t.Context(), Patch("embed_out", identity))), m} {
					assert.Equal(t, want[i], must(v.Chat(t.Context(), prompt, varied(MaxTokens(8))...)).Tokens)
				}
			})
		}
		group.Wait()
	})
}

func TestPoolingThatWasEditedIsReadAgain(t *testing.T) {
	folder := copyFixture(t, "llama")
	require.NoError(t, os.Mkdir(filepath.Join(folder, "1_Pooling"), 0o700))
	writeFile(t, folder, "modules.json", `[{"path": "", "type": "Transformer"}, {"path": "1_Pooling", "type": "Pooling"}]`)
	states := must(must(onCPU.load(t, fixture("llama")).Trace(t.Context(), text, arch.FinalNorm)).Get(arch.FinalNorm))
	for mode, want := range map[string]*tensor.Tensor{"mean_tokens": states.Mean(0), "lasttoken": states.Select(0, -1)} {
		writeFile(t, folder, "1_Pooling/config.json", `{"pooling_mode_`+mode+`": true}`)
		requireNear(t, want, must(onCPU.load(t, folder).Embed(t.Context(), []string{text})).Select(0, 0), 1e-4)
	}
}
