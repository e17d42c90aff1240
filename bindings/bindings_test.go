package bindings

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/display"
)

func TestSymbolsAreCurrent(t *testing.T) {
	const module = "github.com/dopplernb/dopplernb/"
	check := exec.Command("go", "run", module+"kernel/internal/cell/bind", "-check", module+"bindings/doppler", module+"engine/nn")
	check.Dir = "internal/symbols"
	output, err := check.CombinedOutput()
	require.NoError(t, err, "run go generate ./bindings/internal/symbols\n%s", output)
}

func TestHelpIsTheEnginesAndSaysWhereOptionsApply(t *testing.T) {
	n := newNotebook(t, "cpu")
	assert.Regexp(t, `(?s)chat template.*In a cell, Chat prints.*Options: .*\bImage,`, n.help("m.Chat("))
	assert.Regexp(t, `Options: EmbedAs, Quiet\.$`, n.help("m.Embed"))
	assert.Regexp(t, `(?s)For Chat, ChatPrompt, ChatAll,.* and\sTrainLoRA\.$`, n.help("doppler.TemplateValue"))
	assert.Contains(t, n.help("doppler.ReadImage"), "ReadImage reads a PNG")
	assert.NotRegexp(t, `error|context|OnText`, n.help("m.Generate"))
}

func TestCellsGetTheValuesOfTransformers(t *testing.T) {
	n := newNotebook(t, "cpu")
	for _, claim := range []string{
		`m.Logits(prompt).RelativeError(expected["logits"]) < 1e-4`,
		`m.Logits(m.Encode(prompt), doppler.Positions(-1)).RelativeError(expected["logits"].Take(0, []int{-1})) < 1e-4`,
		`m.Unembed(m.Trace(prompt, "pre_final_norm").Get("pre_final_norm")).RelativeError(expected["logits"]) < 1e-4`,
		`m.Trace(prompt, "*attn_probs").Get("layer.0.attn_probs").RelativeError(expected["layer.0.attn_probs"]) < 1e-4`,
		`m.Generate(prompt, doppler.Quiet(), doppler.MaxTokens(1)).Tokens[0] == expected["logits"].Select(0, -1).ArgMax()[0]`,
		`m.Decode(m.ChatPrompt([]doppler.Message{{"user", "Hi"}})) == "<bos>u: Hi\na: "`,
		`slices.Equal(m.Cache(prompt, "layer.0.k_cache").Get("layer.0.k_cache").Shape(), []int{23, 1, 6})`,
		`m.Lens(prompt).Next.At(1, 3) == m.Logits(prompt).Softmax(-1).At(3, m.Encode(prompt)[4])`,
		`m.Lens(prompt).Probabilities.Select(0, 1).Max(-1).
			RelativeError(expected["logits"].Softmax(-1).Max(-1)) < 1e-4`,
		`slices.Equal(m.Lens(prompt).Top.Select(0, 1).Select(1, 0).Ints(), expected["logits"].ArgMax())`,
		`slices.Equal(doppler.Range(4).Reshape(2, 2).Div(2).Float64s(), []float64{0, 0.5, 1, 1.5})`,
		`m.Weight(m.WeightNames()[0]).Dim(0) == m.Config.Vocabulary`,
	} {
		assert.Equal(t, "true", n.output(claim), claim)
	}
}

func TestGeneratedTextIsShownOnce(t *testing.T) {
	n := newNotebook(t, "cpu")
	const generate = `m.Generate(prompt, doppler.MaxTokens(12), doppler.EndTokens()%s)`
	assert.Empty(t, n.output("g := "+fmt.Sprintf(generate, ", doppler.Quiet()")))
	text := n.output(`fmt.Print(g.Text, "|")`)
	text = strings.TrimSuffix(text, "|")
	require.NotEmpty(t, text)

	assert.Equal(t, text, n.output("g = "+fmt.Sprintf(generate, "")), "it streams")
	assert.Equal(t, text, n.output("g"), "a later cell shows it")
	asLastExpression := n.output(fmt.Sprintf(generate, ""))
	assert.Equal(t, 1, strings.Count(asLastExpression, text))
	assert.Contains(t, asLastExpression, "12 new tokens")
}

