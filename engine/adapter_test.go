package engine

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/hub/hubtest"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// peftCase is a folder that testdata/adapters.py writes.
type peftCase struct {
	base, folder string
	Tokens       []int
	Logits       []float32
}

const peftQuestion = "Why not?"

func readPEFTCase(t *testing.T, name string) peftCase {
	base, _, _ := strings.Cut(name, "-")
	c := peftCase{base: fixture(base), folder: filepath.Join("testdata", "adapters", name)}
	require.NoError(t, jsonfile.Read(filepath.Join(c.folder, "expected.json"), &c))
	return c
}

func (c peftCase) lastLogits(t *testing.T, m *Model) *tensor.Tensor {
	return must(m.Logits(t.Context(), c.Tokens)).Select(0, -1)
}

func (c peftCase) require(t *testing.T, m *Model) {
	t.Helper()
	requireNear(t, tensor.New(c.Logits, len(c.Logits)), c.lastLogits(t, m), 1e-4, c.folder)
}

// merged returns a model without adapters that has the merged weights of another.
func merged(t *testing.T, base, tuned *Model) *Model {
	var options []Option
	for _, name := range tuned.WeightNames() {
		options = append(options, SetWeight(name, must(tuned.MergedWeight(name))))
	}
	return must(base.With(t.Context(), options...))
}

func TestAdaptersWithWholeTensorsMatchPEFT(t *testing.T) {
	entries := must(os.ReadDir("testdata/adapters"))
	require.NotEmpty(t, entries)
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) {
			var warnings []string
			c := readPEFTCase(t, entry.Name())
			base := onCPU.load(t, c.base, collect(&warnings))
			tuned := must(base.With(t.Context(), LoRA(c.folder)))
			c.require(t, tuned)
			require.Equal(t, c.Tokens, must(tuned.ChatPrompt(peftQuestion)))
			if entry.Name() == "llama-narrowed" {
				require.Regexp(t, "leave out model.layers.0.self_attn.o_proj, .* and 1 more", strings.Join(warnings, ""))
			} else {
				require.Empty(t, warnings)
			}
			for _, name := range base.WeightNames() {
				require.Equal(t, must(base.Weight(name)), must(tuned.Weight(name)), name)
			}
			if tuned.Config.Vocabulary == base.Config.Vocabulary {
				c.require(t, merged(t, base, tuned))
			}
		})
	}
}

func TestAdaptersWithWholeTensorsRunOnEveryBackend(t *testing.T) {
	each(t, []target{onXLA, onFast}, func(t *testing.T, on target) {
		for _, entry := range must(os.ReadDir("testdata/adapters")) {
			c := readPEFTCase(t, entry.Name())
			m := on.load(t, c.base, LoRA(c.folder), Quiet())
			last := forced(t.Context(), m, c.Tokens, len(c.Tokens)-1).Select(0, -1) // by way of prefill and decode
			requireNear(t, tensor.New(c.Logits, len(c.Logits)), last, on.tolerance, c.folder)
		}
	})
}

func TestAnAdaptedTableDecodesOnTheDevice(t *testing.T) {
	c := readPEFTCase(t, "llama-table_tied")
	want := must(onCPU.load(t, c.base, LoRA(c.folder)).Generate(t.Context(), c.Tokens, varied()...)).Tokens
	each(t, []target{onXLA, onExact}, func(t *testing.T, on target) {
		m := on.load(t, c.base, LoRA(c.folder))
		c.require(t, m)
		require.Equal(t, want, must(m.Generate(t.Context(), c.Tokens, varied()...)).Tokens)
	})
}

func TestMergedWeightsOfEveryLinearModule(t *testing.T) {
	for _, name := range fixtureNames(t, "adapters") {
		family, _, _ := strings.Cut(name, "-")
		folder, base := filepath.Join(fixtures, "adapters", name), onCPU.load(t, fixture(family))
		tuned := must(base.With(t.Context(), LoRA(folder), LoRAScale(1.5), LoRA(folder), LoRAScale(-0.5)))
		want := reference(folder)
		requireNear(t, want["logits"], must(merged(t, base, tuned).Logits(t.Context(), ints(want["tokens"]))), 1e-4, name)
	}
}

func TestWeightWarnsOfWhatItLeavesOut(t *testing.T) {
	var warnings []string
	c := readPEFTCase(t, "llama-saved_head")
	m := onCPU.load(t, c.base, LoRA(c.folder), collect(&warnings))
	table := must(m.Weight("model.embed_tokens.weight"))
	require.Empty(t, warnings)
	for i, name := range []string{"lm_head.weight", "model.layers.0.self_attn.q_proj.weight"} {
		require.NotEqual(t, must(m.MergedWeight(name)), must(m.Weight(name)))
		require.Len(t, warnings, i+1)
		require.Regexp(t, name+".*MergedWeight", warnings[i])
	}
	set := must(m.With(t.Context(), SetWeight("lm_head.weight", table.Mul(2))))
	require.Equal(t, table.Mul(2), must(set.MergedWeight("lm_head.weight")), "SetWeight beats an adapter's whole tensor")
}

