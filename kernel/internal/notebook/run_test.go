package notebook

import (
	"context"
	"encoding/json"
	"image"
	"image/color"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/display"
	"github.com/dopplernb/dopplernb/kernel/internal/kerneltest"
	"github.com/dopplernb/dopplernb/kernel/internal/render"
)

func TestMain(m *testing.M) { kerneltest.Main(m) }

// run returns what the console showed.
func run(t *testing.T, n *Notebook, options RunOptions) (string, error) {
	var log strings.Builder
	options.Kernel, options.Console = kerneltest.Options(t), NewConsole(&log)
	err := n.Run(context.Background(), options)
	return log.String(), err
}

func outputs(t *testing.T, c cell) string {
	text, err := json.Marshal(c["outputs"])
	require.NoError(t, err)
	return string(text)
}

func TestOutputsAreSavedAsAFrontEndWouldShowThem(t *testing.T) {
	n := build(t,
		"fmt.Println(\"a\")\ntime.Sleep(60 * time.Millisecond)\nfmt.Print(\"b\")\n1i",
		"#skip-execution\nnosuch", " \n",
		"%%host\nprint gone\nclear\nupdate bar 1\nprint kept\nupdate bar 2", "%help strings.Fields")
	log, err := run(t, n, RunOptions{})
	require.NoError(t, err)
	assert.JSONEq(t, `[{"output_type": "stream", "name": "stdout", "text": ["a\n", "b"]},
		{"output_type": "execute_result", "execution_count": 1, "metadata": {}, "data": {"text/html": ["<i>complex</i>"], "text/plain": ["complex"]}}]`,
		outputs(t, n.cells[0]))
	assert.JSONEq(t, `[{"output_type": "display_data", "metadata": {}, "data": {"text/plain": ["2"]}},
		{"output_type": "stream", "name": "stdout", "text": ["kept"]}]`, outputs(t, n.cells[3]))
	assert.Regexp(t, `splits.*"metadata":\{\},"output_type":"display_data"`, outputs(t, n.cells[4]))
	assert.Equal(t, 2, n.cells[3]["execution_count"])
	assert.Contains(t, log, "[1] fmt.Println(\"a\")\n    time.Sleep")
	assert.Contains(t, log, "    1i\na\nb\ncomplex\n\n[2] %%host\n")
}

func TestAFailureKeepsTheOutputsSoFarAndNoOlderOnes(t *testing.T) {
	sources := []string{"#raises-exception\nnosuch", "fmt.Print(\"so far\")\npanic(\"broken\")", "3"}
	n := build(t, sources...)
	_, err := run(t, n, RunOptions{})
	require.ErrorContains(t, err, "cell 2 failed: ")
	assert.Regexp(t, `so far.*"evalue":"[^"]*broken`, outputs(t, n.cells[1]))
	assert.Equal(t, "[]", outputs(t, n.cells[2]))
	assert.Nil(t, n.cells[2]["execution_count"])

	n = build(t, sources...)
	_, err = run(t, n, RunOptions{AllowErrors: true})
	require.NoError(t, err)
	assert.Contains(t, outputs(t, n.cells[2]), `["3"]`)
}

func TestATimeOutEndsTheRunEvenIfErrorsAreAllowed(t *testing.T) {
	n := build(t, "%%host\nprint started\nwait", "1")
	_, err := run(t, n, RunOptions{AllowErrors: true, Timeout: time.Millisecond})
	require.EqualError(t, err, "cell 1 was stopped: it ran past the time-out of 1ms")
	assert.Contains(t, outputs(t, n.cells[0]), "Interrupted")
	assert.Equal(t, "[]", outputs(t, n.cells[1]))
}

func shown(t *testing.T, bundle display.Bundle, id string) *output {
	encoded, err := json.Marshal(bundle)
	require.NoError(t, err)
	o := &output{Type: "display_data"}
	require.NoError(t, json.Unmarshal(encoded, o))
	o.Transient.DisplayID = id
	return o
}

func TestProgressIsRedrawnOnATerminalAndLoggedOnceElsewhere(t *testing.T) {
	const erase = "\x1b[1F\x1b[J"
	for columns, want := range map[int]string{
		0: "start\n100% of all\nend\n\n",
		8: "start\n0%\n" + erase + "100% of\n" + erase + "100% of all\nend\n\n",
	} {
		var screen strings.Builder
		console := &Console{writer: &screen, columns: columns, rows: 24}
		console.output(&output{Type: "stream", Text: "start"})
		console.output(shown(t, display.Text("0%"), "bar"))
		console.output(shown(t, display.Text("100% of all"), "bar"))
		console.output(&output{Type: "stream", Text: "end"})
		console.endCell()
		assert.Equal(t, want, screen.String())
	}
}

func TestAPictureIsDrawnInHalfBlocks(t *testing.T) {
	picture := image.NewRGBA(image.Rect(0, 0, 1, 2))
	picture.Set(0, 0, color.RGBA{R: 255, A: 255})
	var screen strings.Builder
	(&Console{writer: &screen, columns: 80, coloured: true}).output(shown(t, render.Image(picture), ""))
	assert.Equal(t, "image 1×2\n\x1b[38;2;255;0;0;48;2;255;255;255m▀\x1b[0m\n", screen.String())
}

func TestProseIsSetForReading(t *testing.T) {
	var screen strings.Builder
	console := &Console{writer: &screen, columns: 14, coloured: true}
	console.markdown("# Title\nSee [the tour](a.ipynb) now.\n```go\n# f[0](x)\n```\n| A | B |\n|---|---|\n| longer | c |")
	assert.Equal(t, "\x1b[1m# Title\x1b[0m\nSee the tour\n(a.ipynb) now.\n    # f[0](x)\nA       B\nlonger  c\n\n", screen.String())
}
