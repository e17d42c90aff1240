package bindings

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/bindings/internal/symbols"
	"github.com/dopplernb/dopplernb/kernel/display"
)

// complete returns what Tab offers at the end of source.
func (n *notebook) complete(source string) []string {
	request := header{"complete " + source, "complete_request"}
	n.send("shell", request, map[string]any{"code": source})
	for {
		var m message
		require.NoError(n.t, n.socket.ReadJSON(&m))
		if m.Parent == request && m.Header.Type == "complete_reply" {
			return m.Content.Matches
		}
	}
}

func TestTabCompletesNamesInsideStrings(t *testing.T) {
	n := newNotebook(t, "cpu")
	n.output(`t, ts := m.Trace(prompt, "layer.1.q_*"), m.TraceAll([]string{prompt}, "layer.0.k_rope")
		doppler.Table([]string{"question", "answer"}, nil).Save(folder + "/a.csv")
		sheet := doppler.ReadCSV(folder + "/a.csv")`)
	for source, want := range map[string]string{
		`m.Trace(prompt, "layer.*.q_r`:                  "layer.*.q_rope",
		`m.Trace(prompt, "Q_R`:                          "layer.*.q_rope|layer.0.q_rope|layer.1.q_rope",
		`m.Trace(prompt, "logits *q_r`:                  "logits *q_rope",
		`m.With(doppler.Edit("layer.1.ffn_u`:            "layer.1.ffn_up",
		`t.Get("`:                                       "layer.1.q_proj|layer.1.q_rope",
		`ts[0].Get("l`:                                  "layer.0.k_rope",
		`t.Attention("layer.0`:                          "",
		"fresh := m.Trace(prompt, `*`)\nfresh.Get(`log": "logits",
		`name := "layer.0.attn_p`:                       "layer.0.attn_probs",
		`m.Weight("model.embed`:                         "model.embed_tokens.weight",
		`sheet.Strings("`:                               "question|answer",
		`expected["logit`:                               "logits",
		`m.Generate("layer`:                             "",
		`os.Open("layer`:                                "",
		`doppler.Load("../engine/internal/arch/testd`:   "testdata/",
		`doppler.By("`:                                  "head|position",
		`doppler.Backend("`:                             "webgpu|cpu|xla",
		`m.logitl`:                                      "LogitLens",
	} {
		assert.Equal(t, want, strings.Join(n.complete(source), "|"), source)
	}
	n.output("zero := &doppler.Model{}")
	assert.Empty(t, n.complete(`zero.Trace(prompt, "layer`))
	assert.Equal(t, "2", n.output("m.Config.Layers"), "the session lives on")
}

func TestHelpAndErrorsNameTypesAsCellsDo(t *testing.T) {
	n := newNotebook(t, "cpu")
	for name, want := range map[string]string{
		"doppler.Tensor.TopK": `^func \(\*doppler.Tensor\).TopK\(k int\) \(.*\*doppler.Tensor.*\n\nTopK `,
		"doppler.Site":        `(?s)^type doppler.Site struct {\n +Name string\n.*doppler.Phase.*\(doppler.Site\).Row`,
		"doppler.Site.Layer":  `outside the layers`,
		"doppler.Phase":       `^type doppler.Phase u?int`,
		"doppler.Comparison":  `(?s)struct {\n    \w+ .*func \(\*doppler.Comparison\).String`,
		"nn.Value.MatMul":     `^func \(nn.Value\).MatMul\(.*\n\nMatMul `,
	} {
		assert.Regexp(t, want, n.help(name), name)
	}
	hidden := regexp.MustCompile(`\b(tensor|picture|figure|view|graph|display|engine)\.[A-Z]\w*`)
	for _, pkg := range symbols.Packages() {
		for name := range pkg.Symbols() {
			assert.Empty(t, hidden.FindAllString(n.help(pkg.Name+"."+name), -1), name)
		}
	}
	_, err := n.run("var x int = doppler.Range(3).Abs()")
	assert.ErrorContains(t, err, "type *doppler.Tensor")
	assert.Regexp(t, `expected +map\[string\]\*doppler.Tensor`, n.output("%vars"))
	assert.Regexp(t, `(?s)^func \(\*doppler.Model\).Chat\(prompt any.*Options: `, n.output("m.Chat"))
}

func TestATextCutByMaxTokensSaysSoOnce(t *testing.T) {
	n := newNotebook(t, "cpu")
	const limit = "prompt, doppler.MaxTokens(12), doppler.EndTokens()"
	for source, want := range map[string]int{
		"g := m.Chat(%s)": 1, "m.Chat(%s)": 1, "m.Chat(%s, doppler.Quiet())": 1, "m.Generate(%s)": 1,
		"g := m.Chat(%s, doppler.Quiet())":                                           0,
		"m.Chat(%[1]s, doppler.EndTokens(m.Chat(%[1]s, doppler.Quiet()).Tokens[0]))": 0,
	} {
		n.output(fmt.Sprintf(source, limit))
		said := 0
		for _, shown := range n.shown {
			said += strings.Count(fmt.Sprint(shown.Data[display.MIMEHTML]), "Cut off by MaxTokens(12)")
		}
		assert.Equal(t, want, said, source)
	}
}
