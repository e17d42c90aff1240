package surface

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	definitions = `
		type Model struct { Width int; Parts []part }
		func (*Model) Close() error
		func (*Model) seal()
		type part struct { Name string }
		type Stats struct { base; Tokens int }; type base struct { Rate float64 }
		func (Stats) String() string
		type Subject interface { seal() }`
	aliases   = "type (Model = inner.Model; Stats = inner.Stats; Subject = inner.Subject)"
	functions = `
		type Option func()
		const Limit = 0.5
		func Load(source string) (*Model, Stats)`
)

// flatten takes the bodies of an internal package, and of the promised one that imports it.
func flatten(t *testing.T, inner, outer string) string {
	positions := token.NewFileSet()
	loaded := byPath{}
	for _, pkg := range [][2]string{
		{"m/inner", "package inner\n" + inner},
		{"m/engine", "package engine\nimport \"m/inner\"\n" + outer},
	} {
		file, err := parser.ParseFile(positions, pkg[0], pkg[1], 0)
		require.NoError(t, err)
		config := types.Config{Importer: loaded, IgnoreFuncBodies: true}
		loaded[pkg[0]], err = config.Check(pkg[0], positions, []*ast.File{file}, nil)
		require.NoError(t, err)
	}
	flat, err := Flatten("m", loaded["m/engine"])
	require.NoError(t, err)
	return flat
}

func TestChangesAreJudgedAlikeBehindAnAlias(t *testing.T) {
	released := flatten(t, "", definitions+functions)
	for name, change := range map[string]struct{ from, to, want string }{
		"nothing":           {"", "", ""},
		"a new field":       {"Width int;", "Width, Depth int;", ""},
		"a new function":    {"const Limit", "func Save(*Model)\nconst Limit", ""},
		"a hidden name":     {"part", "piece", ""},
		"another seal":      {"seal()", "mark(int)", ""},
		"new generics":      {"const Limit", newGenerics + "const Limit", ""},
		"no function":       {"func Load", "func load", "Engine_Load: removed"},
		"options":           {"source string", "source string, _ ...Option", "Engine_Load: changed"},
		"a constant":        {"0.5", "0.25", "Engine_Limit: value changed"},
		"no field":          {"Width int;", "", "Engine_Model.Width: removed"},
		"a field's type":    {"Width int", "Width int64", "Engine_Model.Width: changed"},
		"a field's field":   {"Name string", "", "Name: removed"},
		"no promoted field": {"Rate float64", "", "Engine_Stats.Rate: removed"},
		"a sunken field":    {"Tokens int }; type base struct {", "}; type base struct { Tokens int;", "Tokens: removed"},
		"no method":         {"Close", "close", "Close: removed"},
		"a receiver":        {"(Stats) String", "(*Stats) String", "String: removed"},
		"comparability":     {"Tokens int", "Tokens int; hidden []int", "old is comparable, new is not"},
		"an interface":      {"func (*Model) seal()", "", "ImplementsEngine_Subject: removed"},
	} {
		t.Run(name, func(t *testing.T) {
			edit := strings.NewReplacer(change.from, change.to).Replace
			require.Contains(t, definitions+functions, change.from)
			inPlace := flatten(t, "", edit(definitions+functions))
			moved := flatten(t, edit(definitions), edit(aliases+functions))
			for _, current := range []string{inPlace, moved} {
				broken, err := Incompatible(released, current)
				require.NoError(t, err)
				if change.want == "" {
					assert.Empty(t, broken)
				} else {
					assert.Contains(t, strings.Join(broken, "\n"), change.want)
				}
			}
		})
	}
}

const newGenerics = `
	type List[E any] struct { Items []E }
	func (List[X]) All() func(func(X) bool) { panic(0) }
	func Each[P ~string | []int](prompts <-chan P) List[P] { panic(0) }
`
