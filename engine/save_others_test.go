package engine

import (
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/gguf"
	"github.com/dopplernb/dopplernb/engine/tensor"
	"github.com/dopplernb/dopplernb/internal/peertest"
)

func TestTransformersLoadsSavedFolders(t *testing.T) {
	python := peertest.Python(t)
	root := t.TempDir()
	save := func(m *Model, name string) {
		require.NoError(t, m.Save(t.Context(), filepath.Join(root, name)), name)
		site := "final_norm"
		if m.model.Generates() {
			site = "logits"
		}
		values := must(must(m.Trace(t.Context(), savedIDs, site)).Get(site))
		ours := map[string]any{"ids": savedIDs, "site": site, "values": values.Select(0, -1).Floats()}
		if ids, err := m.Encode(gguf.SampleText); err == nil {
			ours["text"], ours["encoded"] = gguf.SampleText, ids
		}
		writeFile(t, root, name+".json", string(must(json.Marshal(ours))))
	}
	throughGGUF := func(m *Model, name string) {
		file := filepath.Join(t.TempDir(), "saved.gguf")
		require.NoError(t, m.Save(t.Context(), file), name)
		save(onCPU.load(t, file), name+"-gguf")
	}
	for _, folder := range everyFixture(t) {
		name, m := filepath.Base(folder), edited(t, onCPU.load(t, folder))
		save(m, name)
		if options := overridden[name]; options != nil {
			save(must(m.With(t.Context(), options...)), name+"-config")
		}
		if beyond, ok := beyondGGUF[name]; m.model.Vision == nil && (!ok || beyond.mend != nil) {
			throughGGUF(must(m.With(t.Context(), beyond.mend...)), name)
		}
	}
	for _, entry := range must(os.ReadDir("testdata/adapters")) {
		c := readPEFTCase(t, entry.Name())
		save(onCPU.load(t, c.base, LoRA(c.folder)), "lora-"+entry.Name())
	}
	for _, id := range []string{smolLM2, "openai-community/gpt2", "sentence-transformers/all-MiniLM-L6-v2"} {
		m := onCPU.load(t, download(t, id), Config("num_hidden_layers", 2), Quantize("q8_0"))
		save(m, filepath.Base(id))
		throughGGUF(m, filepath.Base(id))
	}
	output, err := exec.CommandContext(t.Context(), python, "testdata/check_saved.py", root).CombinedOutput()
	t.Log(string(output))
	require.NoError(t, err)
}

// beyondLlamaCpp are the fixtures that GGUF holds, but that llama.cpp refuses, as it would from its own converter.
var beyondLlamaCpp = map[string]string{
	"gemma4":          "the layers before those that share a cache are not a sliding one and a global one",
	"gpt_neox_serial": "its attention has no biases",
	"lfm2":            "its convolutions have biases",
	"qwen3_5":         "its keys and values differ in size",
	"qwen3_yarn":      "its attention has biases",
}

// withByteLevelTokenizer returns a copy of a fixture whose tokenizer is one that GGUF has.
func withByteLevelTokenizer(t *testing.T, name string) string {
	folder := copyFixture(t, name)
	var file map[string]any
	readJSONFile(t, filepath.Join(folder, "tokenizer.json"), &file)
	step := map[string]any{"type": "ByteLevel", "add_prefix_space": false}
	file["pre_tokenizer"], file["decoder"], file["post_processor"] = step, step, nil
	model := file["model"].(map[string]any)
	vocabulary := model["vocab"].(map[string]any)
	for old, token := range map[string]string{" ": "\u0120", "\n": "\u010a", "3": "th"} {
		vocabulary[token] = vocabulary[old]
		delete(vocabulary, old)
	}
	model["merges"] = []string{"t h"}
	writeFile(t, folder, "tokenizer.json", string(must(json.Marshal(file))))
	return folder
}

func llamaPerplexity(t *testing.T, programs, model, text string, length, chunks int) float64 {
	for range 10 { // after a short run it may exit before its log is written
		log, err := exec.CommandContext(t.Context(), filepath.Join(programs, "llama-perplexity"),
			"-m", model, "-f", text, "-t", "1", "-fa", "off", "-ctk", "f32", "-ctv", "f32",
			"-c", strconv.Itoa(length), "-b", strconv.Itoa(length), "--chunks", strconv.Itoa(chunks)).CombinedOutput()
		require.NoError(t, err, "%s", log[max(len(log)-1000, 0):])
		if estimate := regexp.MustCompile(`PPL = ([\d.]+)`).FindSubmatch(log); estimate != nil {
			return must(strconv.ParseFloat(string(estimate[1]), 64))
		}
	}
	t.Fatal("llama-perplexity gave no estimate")
	return 0
}

func TestLlamaCppRunsSavedFiles(t *testing.T) {
	programs := peertest.LlamaCpp(t)
	compare := func(t *testing.T, m *Model, text string, length, chunks int, tolerance float64) {
		folder := t.TempDir()
		file := filepath.Join(folder, "saved.gguf")
		require.NoError(t, m.Save(t.Context(), file))
		writeFile(t, folder, "text", text)
		theirs := llamaPerplexity(t, programs, file, filepath.Join(folder, "text"), length, chunks)

		var scored []float32
		for ids := range slices.Chunk(must(m.Encode(text))[:length*chunks], length) {
			// llama.cpp scores the second half of each chunk.
			scored = append(scored, must(m.LogProbs(t.Context(), ids)).Floats()[length/2:]...)
		}
		ours := math.Exp(-tensor.New(scored, len(scored)).Mean().Item())
		t.Logf("%s, %d MB: %.4f, and llama.cpp %.4f", m.Config.Format, must(os.Stat(file)).Size()/1e6, ours, theirs)
		require.InEpsilon(t, theirs, ours, tolerance)
	}
	for _, name := range fixtureNames(t, "models") {
		beyond, refused := beyondGGUF[name]
		if refused && beyond.mend == nil || beyondLlamaCpp[name] != "" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			m := onCPU.load(t, withByteLevelTokenizer(t, name), beyond.mend...)
			if m.model.Pooling != nil {
				t.Skip("it gives embeddings")
			}
			if name == "phi3" { // llama.cpp does not apply its window
				m = must(m.With(t.Context(), Config("sliding_window", nil)))
			}
			m = must(m.With(t.Context(), QuantizeWeights("*", "f32"))) // or llama.cpp rounds its activations to 16 bits
			compare(t, m, strings.Repeat("The quick brown fox jumps over the lazy dog. ", 4), 48, 1, 1e-3)
		})
	}
	t.Run("names", func(t *testing.T) {
		namedFiles(t, func(m *Model, file string, _ bool) {
			tokenize := filepath.Join(programs, "llama-tokenize")
			output, err := exec.CommandContext(t.Context(), tokenize, "-m", file, "-p", spacedTokens, "--ids").Output()
			require.NoError(t, err, file)
			require.JSONEq(t, string(output), string(must(json.Marshal(must(m.Encode(spacedTokens))))), file)
		})
	})
	t.Run("SmolLM2", func(t *testing.T) {
		compare(t, editedSmolLM2(t), string(must(os.ReadFile("../LICENSE"))), 128, 4, 0.01)
	})
}
