package cell_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/dopplernb/dopplernb/kernel/internal/cell"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/testdata/symbols"
)

func TestReports(t *testing.T) {
	for _, c := range []struct{ name, cells, kind, report string }{
		{"undefined", "1 ⏎ func f() {}\n\tx := \"é\" + nosuch", cell.CompileError,
			"cell 2, line 2: undefined: nosuch\n    \tx := \"é\" + nosuch\n    \t           ^"},
		{"errors in the order typed", "func f() int {}\nvar s string = 1", cell.CompileError,
			"cell 1, line 1: missing return\n    func f() int {}\n                  ^\n" +
				"cell 1, line 2: cannot use 1 (untyped int constant) as string value in variable declaration\n    var s string = 1\n                   ^"},
		{"unfinished", "a := fmt.\n", cell.CompileError,
			"cell 1, line 1: expected selector or type assertion, found the end of the cell\n    a := fmt.\n             ^"},
		{"stray brace", "x := 1\n}; func f() {", cell.CompileError, "cell 1, line 2: this '}' closes nothing\n    }; func f() {\n    ^"},
		{"line directive", "//line x.go:50\nnosuch", cell.CompileError, "cell 1, line 2: undefined: nosuch\n    nosuch\n    ^"},
		{"index", "func at(xs []int, i int) int {\n\tfmt.Sprint(i)\n\treturn xs[i]\n} ⏎ x := 1\nat(nil, x)", cell.Panic,
			"panic: runtime error: index out of range [1] with length 0\ncell 1, line 3, in at\n    return xs[i]\ncell 2, line 2\n    at(nil, x)"},
		{"through a callback and a method", "type T struct{}\nfunc (*T) M() { panic(io.EOF) }\nslices.SortFunc([]int{1, 2}, func(a, b int) int {\n\tnew(T).M()\n\treturn 0\n})", cell.Panic,
			"panic: EOF\ncell 1, line 2, in T.M\n    func (*T) M() { panic(io.EOF) }\ncell 1, line 4, in a function literal\n    new(T).M()\n" +
				"cell 1, line 3\n    slices.SortFunc([]int{1, 2}, func(a, b int) int {"},
		{"with an error of the cell's", "type E struct{}\nfunc (E) Error() string { return fmt.Sprint(1) }\nfunc f() { panic(E{}) }\nf()", cell.Panic,
			"panic: 1\ncell 1, line 3, in f\n    func f() { panic(E{}) }\ncell 1, line 4\n    f()"},
		{"method through an alias", "type T int ⏎ type A = T; func (A) M() {}", cell.CompileError,
			"cell 2, line 1: cannot add this method to T: name the type itself, and declare it again if it no longer compiles\n" +
				"    type A = T; func (A) M() {}\n                         ^"},
		{"in a deferred call", "defer func() {\n\tpanic(1)\n}()\nfmt.Sprint()\n0;", cell.Panic,
			"panic: 1\ncell 1, line 2, in a function literal\n    panic(1)\ncell 1, line 1\n    defer func() {"},
		{"in compiled code", "n := -1\nstrings.Repeat(\"a\", n)", cell.Panic,
			"panic: strings: negative Repeat count\ncell 1, line 2\n    strings.Repeat(\"a\", n)"},
		{"raised by a package", "\nsample.Fail(\"no such model\")", cell.Failure, "no such model\ncell 1, line 2\n    sample.Fail(\"no such model\")"},
		{"dropped by a statement", "g := sample.New()\ng.Save(\"\")\n1", cell.Failure, "no name to save under\ncell 1, line 2\n    g.Save(\"\")"},
		{"cancelled in a package", "sample.Cancelled()", cell.Interrupted, "interrupted\ncell 1, line 1\n    sample.Cancelled()"},
		{"exit", "defer func() { recover(); panic(1) }()\nos.Exit(3)", cell.Failure, "exit status 3\ncell 1, line 2\n    os.Exit(3)"},
		{"fatal log", `log.New(io.Discard, "", 0).Fatal()`, cell.Failure, "exit status 1\ncell 1, line 1\n    log.New(io.Discard, \"\", 0).Fatal()"},
	} {
		t.Run(c.name, func(t *testing.T) {
			n, cells := newNotebook(t, symbols.Packages()...), strings.Split(c.cells, " ⏎ ")
			n.run(cells[:len(cells)-1]...)
			failure := n.fail(cells[len(cells)-1])
			assert.Equal(t, c.kind, failure.Name)
			assert.Equal(t, c.report, report(failure))
			assert.Equal(t, "2", n.run("1 + 1"))
		})
	}
}