func TestFailuresEndTheCellAndTryReturnsThem(t *testing.T) {
	n := newNotebook(t, "cpu")
	n.output(`wrong := m.With(doppler.Add("layer.1.o_proj", doppler.Noise(1, m.Config.Width)))`)
	for call, message := range map[string]string{
		`m.Logits([]int{67})`:                                                    "67",
		`m.Logits(prompt, doppler.TopK(1))`:                                      "does not apply",
		`m.Trace(prompt, "logits").Get("logit")`:                                 "logit",
		`m.Generate(prompt, doppler.Quiet()).Trace.Names()`:                      "Keep(pattern)",
		`doppler.Compare(m, wrong, prompt).Require()`:                            "layer.1.o_proj",
		`doppler.Compare(m, nil, prompt)`:                                        "got nil",
		`doppler.Range(3).Add(doppler.Range(2))`:                                 "shapes [3] and [2]",
		`doppler.Range(3).Save(folder + "/absent/x.npy")`:                        "absent/x.npy",
		`doppler.Draw(m).Save(folder + "/card.jpg")`:                             "must end in .png",
		`doppler.Plot(doppler.Range(3), doppler.Labels{Max: "1"})`:               "must be finite numbers",
		`doppler.Highlight(nil, doppler.Range(3), doppler.Labels{})`:             "shape [3] for 0 tokens",
		`doppler.Draw(3)`:                                                        "no figure for a value of type int",
		`doppler.Assert(1 > 2, "%d is too small", 1)`:                            "1 is too small",
		`doppler.HeatMap(doppler.Full(0), doppler.Labels{})`:                     "a vector or a matrix",
		`doppler.HeatMap(doppler.Range(3), doppler.Labels{Min: 1, Max: 0})`:      "must rise",
		`doppler.Table([]string{"a"}, [][]any{{1, 2}})`:                          "row 0 has 2 values",
		`m.TopTokens(doppler.Range(3), 1)`:                                       "vocabulary of 67",
		`m.Trace(prompt, "*q_rope").Attention("layer.0.q_rope")`:                 "not an attention map",
		`m.Trace(prompt, "*probs").Attention("layer.0.attn_probs", 5)`:           "has 5 heads, and no head 5",
		`doppler.Plot(doppler.Range(3), doppler.Labels{Columns: []string{"a"}})`: "do not fit shape [3]",
	} {
		printed, err := n.run(call + "\nfmt.Println(`went on`)")
		assert.ErrorContains(t, err, message, call)
		assert.NotContains(t, printed, "went on", call)
		assert.Contains(t, n.output("fmt.Println(doppler.Try(func() { "+call+" }))"), message, call)
	}
	assert.Equal(t, "true", n.output(`doppler.Try(func() { m.Logits(prompt) }) == nil`))
}

func TestTryLetsStopAndBugsThrough(t *testing.T) {
	n := newNotebook(t, "cpu")
	n.output(fmt.Sprintf("func stop() { fmt.Print(%q); <-doppler.Context().Done() }", pressStop))
	for source, name := range map[string]string{
		`for { doppler.Try(func() { stop(); m.Logits(prompt) }) }`: "Interrupted",
		`doppler.Try(func() { var x *doppler.Tensor; x.Shape() })`: "Panic",
	} {
		_, err := n.run(source)
		var failed *failure
		require.ErrorAs(t, err, &failed)
		assert.Equal(t, name, failed.Name, source)
	}
}