func TestAWeightsPrefixIsOptional(t *testing.T) {
	for family, names := range map[string][]string{
		"llama":             {"model.norm.weight", "norm.weight"},
		"gpt2":              {"h.1.mlp.c_fc.weight", "transformer.h.1.mlp.c_fc.weight"},
		"gpt2_scaled":       {"transformer.wte.weight", "wte.weight"},
		"bert":              {"embeddings.word_embeddings.weight", "bert.embeddings.word_embeddings.weight"},
		"gemma3_multimodal": {"language_model.model.norm.weight", "model.norm.weight"},
	} {
		m := onCPU.load(t, fixture(family))
		require.Contains(t, m.WeightNames(), names[0])
		w := must(m.Weight(names[0]))
		require.Equal(t, w, must(m.Weight(names[1])))
		for i, name := range names {
			last := must(m.With(t.Context(), SetWeight(names[1-i], w.Mul(2)), SetWeight(name, w.Mul(3))))
			require.Equal(t, w.Mul(3), must(last.Weight(names[0])), "the later spelling wins")
		}
	}
}

func TestAnAdaptersTokenizerAndTemplateGoWithIt(t *testing.T) {
	c := readPEFTCase(t, "llama-grown")
	base := onCPU.load(t, c.base)
	plain := must(base.ChatPrompt(peftQuestion))
	tuned := must(base.With(t.Context(), LoRA(c.folder)))
	done := must(tuned.Token("<done>"))
	require.Equal(t, base.Config.Vocabulary, done)
	ending := must(tuned.With(t.Context(), Add("logits", tensor.New(make([]float32, done+1), done+1).Put(0, done, 1000))))
	require.Equal(t, "end token", must(ending.Chat(t.Context(), peftQuestion)).Ended)
	require.Equal(t, plain, must(base.ChatPrompt(peftQuestion)))
	require.Equal(t, plain, must(must(tuned.With(t.Context(), LoRAScale(0))).ChatPrompt(peftQuestion)))

	// A template alone has the model's special tokens.
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(readPEFTCase(t, "llama-head").folder)))
	writeFile(t, folder, "chat_template.jinja", "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}")
	require.Equal(t, []int{2, 4, 1}, must(must(base.With(t.Context(), LoRA(folder))).ChatPrompt("a")))
}

func TestAnAdapterBesideTheWeightsIsApplied(t *testing.T) {
	c, folder := readPEFTCase(t, "llama-head"), copyFixture(t, "llama")
	require.NoError(t, os.CopyFS(folder, os.DirFS(c.folder)))
	files := map[string]string{}
	for _, name := range []string{"config.json", "model.safetensors", "adapter_config.json", "adapter_model.safetensors"} {
		files[name] = string(must(os.ReadFile(filepath.Join(folder, name))))
	}
	hubtest.New(t, files)

	var warnings []string
	m := onCPU.load(t, folder, collect(&warnings))
	require.Contains(t, strings.Join(warnings, ""), "LoRAScale(0)")
	c.require(t, m)
	c.require(t, onCPU.load(t, hubtest.Repository))
	c.require(t, onCPU.load(t, folder, LoRA(folder))) // once, and not twice
	c.require(t, must(m.With(t.Context(), LoRA(folder))))

	plain := c.lastLogits(t, onCPU.load(t, c.base))
	require.Equal(t, plain, c.lastLogits(t, must(m.With(t.Context(), LoRAScale(0)))))
	writeFile(t, folder, "adapter_config.json", `{"peft_type": "IA3"}`)
	require.ErrorContains(t, errorOf(Load(t.Context(), folder, Backend("cpu"))), "LoRAScale(0) loads the weights without")
	require.Equal(t, plain, c.lastLogits(t, onCPU.load(t, folder, LoRAScale(0))))
	require.ErrorContains(t, errorOf(Load(t.Context(), c.base, Backend("cpu"), LoRAScale(0))), "has no adapter")

	require.NoError(t, os.Remove(filepath.Join(folder, "adapter_model.safetensors")))
	require.Equal(t, plain, c.lastLogits(t, onCPU.load(t, folder, collect(&warnings))))
	require.Contains(t, warnings[len(warnings)-1], "no adapter is applied")
}
