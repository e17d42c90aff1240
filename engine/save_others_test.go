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
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/gguf"
)

// DOPPLERNB_TEST_PYTHON names a Python that has torch and transformers.
func TestTransformersLoadsSavedFolders(t *testing.T) {
	python := os.Getenv("DOPPLERNB_TEST_PYTHON")
	if python == "" {
		t.Skip("DOPPLERNB_TEST_PYTHON is not set")
	}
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

// DOPPLERNB_TEST_LLAMA_CPP names the folder of llama.cpp's programs.
func TestLlamaCppRunsSavedFiles(t *testing.T) {
	programs := os.Getenv("DOPPLERNB_TEST_LLAMA_CPP")
	if programs == "" {
		t.Skip("DOPPLERNB_TEST_LLAMA_CPP is not set")
	}
	run := func(t *testing.T, program string, arguments ...string) string {
		output, err := exec.CommandContext(t.Context(), filepath.Join(programs, program), arguments...).CombinedOutput()
		require.NoError(t, err, "%s", output[max(len(output)-1500, 0):])
		return string(output)
	}
	for _, name := range fixtureNames(t, "models") {
		if beyond, ok := beyondGGUF[name]; !ok || beyond.mend != nil {
			t.Run(name, func(t *testing.T) {
				file := filepath.Join(t.TempDir(), "saved.gguf")
				require.NoError(t, onCPU.load(t, fixture(name), beyond.mend...).Save(t.Context(), file))
				run(t, "llama-bench", "-m", file, "-p", "4", "-n", "0", "-r", "1", "-t", "1", "-fa", "0", "-v")
			})
		}
	}
	t.Run("perplexity", func(t *testing.T) {
		const length, chunks, textFile = 128, 4, "../LICENSE"
		m, file := editedSmolLM2(t), filepath.Join(t.TempDir(), "saved.gguf")
		require.NoError(t, m.Save(t.Context(), file))
		log := run(t, "llama-perplexity", "-m", file, "-f", textFile, "-t", "1",
			"-c", strconv.Itoa(length), "-b", strconv.Itoa(length), "--chunks", strconv.Itoa(chunks))
		theirs := must(strconv.ParseFloat(regexp.MustCompile(`PPL = ([\d.]+)`).FindStringSubmatch(log)[1], 64))

		var scored []float32
		for ids := range slices.Chunk(must(m.Encode(string(must(os.ReadFile(textFile)))))[:length*chunks], length) {
			// llama.cpp scores the second half of each chunk.
			scored = append(scored, must(m.LogProbs(t.Context(), ids)).Floats()[length/2:]...)
		}
		loss := 0.0
		for _, logProbability := range scored {
			loss -= float64(logProbability) / float64(len(scored))
		}
		t.Logf("%s, %d MB: %.4f, and llama.cpp %.4f", m.Config.Format, must(os.Stat(file)).Size()/1e6, math.Exp(loss), theirs)
		require.InEpsilon(t, theirs, math.Exp(loss), 0.01)
	})
}