func TestDisplays(t *testing.T) {
	n := newNotebook(t, "cpu")
	n.output(`logits := m.Logits(prompt)
		top := strings.NewReplacer(" ", "·", "\n", "\\n").Replace(m.Pieces(expected["logits"].Select(0, -1).ArgMax())[0])
		t := m.Trace("Hi <", "layer.*")
		poisoned := m.With(doppler.Patch("layer.1.ffn_up", func(x *doppler.Tensor, at doppler.Site) *doppler.Tensor { return x.Mul(math.NaN()) }))`)
	top := n.output("fmt.Print(top)")
	for _, c := range []struct{ value, mime, text string }{
		{`doppler.NewTensor([]float32{1, float32(math.NaN()), -5, 1}, 2, 2)`, display.MIMEPNG,
			`Tensor \[2 2\] with 1 NaN\nmin -5, max 1, mean -1, std 2.83; largest magnitude at \[1 0\]\nfirst NaN at \[0 1\]`},
		{`doppler.Noise(1, 1, 70, 3, 4)`, display.MIMEPNG, `Tensor \[1 70 3 4\]`},
		{`doppler.Full(math.Inf(1), 100)`, display.MIMEPNG, `with 100 Inf`},
		{`doppler.Range(4).Sum()`, display.MIMEHTML, `^Tensor \[\]: 6$`},
		{`doppler.Range(0)`, display.MIMEHTML, `^Tensor \[0\]: \[\]$`},
		{`m`, display.MIMEHTML, `5 heads of size 6, 1 in the cache`},
		{`poisoned.Trace("Hi", "layer.*")`, display.MIMEHTML, `layer.1.ffn_up +\[3 21\] .* 63 NaN`},
		{`t.Attention("layer.0.attn_probs", -1)`, display.MIMEPNG,
			`head 4, largest by \[query, key\]: 1 at \[0 <bos>, 0 <bos>\]`},
		{`m.TopTokens(logits.Select(0, -1), 3)`, display.MIMEHTML, `probability\n\Q` + top + `\E `},
		{`m.TopTokens(logits, 2)`, display.MIMEHTML, `\n22 +\Q` + top + `\E `},
		{`m.LogitLens(prompt, doppler.Positions(-1))`, display.MIMEHTML,
			`after +22 1\nlayer.0 .*\nlayer.1 +\Q` + top + `\E \d+%$`},
		{`t.Get("layer.1.q_rope")`, display.MIMEPNG, `^layer.1.q_rope \[5 5 6\]`},
		{`doppler.Highlight(t.Pieces, doppler.Range(5), doppler.Labels{})`, display.MIMEPNG, `3 at 3 ·, 2 at 2 i,`},
		{`doppler.Highlight(t.Pieces, doppler.Range(4), doppler.Labels{Min: 1})`, display.MIMEPNG,
			`^Clipped: 1 value below Min 1\.\n.*2 at 3 ·, 1 at 2 i,`},
		{`doppler.Plot(doppler.Range(4), doppler.Labels{Min: 0, Max: float32(1.5)})`, display.MIMEPNG,
			`^Clipped: 2 values above Max 1.5\.\n`},
		{`doppler.HeatMap(doppler.Range(4), doppler.Labels{Max: -0.5})`, display.MIMEPNG, `4 values above Max -0.5`},
		{`doppler.HeatMap(doppler.Range(8).Reshape(2, 2, 2), doppler.Labels{Facets: []string{"a", " a"}, Max: 9})`,
			display.MIMEPNG, `\n·a, largest by \[row, column\]: 7 at \[1, 1\]`},
		{`doppler.Plot(doppler.Range(4).Reshape(2, 1, 2), doppler.Labels{XValues: doppler.Range(2).Exp()})`,
			display.MIMEPNG, `1 chart: 2 points, from 2 to 3`},
		{`doppler.Scatter(doppler.Range(3), doppler.Range(3), doppler.Labels{Groups: []string{"a", "b", "a"}})`,
			display.MIMEPNG, `a: 2 points, from 0 to 2\nb: 1 point`},
		{`m.Probe(prompt, "[{\"stage\": \"layer_out\", \"layers\": [1], \"dims\": [2]}]")`, display.MIMEHTML, `layer.1.layer_out +0 +\[2\]`},
		{`doppler.HeatMap(doppler.Range(4).Reshape(2, 2), doppler.Labels{Rows: []string{"a", "b"}})`, display.MIMEPNG, `3 at \[b, 1\]`},
		{`doppler.Plot(doppler.Range(4).Reshape(2, 2), doppler.Labels{Rows: []string{"a", "b"}})`, display.MIMEPNG, `b: 2 points, from 2 to 3`},
		{`doppler.Table([]string{"name", "size"}, [][]any{{"a", 1.0 / 3}})`, display.MIMEHTML, `^name    size\na     0.3333$`},
		{`doppler.Compare(m, m, prompt)`, display.MIMEPNG, `agree`},
		{`doppler.Compare(m, poisoned, prompt)`, display.MIMEPNG, `layer.1.ffn_up`},
		{`m.Profile(prompt)`, display.MIMEHTML, `decode +lm_head`},
		{`m.Bench(doppler.PromptTokens(9), doppler.MaxTokens(3))`, display.MIMEHTML, `prefill +9 `},
	} {
		assert.Regexp(t, c.text, n.output(c.value), c.value)
		require.Len(t, n.shown, 1, c.value)
		assert.Contains(t, n.shown[0].Data, c.mime, c.value)
		assert.Equal(t, "true", n.output(`doppler.Draw(`+c.value+`).Save(folder + "/a.png")
			saved, _ := os.ReadFile(folder + "/a.png")
			bytes.HasPrefix(saved, []byte("\x89PNG"))`), c.value)
	}
	assert.Equal(t, "<nil>", n.output("var x *doppler.Tensor\nx"))
}
