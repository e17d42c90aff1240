package arch

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

func requireEmbeddings(t *testing.T, name string, source Source) {
	var want struct {
		Texts      []string
		Embeddings [][]float32
	}
	require.NoError(t, jsonfile.Read(filepath.Join(modelFolder(name), "expected", "embeddings.json"), &want))
	require.NotEmpty(t, want.Texts)
	files, err := checkpoint.Open(modelFolder(name))
	require.NoError(t, err)
	defer files.Close()
	coder, err := files.Tokenizer()
	require.NoError(t, err)

	model := mustBuild(t, source)
	for i, text := range want.Texts {
		tokens, err := coder.Encode(text)
		require.NoError(t, err)
		tokens = tokens[:min(len(tokens), 32)]
		requireClose(t, want.Embeddings[i], run(t, model, tokens, len(tokens), Embedding)[Embedding], text)
	}
}

// pooled runs a pooling alone, on the rows of one text whose first two tokens are a prompt's.
func pooled(t *testing.T, p *Pooling, rows []float32, tokens int) (embedding []float32) {
	b := &Builder{Builder: graph.NewBuilder(graph.Tokens), pooling: p}
	b.pool(b.Input("rows", len(rows)/tokens))
	g, err := b.Graph()
	require.NoError(t, err)
	prompt := runner.Text(make([]int, tokens))
	prompt.Optional = []string{SkippedInput}
	prompt.Supply = func(context.Context, int, int) (map[string][]float32, error) {
		return map[string][]float32{"rows": rows, SkippedInput: append([]float32{1, 1}, make([]float32, tokens-2)...)}, nil
	}
	m := &runner.Model{Pool: runner.NewPool(cpu.Open(), func() {}), Device: cpu.Open(), Graph: g}
	defer m.Pool.Close()
	require.NoError(t, m.Run(t.Context(), prompt, runner.Work{Keep: []string{Embedding}, Observe: func(rows runner.Rows) error {
		embedding = rows.Data
		return nil
	}}, runner.Listener{}))
	return embedding
}

func TestEmbeddingsMatchSentenceTransformers(t *testing.T) {
	for _, name := range []string{"bert", "embeddinggemma", "qwen3_embedding"} {
		source := open(t, name)
		assert.Equal(t, 32, source.Pooling.MaxTokens)
		requireEmbeddings(t, name, source)
	}
}

func TestPoolingStatedInTheConfig(t *testing.T) {
	source := open(t, "embeddinggemma")
	for _, module := range []string{"2_Dense", "3_Dense"} {
		for name, tensor := range readTensors(filepath.Join(modelFolder("embeddinggemma"), module)) {
			source.Weights.Put(tensor.Renamed(module + "." + name))
		}
	}
	source.Pooling, source.Config = nil, edited(t, source.Config, object{"pooling": object{
		"mode": "mean", "normalize": true, "dense": []object{
			{"weight": "2_Dense.linear.weight", "bias": "2_Dense.linear.bias", "activation": "tanh"},
			{"weight": "3_Dense.linear.weight", "bias": nil},
		},
	}})
	requireEmbeddings(t, "embeddinggemma", source)
}

func TestPoolingModes(t *testing.T) {
	var fixture struct {
		Rows    []float32
		Results []struct {
			Config    object
			Embedding []float32
		}
	}
	require.NoError(t, jsonfile.Read(filepath.Join("testdata", "poolings.json"), &fixture))
	require.Len(t, fixture.Results, 2*len(poolings))
	for _, result := range fixture.Results {
		p, err := ReadPooling(copyWith(t, modelFolder("bert"), "1_Pooling/config.json", result.Config))
		require.NoError(t, err)
		p.stages = nil
		requireClose(t, result.Embedding, pooled(t, p, fixture.Rows, 6), "%v", result.Config)
	}
}

func TestPromptsAndLimits(t *testing.T) {
	folder := copyWith(t, modelFolder("bert"), "tokenizer_config.json", object{"model_max_length": 20, "do_lower_case": true})
	require.NoError(t, os.Remove(filepath.Join(folder, "sentence_bert_config.json")))
	settings := `{"prompts": {"query": "q: ", "document": ""}, "default_prompt_name": "query"}`
	require.NoError(t, os.WriteFile(filepath.Join(folder, "config_sentence_transformers.json"), []byte(settings), 0o600))
	p, err := ReadPooling(folder)
	require.NoError(t, err)
	assert.Equal(t, []any{20, false, "q: ", 2}, []any{p.MaxTokens, p.LowerCase, p.Prompt, len(p.Prompts)})
}

func TestUnsupportedModulesAreRefused(t *testing.T) {
	for _, c := range []struct {
		file    string
		changes object
		want    string
	}{
		{"1_Pooling/config.json", object{"pooling_mode": "median"}, `mode "median" is unknown`},
		{"2_Dense/config.json", object{"activation_function": "torch.nn.GELU"}, `activation is "gelu"`},
		{"2_Dense/config.json", object{"use_residual": true}, "has a residual"},
		{"2_Dense/config.json", object{"bias": false}, "holds linear.bias, linear.weight"},
	} {
		_, err := ReadPooling(copyWith(t, modelFolder("embeddinggemma"), c.file, c.changes))
		assert.ErrorContains(t, err, c.want)
	}
	for modules, want := range map[string]string{
		`[{"type": "Transformer"}, {"type": "a.Router"}]`:                  "module 1 is a.Router",
		`[{"type": "Transformer"}, {"type": "Pooling", "path": "../out"}]`: "leaves the folder",
		`[{"type": "Transformer"}]`:                                        "no Pooling module",
	} {
		folder := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(folder, "modules.json"), []byte(modules), 0o600))
		_, err := ReadPooling(folder)
		assert.ErrorContains(t, err, want)
	}

	source := open(t, "bert")
	source.Pooling = open(t, "embeddinggemma").Pooling
	_, err := Build(source)
	assert.ErrorContains(t, err, "shape [25 18], but its input has 15 values")
}

func TestAnOverridePoolsAnyModel(t *testing.T) {
	for _, name := range []string{"llama", "bert"} { // one with no pooling of its own, and one with
		source := open(t, name)
		source.Overrides = object{"pooling": object{"mode": "lasttoken", "normalize": true}}
		requireClose(t, []float32{0.6, 0.8}, pooled(t, mustBuild(t, source).Pooling, []float32{9, 1, 3, 4}, 2), name)
	}
}

func TestANullOverrideTurnsPoolingOff(t *testing.T) {
	source := open(t, "bert")
	source.Overrides = object{"pooling": nil}
	assert.Nil(t, mustBuild(t, source).Pooling)
}
