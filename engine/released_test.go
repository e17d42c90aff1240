package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// released reads a file that testdata/generate.py wrote.
func released(t *testing.T, name string) (map[string]*tensor.Tensor, map[string]string) {
	path := "testdata/" + name + ".safetensors"
	set := must(weights.Open(path))
	require.NoError(t, set.Close())
	return must(tensor.ReadAll(path)), set.Metadata
}

// sketch is generate.py's: of each row of x, the largest finite magnitude and then values at even steps.
func sketch(x *tensor.Tensor, like *tensor.Tensor) *tensor.Tensor {
	var sketched []float32
	for row := range slices.Chunk(x.Floats(), x.Dim(-1)) {
		var largest float64
		for _, value := range row {
			if !math.IsInf(float64(value), -1) {
				largest = max(largest, math.Abs(float64(value)))
			}
		}
		sketched = append(sketched, float32(largest))
		for i := range like.Dim(-1) - 1 {
			sketched = append(sketched, row[i*7919%len(row)])
		}
	}
	return tensor.New(sketched, like.Shape()...)
}

func TestSmolLM2MatchesTransformers(t *testing.T) {
	folder := download(t, smolLM2)
	want, metadata := released(t, "smollm2")
	prompt, tokens := ints(want["prompt"]), ints(want["greedy"])
	each(t, large(onCPU), func(t *testing.T, on target) {
		m := on.load(t, folder)
		t.Run("logits", func(t *testing.T) {
			ids := slices.Concat(prompt, tokens[:63])
			t.Log("prefill", requireNear(t, want["logits"], sketch(must(m.Logits(t.Context(), ids)), want["logits"]), on.tolerance))
			t.Log("decode", requireNear(t, want["logits"], sketch(forced(t.Context(), m, ids, len(ids)-16), want["logits"]), on.tolerance))
		})
		t.Run("64 greedy tokens", func(t *testing.T) {
			require.Equal(t, prompt, must(m.ChatPrompt("Why is the sky blue?")))
			require.Equal(t, tokens, must(m.Chat(t.Context(), "Why is the sky blue?", MaxTokens(64), EndTokens())).Tokens)
		})
		t.Run("tracing and an identity patch change no token", func(t *testing.T) {
			patched := must(m.With(t.Context(), Patch("layer.*.attn_out layer.*.ffn_act", identity)))
			require.Equal(t, tokens[:8], must(patched.Generate(t.Context(), prompt, MaxTokens(8), Keep("*"), Positions(-1))).Tokens)
		})
		t.Run("hooks at every layer", func(t *testing.T) {
			trace, names := must(m.Trace(t.Context(), ints(want["short"]), "*")), strings.Fields(metadata["traced"])
			require.ElementsMatch(t, m.Names(), names)
			var worst float64
			for i, name := range names {
				hooked := want["traced"].Select(0, i)
				worst = max(worst, requireNear(t, hooked, sketch(must(trace.Get(name)).Reshape(-1), hooked), on.tolerance, name))
			}
			t.Log(len(names), "tensors, the worst", worst)
		})
		t.Run("1,000 tokens", func(t *testing.T) {
			t.Log(requireNear(t, want["long_logits"], sketch(must(m.Logits(t.Context(), ints(want["long"]))), want["long_logits"]), on.tolerance))
		})
	})
}

// withHead patches one head's output to what it was in another run.
func withHead(ctx context.Context, m *Model, source *Trace, layer, head int) *Model {
	name := fmt.Sprintf("layer.%d.attn_out", layer)
	z := must(source.Get(name)).Select(1, head)
	return must(m.With(ctx, Patch(name, func(x *tensor.Tensor, _ Site) *tensor.Tensor { return x.Put(1, head, z) })))
}

