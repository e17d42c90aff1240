package notebook

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// untidy has a byte-order mark, CRLF, both forms of source, missing and repeated ids, and fields that nothing knows.
const untidy = "\uFEFF{\r\n" + `"nbformat": 4, "nbformat_minor": 2, "metadata": {"mine": {"big": 12345678901234567890, "ratio": 1.50}}, "cells": [
	{"cell_type": "markdown", "id": "same", "source": "# <Title>\r\ntext", "attachments": {"a.png": {"image/png": "AA=="}}, "outputs": []},
	{"cell_type": "code", "id": "same", "source": ["x := 1\r\n", "x"], "metadata": {"mine": [1]}},
	{"cell_type": "raw", "id": "not valid!"}]}` + "\r\n"

func encode(t testing.TB, n *Notebook) string {
	var text strings.Builder
	require.NoError(t, n.encode(&text))
	return text.String()
}

func TestNotebooksAreReadAsPeopleSaveThem(t *testing.T) {
	n, err := parse([]byte(untidy))
	require.NoError(t, err)
	assert.Equal(t, "x := 1\nx", n.cells[1].source())
	text := encode(t, n)
	assert.Contains(t, text, `"big": 12345678901234567890,`)
	assert.Contains(t, text, `"ratio": 1.50`)
	assert.Contains(t, text, "<Title>")
	for index, name := range map[int]string{1: "second", 2: "third"} {
		id := n.cells[index]["id"].(string)
		assert.Len(t, id, 36)
		text = strings.Replace(text, id, name, 1)
	}
	assert.JSONEq(t, `{"nbformat": 4, "nbformat_minor": 5, "metadata": {"mine": {"big": 12345678901234567890, "ratio": 1.5}}, "cells": [
		{"cell_type": "markdown", "id": "same", "metadata": {}, "source": ["# <Title>\r\n", "text"], "attachments": {"a.png": {"image/png": "AA=="}}},
		{"cell_type": "code", "id": "second", "metadata": {"mine": [1]}, "source": ["x := 1\r\n", "x"], "outputs": [], "execution_count": null},
		{"cell_type": "raw", "id": "third", "metadata": {}, "source": []}]}`, text)
}

func TestWhatIsNotANotebookIsExplained(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "empty or cut short",
		`{"cells": [`:                           "empty or cut short",
		"{\n\"cells\": [\n<<<<<<< HEAD":         "line 3",
		`[]`:                                    "not a JSON object",
		`null`:                                  `no list of "cells"`,
		`{"cells": []} {}`:                      "text follows",
		`{"nbformat": 3, "worksheets": []}`:     "nbformat is 3",
		`{"cells": [7]}`:                        "cell 1 of the file: cell_type",
		`{"cells": [{"cell_type": "heading"}]}`: "cell_type is heading",

		`{"cells": [{"cell_type": "code", "source": [1]}]}`: "source is neither",
	} {
		_, err := parse([]byte(text))
		require.ErrorContains(t, err, want, text)
	}
	n, err := parse([]byte(`{"cells": [], "metadata": {"kernelspec": {"name": "python3"}, "language_info": {"name": "python"}}}`))
	require.NoError(t, err)
	require.ErrorContains(t, n.CheckLanguage(), "language is python")
}

// build makes a notebook of code cells. A cell may start with a line "#tag".
func build(t *testing.T, sources ...string) *Notebook {
	var cells []object
	for _, source := range sources {
		tags := []string{}
		if tagged, isTagged := strings.CutPrefix(source, "#"); isTagged {
			var tag string
			tag, source, _ = strings.Cut(tagged, "\n")
			tags = append(tags, tag)
		}
		stale := []object{{"output_type": "stream", "name": "stdout", "text": "stale"}}
		cells = append(cells, object{"cell_type": "code", "source": source, "metadata": object{"tags": tags}, "outputs": stale, "execution_count": 9})
	}
	data, err := json.Marshal(object{"cells": cells})
	require.NoError(t, err)
	n, err := parse(data)
	require.NoError(t, err)
	return n
}

func TestParametersAreQuotedByTheirDeclaration(t *testing.T) {
	const parameters = "#parameters\nimport (\n\t\"time\"\n)\n%env A=b\nmodel, steps := \"a/\" + name, 3\nvar (\n\tprompt string\n\twait = time.Second\n)\nconst fixed = 1"
	n := build(t, "name := \"b\"", parameters, "#injected-parameters\nsteps = 1", "steps")
	require.NoError(t, n.SetParameters([]string{"model=42", "steps=2*4", `prompt=say "a=b"` + "\n", "wait=2 * time.Minute"}))
	require.Len(t, n.cells, 4)
	assert.Equal(t, "// Parameters\nmodel = \"42\"\nsteps = 2*4\nprompt = \"say \\\"a=b\\\"\\n\"\nwait = 2 * time.Minute", n.cells[2].source())

	for assignment, want := range map[string]string{
		"step=1": "does not declare step; it has: fixed, model, prompt, steps, wait", "steps": "name=value",
		"steps=": "not a Go expression", "steps=1; os.Exit(0)": "not a Go expression", "fixed=2": "is a constant",
	} {
		require.ErrorContains(t, n.SetParameters([]string{assignment}), want)
	}
	require.ErrorContains(t, build(t, "x := 1").SetParameters([]string{"x=2"}), "tagged `parameters`")
}

func TestParametersAreFoundAmongAllThatACellMayHold(t *testing.T) {
	n := build(t, "#parameters\nfunc f() int { return 1 }\n!echo a \\\n  b\nprompt := `one\nimport two`\nsteps := f()")
	require.NoError(t, n.SetParameters([]string{"prompt=a b", "steps=2"}))
	assert.Equal(t, "// Parameters\nprompt = \"a b\"\nsteps = 2", n.cells[1].source())

	n = build(t, "#parameters\nsteps := 1\n"+strings.Repeat("def f(): pass\n", 20))
	require.ErrorContains(t, n.SetParameters([]string{"steps=2"}), "parameters cell is not valid Go")
}

func TestCheckingADestinationChangesNothing(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "out.ipynb")
	require.NoError(t, CheckWritable(path))
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	assert.Empty(t, entries)
	require.ErrorContains(t, CheckWritable(filepath.Join(path, "deeper.ipynb")), "no such file")
	require.ErrorContains(t, CheckWritable(folder), "not a regular file")
}

// Whatever is accepted is written in a form that reads back as itself.
func FuzzParse(f *testing.F) {
	f.Add([]byte(untidy))
	f.Add([]byte(`{"cells": [{"cell_type": "code", "source": "a, b := 1\nvar c string\n}", "metadata": {"tags": ["parameters", {}]}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		n, err := parse(data)
		if err != nil {
			return
		}
		_ = n.SetParameters([]string{"a=1"}) // it may refuse, but not panic
		first := encode(t, n)
		again, err := parse([]byte(first))
		require.NoError(t, err)
		require.Equal(t, first, encode(t, again))
	})
}
