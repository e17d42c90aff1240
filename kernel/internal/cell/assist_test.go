package cell_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/internal/cell"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/testdata/sample"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/testdata/symbols"
)

func assistedNotebook(t *testing.T) *notebook {
	n := newNotebook(t, symbols.Packages()...)
	n.run(`// Point is a place.
type Point struct {
	// X runs east.
	X      int
	hidden string
	time.Duration
}

// Norm measures a point.
func (p *Point) Norm() int { return p.X }

// limit is the most.
const limit = 3
origin := Point{X: 4}`)
	return n
}

// at removes the mark ‸ from a cell, and returns where it was.
func at(marked string) (string, int) {
	return strings.Replace(marked, "‸", "", 1), strings.Index(marked, "‸")
}

func TestComplete(t *testing.T) {
	n := assistedNotebook(t)
	calls := sample.Calls.Load()
	for marked, want := range map[string]string{
		"strings.ToU‸":                 "ToUpper ToUpperSpecial",
		"é := strings.ToUp‸per(\"é\")": "ToUpper ToUpperSpecial",
		"slices.SortS‸":                "SortStableFunc",
		"rand.Perm‸":                   "Perm",
		"orig‸":                        "origin",
		"strc‸":                        "strconv",
		"fallt‸":                       "fallthrough",
		"origin.N‸":                    "Nanoseconds Norm",
		"origin.h‸":                    "hidden Hours",
		"strings.toupper‸":             "ToUpper ToUpperSpecial",
		"ORIG‸":                        "origin",
		"import \"Encoding/JS‸":        "encoding/json",
		"sample.New().‸":               "Level Save",
		"new(sync.Mutex).‸":            "Lock TryLock Unlock",
		"g := sample.New()\nfmt.Println(1, g.L‸":    "Level",
		"g := sample.New()\ng.‸\nx := nosuch":       "Level Save",
		"if strings.HasP‸":                          "HasPrefix",
		"for _, p := range []Point{} {\n\tif p.X‸":  "X",
		"func f(argument int) int {\n\treturn arg‸": "argument",
		"switch {\ncase origin.X‸":                  "X",
		"zebra := 1\n{ zest := 2 }\nze‸":            "zebra",
		"Point{hid‸":                                "hidden",
		"var w io.WriteC‸":                          "WriteCloser",
		"import str \"strings\"\nstr.Cut‸":          "Cut CutPrefix CutSuffix",
		"import \"encoding/js‸":                     "encoding/json",
		"\"orig‸\"":                                 "",
		"// orig‸":                                  "",
		"nosuch.‸":                                  "",
	} {
		source, cursor := at(marked)
		completion := n.Complete(source, cursor)
		var texts []string
		for _, match := range completion.Matches {
			texts = append(texts, match.Text)
			typed := source[completion.Start:cursor]
			assert.True(t, strings.HasPrefix(strings.ToLower(match.Text), strings.ToLower(typed)))
		}
		assert.Equal(t, want, strings.Join(texts, " "), marked)
		assert.Equal(t, cursor, completion.End)
	}
	assert.Equal(t, []cell.Match{{Text: "Itoa", Kind: "function", Signature: "func(i int) string"}}, n.Complete(at("strconv.It‸")).Matches)
	assert.Equal(t, calls, sample.Calls.Load(), "completion ran code")
	assert.Equal(t, "4", n.run("origin.Norm()"))
}

func TestCompleteInsideStrings(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("data", 0o755))
	for _, name := range []string{"data/Été.csv", "data/a \"b\".txt", "data/.hidden", "Dog.png"} {
		require.NoError(t, os.WriteFile(name, nil, 0o644))
	}
	n := newNotebook(t)
	n.run(`sizes := map[string]int{"wide": 1, "Wee": 2, "tall": 3}`)
	for marked, want := range map[string][]string{
		`os.Open("d‸`:           {`os.Open("data/`, `os.Open("Dog.png`},
		`os.Open("data/é‸", 1)`: {`os.Open("data/Été.csv", 1)`},
		`x := "data/‸`:          {`x := "data/a \"b\".txt`, `x := "data/Été.csv`},
		`x := "data/a \"‸`:      {`x := "data/a \"b\".txt`},
		"x := `data/a‸`":        {"x := `data/a \"b\".txt`"},
		`x := "data/.‸`:         {`x := "data/.hidden`},
		`sizes["w‸`:             {`sizes["Wee`, `sizes["wide`},
		`"absent/‸`:             nil,
		`"d\‸`:                  nil,
		`// "d‸`:                nil,
		"x := \"a\nsiz‸":        {"x := \"a\nsizes"},
		`'"'; siz‸`:             {`'"'; sizes`},
	} {
		source, cursor := at(marked)
		completion := n.Complete(source, cursor)
		var completed []string
		for _, match := range completion.Matches {
			completed = append(completed, source[:completion.Start]+match.Text+source[completion.End:])
		}
		assert.Equal(t, want, completed, marked)
	}
}

