package jinja

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// example is a template and what transformers' Jinja made of it. See testdata/generate.py.
type example struct {
	Name, Template, Text string
	Variables            map[string]json.RawMessage
	Fails                bool
}

func readExamples(t testing.TB) []example {
	packed, err := os.ReadFile(cmp.Or(os.Getenv("DOPPLERNB_JINJA_CASES"), "testdata/cases.json.gz"))
	require.NoError(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	var examples []example
	require.NoError(t, json.NewDecoder(reader).Decode(&examples))
	require.NotEmpty(t, examples)
	return examples
}

func (e example) render() (string, error) {
	template, err := Parse(e.Template)
	if err != nil {
		return "", err
	}
	variables := map[string]any{}
	for name, value := range e.Variables {
		variables[name] = value
	}
	return template.Render(variables)
}

func TestRendersAsTransformersDoes(t *testing.T) {
	for _, e := range readExamples(t) {
		text, err := e.render()
		if e.Fails {
			assert.Error(t, err, "%s should fail with %q", e.Name, e.Text)
		} else if assert.NoError(t, err, e.Name) {
			assert.Equal(t, e.Text, text, e.Name)
		}
	}
}

func TestRunawayTemplatesAreRefused(t *testing.T) {
	const many = "{% set ns = namespace(x=['a'], s='ab') %}{% for i in range(200) %}"
	for source, message := range map[string]string{
		"{% for a in range(99999) %}{% for b in range(99999) %}{% if a < b %}{% endif %}{% endfor %}{% endfor %}": "loop for ever",
		"{% macro f(n) %}{{ f(n) }}{% endmacro %}{{ f(1) }}":                                                      "500 deep",
		"{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}":              "loop for ever",
		many + "{% set ns.x = [ns.x, ns.x] %}{% endfor %}{{ ns.x | tojson }}":                                     "loop for ever",
		many + "{% set ns.x = [ns.x, ns.x] %}{% endfor %}{{ ns.x == ns.x }}":                                      "loop for ever",
		many + "{% set ns.x = ns.x + ns.x %}{% endfor %}":                                                         "256 MB",
		many + "{% set ns.s = ns.s | replace('', ns.s) %}{% endfor %}":                                            "256 MB",
		"{{ 'a' * 10 ** 15 }}":                         "256 MB",
		"{{ [[1]] | tojson(indent=10 ** 12) }}":        "256 MB",
		"{{ (['a' * 100000] * 100000) | join }}":       "256 MB",
		"{{ range(10 ** 9) }}":                         "at most 100000",
		"{{ 9 ** 9 ** 9 }}":                            "2**53",
		"{{ " + strings.Repeat("(", 100_000) + " }}":   "500 deep",
		"{{ 1" + strings.Repeat("+1", 100_000) + " }}": "500 deep",
		strings.Repeat("a", maxSource+1):               "the limit is",
	} {
		_, err := example{Template: source}.render()
		assert.ErrorContains(t, err, message, "%.80s", source)
	}
}

// The template finds each message's neighbours as Gemma 4's does, by scans that idle once they have found one.
func TestTenTimesTheTurnsCostTenTimesTheWork(t *testing.T) {
	const scan = `{% if not near.found %}{% set near.found = true %}{{ messages[j] }}{% endif %}{% endfor %}`
	template, err := Parse(`{% for message in messages %}` +
		`{% set near = namespace(found=false) %}{% for j in range(loop.index0 - 1, -1, -1) %}` + scan +
		`{% set near = namespace(found=false) %}{% for j in range(loop.index0 + 1, messages | length) %}` + scan + `{% endfor %}`)
	require.NoError(t, err)
	cost := func(turns int) *run {
		r := &run{start: time.Now()}
		text, err := template.render(r, map[string]any{"messages": slices.Repeat([]string{"a", "b"}, turns/2)})
		require.NoError(t, err)
		require.Equal(t, "b"+strings.Repeat("aabb", turns/2-1)+"a", text)
		return r
	}
	short, long := cost(300), cost(3000)
	assert.Less(t, long.steps, 11*short.steps)
	assert.Less(t, long.memory, 11*short.memory)
}

func TestSlowStepsRunOutOfTime(t *testing.T) {
	late := &run{start: time.Now().Add(-2 * maxTime)}
	assert.Panics(t, func() { late.step(stepsPerClockReading) })
}

func TestErrorsNameTheLineAndTheCause(t *testing.T) {
	for source, message := range map[string]string{
		"a\n{{ raise_exception('roles must alternate') }}": "line 2: roles must alternate",
		"a\n\n{% if x %}": "line 3: the template ends without {% endif %}",
		"{% if false %}\n{% elif nothing.here %}{% endif %}": "line 2: cannot take here of an undefined value (nothing)",
		"{{ 'a' | wordwrap }}":                               `the filter "wordwrap" is not supported`,
		"{% include 'other' %}":                              "{% include %} is out of place or not supported",
	} {
		_, err := example{Template: source}.render()
		assert.ErrorContains(t, err, message)
	}
}

func TestStrftime(t *testing.T) {
	when := time.Date(2024, time.July, 6, 15, 4, 9, 0, time.UTC)
	assert.Equal(t, "06 Jul 2024, Saturday July 6, 15:04:09 100%", (&run{start: time.Now()}).strftime("%d %b %Y, %A %B %-d, %H:%M:%S 100%%", when))
}

func FuzzTemplate(f *testing.F) {
	examples := readExamples(f)
	for _, e := range examples {
		if len(e.Template) < 500 {
			f.Add(e.Template)
		}
	}
	f.Fuzz(func(t *testing.T, source string) {
		text, err := example{Template: source, Variables: examples[0].Variables}.render()
		require.True(t, err == nil || text == "")
		require.LessOrEqual(t, len(text), maxMemory)
	})
}
