package bindings

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStudiesInCells(t *testing.T) {
	n := newNotebook(t, "cpu")
	n.output(`prompts, metric := [][]int{{1, 2}, {3, 4}}, doppler.Logit([]int{5})
		func count(corpus any) (traces int) {
			for range m.TraceEach(corpus, "embed_out") {
				traces++
			}
			return traces
		}
		loss := func(b *nn.Builder, x nn.Value) nn.Value { return x.MatMul(b.Weight("w")) }
		weights, batches := nn.Weights{"w": doppler.Noise(1, 3, 1)}, []*doppler.Tensor{doppler.Noise(2, 4, 3)}`)
	for _, c := range [][2]string{
		{`count(slices.Values(prompts))`, `^2$`},
		{`count(slices.Values([]string{"a"}))`, `^1$`},
		{`count(slices.Values([][]doppler.Message{{{"user", "Hi"}}}))`, `^1$`},
		{`doppler.Train(loss, weights, slices.Values(batches), doppler.Quiet()).Losses.Len()`, `^1$`},
		{`fmt.Println(doppler.Try(func() { m.TraceAll([]doppler.Message{}, "logits") }))`, `not \[\]Message$`},
		{`metric.At(0)`, `^Logit\(\[5\]\)\.At\(0\)$`},
		{`doppler.Zero()`, `^Zero\(\)$`},
		{`doppler.Heads(1)`, `^the option Heads, for Edit`},
		{`m.With(doppler.Edit("*.attn_out", doppler.Zero(), doppler.Heads(1)))`,
			`edit +\*.attn_out: Zero\(\), Heads\(1\)`},
		{`m.PatchEach(prompts, doppler.Zero(), "layer.*.attn_out", metric, doppler.By("position"), doppler.Quiet())`,
			`Mean change in Logit over 2 prompts, at attn_out`},
		{`m.LogitParts(prompts, metric, doppler.Quiet())`, `Mean Logit over 2 prompts: \S+, the sum of \d+ parts`},
		{`m.GenerateAll(prompts, doppler.MaxTokens(1), doppler.Quiet())`, `prompt # +new text +new tokens +ended by`},
	} {
		assert.Regexp(t, c[1], n.output(c[0]), c[0])
	}
}

func TestASweepsLabelsAreTrueOfEveryPrompt(t *testing.T) {
	n := newNotebook(t, "cpu")
	n.output(`func swept(at doppler.Option) *doppler.Sweep {
			return m.PatchEach([]string{"Hi a", "Ho  ba"}, doppler.Zero(), "layer.0.attn_out", doppler.Logit([]int{5}),
				doppler.By("position"), at, doppler.Quiet())
		}`)
	for at, want := range map[string]string{
		`doppler.Positions(-2, -1)`:                      "-2|-1 a",
		`doppler.Positions(1, 2)`:                        "1 H|2",
		`doppler.PositionsEach([][]int{{1, 3}, {2, 4}})`: "each[0]|each[1]  ",
	} {
		assert.Equal(t, want+"|", n.output(`fmt.Print(strings.Join(swept(`+at+`).Labels, "|"), "|")`), at)
	}
	assert.Regexp(t, `at \[0, -2\]`, n.output(`swept(doppler.Positions(-2, -1))`))
}