func TestAFunctionShowsItsHelp(t *testing.T) {
	n := assistedNotebook(t)
	assert.Equal(t, "func (*Point).Norm() int\n\nNorm measures a point.", n.run("origin.Norm // no call"))
	assert.Equal(t, "func twice(x int) int", n.run("func twice(x int) int { return 2 * x }\nfour := twice(2)\ntwice"))
	assert.Equal(t, "8", n.run("twice(four)"))
}

func TestInspect(t *testing.T) {
	n := assistedNotebook(t)
	for marked, want := range map[string]string{
		"strings.ToUpper‸":                "func strings.ToUpper(s string) string\n\nToUpper returns s with all Unicode letters",
		"strings.Rep‸eat(\"a\", 2)":       "Repeat returns a new string",
		"strings.Repeat(f(1), ‸":          "Repeat returns a new string",
		"new(bytes.Buffer).Len(‸)":        "Len returns the number of bytes",
		"slices.Sort(‸":                   "Sort sorts a slice of any ordered type",
		"http.Server{}.Addr‸":             "Addr optionally specifies",
		"io.Reader‸":                      "Reader is the interface that wraps",
		"strings‸":                        "import \"strings\"\n\nPackage strings implements",
		"sample.New‸":                     "func sample.New(options ...sample.Option) *sample.Gauge\n\nNew makes a gauge.",
		"sample.Gauge‸":                   "Gauge measures.",
		"sample.New().Save‸":              "Save fails for an empty name.",
		"sample.New().Level‸":             "Level is the last reading.",
		"origin‸":                         "var origin Point = {X:4 hidden:\"\" Duration:0s}",
		"origin‸ := Point{}":              "= {X:4",
		"origin.Norm‸":                    "func (*Point).Norm() int\n\nNorm measures a point.",
		"origin.X‸":                       "X runs east.",
		"Point‸":                          "    hidden string\n    Duration time.Duration\n}\n\nPoint is a place.",
		"limit‸":                          "= 3\n\nlimit is the most.",
		"len(‸":                           "The len built-in function returns the length",
		"// f is new.\nfunc f() {}\nf(‸)": "func f()\n\nf is new.",
		"func f(limit string) { limit‸ }": "var limit string",
	} {
		text, found := n.Inspect(at(marked))
		assert.True(t, found, marked)
		assert.Contains(t, text, want, marked)
	}
	for _, marked := range []string{"‸", "nosuch‸", "1 + ‸"} {
		_, found := n.Inspect(at(marked))
		assert.False(t, found, marked)
	}
}

func TestIsComplete(t *testing.T) {
	for source, want := range map[string]string{
		"": "complete", "x := 1": "complete", "func f() {\n}\nf()": "complete", "nosuch()": "complete",
		"x := 1 +": "incomplete", "fmt.": "incomplete", "x := `a": "incomplete", "/* a": "incomplete", "x := 1 + // more": "incomplete",
		"for {": "incomplete\t", "func f() {\n\tif x {\n": "incomplete\t\t", "import (": "incomplete\t", "f(1,": "incomplete\t",
		"type T struct {": "incomplete\t", "x := []int{\n\t1,\n": "incomplete\t",
		"x := )": "invalid", "}": "invalid", "1 2": "invalid", "x := \"a": "invalid", "if { ] }": "invalid",
	} {
		status, indent := cell.IsComplete(source)
		assert.Equal(t, want, status+indent, source)
	}
}

func TestVars(t *testing.T) {
	n := newNotebook(t)
	n.run(`type Loud int; func (Loud) String() string { panic("ran") }; func f() {}; const k = 1
type Ring struct{ next *Ring }
loud, text, long, table := Loud(1), "a\n", make([]float32, 1000), map[int]int{1: 1}
ring := &Ring{}; ring.next = ring
var err error`)
	assert.Equal(t, []cell.Var{
		{Name: "err", Type: "error", Value: "nil"},
		{Name: "long", Type: "[]float32", Value: "[0 0 0 0 0 0 0 0 ... 992 more]"},
		{Name: "loud", Type: "Loud", Value: "1"},
		{Name: "ring", Type: "*Ring", Value: "&{next:&...}"},
		{Name: "table", Type: "map[int]int", Value: "(length 1)"},
		{Name: "text", Type: "string", Value: `"a\n"`},
	}, n.Vars())
}

func TestQuestionsWhileACellRuns(t *testing.T) {
	n := assistedNotebook(t)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- n.Run(ctx, 2, "for { origin.X++; _ = fmt.Sprint(origin) }") }()
	for range 20 {
		assert.Len(t, n.Complete(at("origin.No‸")).Matches, 1)
		_, found := n.Inspect(at("origin‸"))
		assert.True(t, found)
		assert.Len(t, n.Vars(), 1)
	}
	cancel()
	require.EqualError(t, <-ended, "interrupted")
}
