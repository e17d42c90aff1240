package bindings

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEveryFamilyCanBePastedIntoACell(t *testing.T) {
	n := newNotebook(t, "cpu")
	for _, c := range []struct{ fixture, modelType, function string }{
		{"bert", "bert", "bert"}, {"gemma2", "gemma2", "gemma"}, {"gemma4", "gemma4", "gemma4"},
		{"gemma4_experts", "gemma4_text", "gemma4"}, {"gpt2", "gpt2", "gpt2"}, {"gpt_neox", "gpt_neox", "gptNeoX"},
		{"granite", "granite", "granite"}, {"lfm2", "lfm2", "lfm2"}, {"qwen3", "qwen3", "llama"},
		{"qwen3_moe", "qwen3_moe", "mixtral"}, {"olmo2", "olmo2", "olmo2"}, {"phi3_long", "phi3", "phi3"},
		{"qwen3_5", "qwen3_5", "qwen35"},
	} {
		n.output(n.output(fmt.Sprintf("doppler.FamilySource(%q)", c.modelType)))
		n.output(fmt.Sprintf(`builtIn := doppler.Load("../engine/internal/arch/testdata/models/%s")
			pasted := builtIn.With(doppler.Family(%s))
			states := func(m *doppler.Model) *doppler.Tensor { return m.Trace(prompt, "final_norm").Get("final_norm") }`, c.fixture, c.function))
		assert.Equal(t, "true", n.output(`slices.Equal(pasted.Names(), builtIn.Names()) && states(pasted).RelativeError(states(builtIn)) == 0`), c.fixture)
	}
}

func TestAWrongShapeIsAnErrorAtItsLine(t *testing.T) {
	n := newNotebook(t, "cpu")
	n.output("narrow := func(b *nn.Builder, x nn.Value) nn.Value {\n\thalf := x.Slice(0, 2)\n\treturn x.Add(half)\n}")
	for _, call := range []string{
		`doppler.Apply(narrow, nil, doppler.Range(30))`,
		`m.With(doppler.Splice("embed_out", narrow, nil))`,
		`doppler.Train(narrow, nn.Weights{"w": doppler.Range(1)}, doppler.Noise(1, 4, 30))`,
		`m.Measure([]string{prompt}, doppler.MetricOf("embed_out", narrow, nil))`,
		`doppler.Load(source, doppler.Family(func(b *nn.Builder) nn.Value { return narrow(b, b.Embed("embed_tokens", "lm_head", 1)) }))`,
	} {
		_, err := n.run(call)
		assert.ErrorContains(t, err, "Add: the shapes [30] and [2] do not broadcast\ncell 2, line 3", call)
	}
}

func TestEachLoadKeepsItsLine(t *testing.T) {
	printed := newNotebook(t, "cpu").output(`for i := range 2 {
		doppler.Load(source, doppler.Backend("cpu")).Close()
		doppler.Show(fmt.Sprint("results ", i))
	}`)
	assert.Regexp(t, `^Loaded .* on cpu.*\n.*results 0.*\nLoaded .* on cpu.*\n.*results 1.*$`, printed)
}