// directEffects is how much each of GPT-2's heads writes towards the name that is not repeated, summed over both ways round.
func directEffects(t *testing.T, m *Model, sentence, one, other string) *tensor.Tensor {
	table := must(m.Weight("lm_head.weight"))
	direction := table.Select(0, must(m.Token(one))).Sub(table.Select(0, must(m.Token(other)))).Mul(must(m.Weight("ln_f.weight")))
	shares := func(repeated string) *tensor.Tensor {
		trace := must(m.Trace(t.Context(), fmt.Sprintf(sentence, repeated), "*.head_out", Positions(-1)))
		var layers []*tensor.Tensor
		for _, name := range trace.Names() {
			layers = append(layers, must(trace.Get(name)))
		}
		return tensor.Concat(0, layers...)
	}
	return shares(other).Sub(shares(one)).Mul(direction.Sub(direction.Mean())).Sum(-1)
}

// The task and the heads are those of Wang et al. 2022, Interpretability in the Wild.
func TestGPT2HeadsMatchPyTorchHooks(t *testing.T) {
	folder := download(t, "openai-community/gpt2")
	want, _ := released(t, "gpt2")
	each(t, large(onCPU), func(t *testing.T, on target) {
		m := on.load(t, folder)
		mary, john := must(m.Token(" Mary")), must(m.Token(" John"))
		clean := must(m.Trace(t.Context(), ints(want["clean"]), "*.attn_out"))

		requireNear(t, want["direct"], directEffects(t, m, "When Mary and John went to the store,%s gave a drink to", " Mary", " John"), on.tolerance)
		values := directEffects(t, m, "<|endoftext|>When John and Mary went to the shops,%s gave the bag to", " John", " Mary").
			Add(directEffects(t, m, "<|endoftext|>When Tom and James went to the park,%s gave the ball to", " Tom", " James")).
			Add(directEffects(t, m, "<|endoftext|>When Dan and Sid went to the shops,%s gave an apple to", " Dan", " Sid")).
			Add(directEffects(t, m, "<|endoftext|>After Martin and Amy went to the park,%s gave a drink to", " Martin", " Amy")).Floats()
		order := runner.Span(0, 144)
		slices.SortFunc(order, func(a, b int) int { return cmp.Compare(values[b], values[a]) })
		require.ElementsMatch(t, []int{9*12 + 9, 9*12 + 6, 10*12 + 0}, order[:3], "name movers")
		require.ElementsMatch(t, []int{10*12 + 7, 11*12 + 10}, order[142:], "negative name movers")

		heads := []int{0, 3*12 + 0, 5*12 + 5, 8*12 + 6, 9*12 + 9, 10*12 + 7, 11*12 + 10}
		if exhaustive() || fullSize() && on == onCPU {
			heads = runner.Span(0, 144)
		}
		var patched []float32
		for _, i := range heads {
			logits := must(withHead(t.Context(), m, clean, i/12, i%12).Logits(t.Context(), ints(want["corrupt"]), Positions(-1)))
			patched = append(patched, logits.At(0, mary)-logits.At(0, john))
		}
		t.Log(len(heads), "heads", requireNear(t, want["patched"].Reshape(-1).Take(0, heads), tensor.New(patched), on.tolerance, "patched"))
	})
}

func TestMiniLMMatchesSentenceTransformers(t *testing.T) {
	requireReleasedEmbeddings(t, "sentence-transformers/all-MiniLM-L6-v2", "minilm")
}

func TestMultilingualMiniLMMatchesSentenceTransformers(t *testing.T) {
	if !fullSize() {
		t.Skip("it downloads 480 MB, and needs DOPPLERNB_TEST_FULL=1")
	}
	requireReleasedEmbeddings(t, "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "multilingual")
}

func requireReleasedEmbeddings(t *testing.T, id, name string) {
	folder := download(t, id)
	want, metadata := released(t, name)
	var texts []string
	require.NoError(t, json.Unmarshal([]byte(metadata["texts"]), &texts))
	each(t, large(mainTargets...), func(t *testing.T, on target) {
		got := must(on.load(t, folder).Embed(t.Context(), texts))
		require.Equal(t, want["embeddings"].Shape(), got.Shape())
		worst := got.Sub(want["embeddings"]).Abs().Max().Item()
		require.Less(t, worst, 1e-4)
		t.Log(worst)
	})
}