func TestRefusals(t *testing.T) {
	for source, message := range map[string]string{
		`import "example.com/other"`:                      `package "example.com/other" is not built into this kernel`,
		`weak.Make(new(1))`:                               "weak.Make is not available in cells",
		`var n sql.Null[int]; n.Scan(1)`:                  "Scan is not available in cells",
		"x := 1; func x() {}":                             "x redeclared in this cell",
		"type T int; func (T) M() {}; func (T) M() {}":    "already declared at cell 1:1:22",
		"func f(" + strings.Repeat("int, ", 127) + ") {}": "127 parameters, results and captured variables, and the limit is 126",
		"init := 1": "cannot declare init",
		"type I interface{ Next() interface{ I } }; var i I": "anonymous interface refers to itself",
		"func f()":                "missing function body",
		"func (time.Time) M() {}": "cannot define new methods on non-local type",
		"1 + 1; 2":                "is not used",
		"1 << 100":                "overflows",
		"slices.Sort":             "cannot infer S",
		"strings":                 "undefined: strings",
		"func f[T any]() { unused := 1; f[[]T]() }":        "instantiation cycle",
		`func f() error { x := 1; return "invalid type" }`: "cannot use",
	} {
		failure := newNotebook(t).fail(source)
		assert.Equal(t, cell.CompileError, failure.Name, source)
		assert.Contains(t, failure.Message, "cell 1, line 1: ", source)
		assert.Contains(t, failure.Message, message, source)
	}
}

func TestFailedCellsLoseNothing(t *testing.T) {
	n := newNotebook(t)
	n.run(`import r "math/rand/v2"; type T int; func (T) M() int { return 1 }; func f() int { return 1 }; x := 1`)
	const redefinitions = `import r "strings"; type T string; func (T) M() int { return 2 }; func f() int { return 2 }; x := "s"; ghost := 1; `
	assert.Contains(t, n.fail(redefinitions+"nosuch()").Message, "undefined: nosuch")
	assert.Contains(t, n.fail(redefinitions+"weak.Make(&x)").Message, "not available") // refused after it has passed the checker
	assert.Equal(t, "3", n.run("x + f() + T(0).M() + r.IntN(1)"))
	assert.Contains(t, n.fail("ghost").Message, "undefined: ghost")

	assert.Equal(t, cell.Panic, n.fail(`kept := 2; x := []int{}[x]; late := 3`).Name)
	assert.Equal(t, cell.Panic, n.fail(`x := []string{}[x]`).Name)
	assert.Equal(t, cell.Panic, n.fail("var kept, ghost = 5, 6\nvar x = []string{}[kept]").Name)
	assert.Equal(t, []cell.Var{{Name: "kept", Type: "int", Value: "2"}, {Name: "x", Type: "int", Value: "1"}}, n.Vars())
}

func TestFunctionsFollowANameThatAFailedCellDidNotDefine(t *testing.T) {
	n := newNotebook(t)
	n.run("x := 1; const k = 2; func f() int { return k }; func all() string { return fmt.Sprint(x, k, f()) }")
	assert.Equal(t, cell.Panic, n.fail(`panic(0); x := "s"; k := 0; f := func() int { return 0 }`).Name)
	assert.Equal(t, "5 2 2", n.run("x = 5; all()"))
	assert.Equal(t, "5 3 3", n.run("const k = 3; all()"))
	assert.Empty(t, n.warnings.String())
}

func TestGenericCodeThatNoLongerCompiles(t *testing.T) {
	n := newNotebook(t)
	n.run("x := 1; func f() int { return 1 }; func g[T any]() int { return f() }; func h[T any]() int { return x }", `func f(int) {}; x := "s"`)
	assert.Contains(t, n.fail("g[int]()").Message, "generic code still calls this f, which has been replaced")
	assert.Contains(t, n.fail("h[int]()").Message, "a variable x that has been replaced")
	assert.Equal(t, "5", n.run("func f() int { return 2 }; x := 3; g[int]() + h[int]()"))
}
