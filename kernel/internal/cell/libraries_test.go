package cell_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/txtar"

	"github.com/dopplernb/dopplernb/kernel/internal/cell"
)

// save writes a file under the working folder.
func save(t *testing.T, name, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(t, os.WriteFile(name, []byte(text), 0o644))
}

// notebookInFolder starts a session in an empty working folder.
func notebookInFolder(t *testing.T) *notebook {
	folder := filepath.Join(t.TempDir(), "my study (2)")
	require.NoError(t, os.Mkdir(folder, 0o755))
	t.Chdir(folder)
	return newNotebook(t)
}

// freshWarnings returns the warnings since the last call.
func (n *notebook) freshWarnings() string {
	n.warnings.mutex.Lock()
	defer n.warnings.mutex.Unlock()
	defer n.warnings.buffer.Reset()
	return n.warnings.buffer.String()
}

// TestLibrariesMatchGoRun runs each program with the go command, and as a cell that imports its packages as source.
func TestLibrariesMatchGoRun(t *testing.T) {
	requirements, err := os.ReadFile("../../../go.mod")
	require.NoError(t, err)
	sums, err := os.ReadFile("../../../go.sum")
	require.NoError(t, err)
	for _, name := range []string{"program", "gonum"} {
		t.Run(name, func(t *testing.T) {
			archive, err := txtar.ParseFile("testdata/libraries/" + name + ".txtar")
			require.NoError(t, err)
			n := notebookInFolder(t)
			saveAll := func(edit func(string) string) {
				for _, file := range archive.Files {
					save(t, file.Name, edit(string(file.Data)))
				}
			}
			runMain := func() string {
				program, err := os.ReadFile("main.go")
				require.NoError(t, err)
				n.run(string(program))
				return n.printed()
			}
			save(t, "go.mod", strings.Replace(string(requirements), "github.com/dopplernb/dopplernb", "zoo", 1))
			save(t, "go.sum", string(sums))
			saveAll(func(text string) string { return text })
			expected, err := exec.CommandContext(t.Context(), "go", "run", ".").CombinedOutput()
			require.NoError(t, err, string(expected))
			require.Equal(t, string(expected), runMain(), "by the module's path")

			// Every file changes, so every package starts again.
			saveAll(func(text string) string {
				if strings.HasPrefix(text, "package main") {
					return strings.ReplaceAll(text, `"zoo/`, `"./`)
				}
				return "\uFEFF" + strings.NewReplacer(`"zoo/`, `"../`, "\n", "\r\n").Replace(text)
			})
			require.NoError(t, os.Remove("go.mod"))
			require.Equal(t, string(expected), runMain(), "by relative paths, as saved on Windows")
			assert.Empty(t, n.freshWarnings())
		})
	}
}

func TestGonumImportsItself(t *testing.T) {
	n := newNotebook(t)
	assert.Equal(t, "-2 | 2 | 3", n.run(`func all() (float64, float64, float64) {
		return math.Round(mat.Det(mat.NewDense(2, 2, []float64{1, 2, 3, 4}))),
			stat.Mean([]float64{1, 3}, nil), floats.Sum([]float64{1, 2})
	}
	all()`))
	// Notebooks that had these names before still do.
	assert.Equal(t, "true", n.run(`func isFolder() bool { stat, _ := os.Stat("."); return stat.IsDir() }`,
		`mat := image.Pt(1, 2); isFolder() && mat.X == 1`))
}

const counterSource = `package lib

import "fmt"

const Step = 1

var Starts int

func init() { Starts++; fmt.Println("init") }

// Counter counts.
type Counter struct{ n int }

func New() *Counter { return &Counter{} }

func (c *Counter) Add() int { c.n += Step; return c.n }

func Greet() string { return "hello" }

func Twice[T any](x T) []T { return []T{x, x} }

type Box[T any] struct{ Value T }

func (b Box[T]) Label() string { return "box" }
`

func edited(replacements ...string) string {
	return strings.NewReplacer(replacements...).Replace(counterSource)
}

func TestEditsReachEarlierCells(t *testing.T) {
	n := notebookInFolder(t)
	save(t, "lib/lib.go", counterSource)
	n.run(`import "./lib"`, `
		const step = lib.Step
		type wrapper struct{ *lib.Counter }
		func both() string { return fmt.Sprint(lib.Twice(step), lib.Greet()) }
		c := lib.New()
		w, box, boxed := wrapper{c}, lib.Box[int]{4}, any(c)
		greet := func() string { return lib.Greet() }
		stepOf := func() int { return lib.Step }
		lib.Starts = 5
		c.Add()`)
	assert.Equal(t, "5", n.run(`import "./lib"; lib.Starts`), "an import with no edit changes nothing")
	assert.Equal(t, "init\n", n.printed())

	save(t, "lib/lib.go", edited("Step = 1", "Step = 10", "hello", "hi", "{x, x}", "{x, x, x}", `"box"`, `"crate"`))
	save(t, "lib/more.go", "package lib\nfunc (c *Counter) String() string { return `counter` }")
	assert.Equal(t, "hello", n.run(`lib.Greet()`, `lib.Greet()`))
	assert.Equal(t, 1, strings.Count(n.freshWarnings(), "./lib has been edited"))

	n.run(`import "./lib"`)
	assert.Equal(t, "init\n", n.printed())
	assert.Contains(t, n.freshWarnings(), "cell 2, line 8: this function literal keeps the earlier Step")
	n.run(`fmt.Println(both(), greet(), c.Add(), w.Add(), box.Label(), box.Value, boxed, lib.Starts)`)
	assert.Equal(t, "[10 10 10]hi hi 11 21 crate 4 counter 1\n", n.printed())
	assert.Equal(t, "true", n.run(`var same *lib.Counter = c; boxed.(*lib.Counter) == same`))
	assert.Empty(t, n.freshWarnings())
}

func TestEditsThatBreakEarlierCells(t *testing.T) {
	n := notebookInFolder(t)
	save(t, "lib/lib.go", counterSource)
	n.run(`import "./lib"`, `c, box := lib.New(), lib.Box[string]{}; func greet() string { return lib.Greet() }`)
	save(t, "lib/lib.go", edited("{ n int }", "{ m, n int }", "Greet()", "Greet(int)", "Box[T any]", "Box[T ~int]"))
	n.run(`import "./lib"`)
	warnings := n.freshWarnings()
	assert.Contains(t, warnings, "greet no longer compiles")
	assert.Contains(t, warnings, "until they are defined again: box, c")
	assert.Equal(t, "hello 1 &{1} box", n.run(`fmt.Sprintf("%v %v %v %v", greet(), c.Add(), c, box.Label())`))
	assert.Equal(t, "&{0 1}", n.run(`c := lib.New(); c.Add(); c`))
}

func TestFailedImportChangesNothing(t *testing.T) {
	n := notebookInFolder(t)
	save(t, "lib/lib.go", counterSource)
	n.run(`import "./lib"`, `c := lib.New(); boxed := any(c); lib.Starts = 5
		func state() string { *c = lib.Counter{}; return fmt.Sprintln(lib.Greet(), c.Add(), lib.Starts, boxed) }`)
	changed := edited("hello", "hi", "Step = 1", "Step = 2") + "func (*Counter) String() string { return `new` }\n"
	for _, failure := range []struct{ addition, cell, message string }{
		{"func broken( {", "", "lib/lib.go, line 26: expected"},
		{`var x int = ""`, "", "lib/lib.go, line 26: cannot use"},
		{`func init() { panic("no") }`, "", "panic: no\nlib/lib.go, line 26, in lib.init"},
		{`var x = []int{}[Starts]`, "", "lib/lib.go, line 26\n"},
		{"", "nosuch()", "undefined: nosuch"},
		{"", "weak.Make(new(int))", "not available in cells"},
	} {
		save(t, "lib/lib.go", changed+failure.addition)
		assert.Contains(t, report(n.fail(`import "./lib"; `+failure.cell)), failure.message)
		assert.Equal(t, "hello 1 5 &{1}\nhello", n.run(`state() + lib.Greet()`), failure.message)
	}

	save(t, "lib/lib.go", changed+"func init() { for {} }")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	assert.Equal(t, cell.Interrupted, n.try(ctx, `import "./lib"`).Name)
	assert.Equal(t, "hello 1 5 &{1}\n", n.run(`state()`))

	save(t, "lib/lib.go", changed)
	assert.Equal(t, "hi 2 1 new\n", n.run(`import "./lib"; state()`))
}

func TestEditReachesThePackagesThatImportIt(t *testing.T) {
	n := notebookInFolder(t)
	save(t, "base/base.go", "package base\nconst N = 1\ntype T int")
	save(t, "top/top.go", "package top\nimport `../base`\nvar V = base.T(base.N * 2)")
	n.run(`import "./top"`, `import "./base"`)
	save(t, "base/base.go", "package base\nconst N = 2\ntype T int")
	assert.Equal(t, "4", n.run(`import "./base"; base.T(0) + top.V`))
	save(t, "base/base.go", "package base\nconst N = 3\ntype T int")
	assert.Equal(t, "6", n.run(`import "./top"; base.T(0) + top.V`))
	assert.Empty(t, n.freshWarnings())

	save(t, "base/base.go", "package base\nconst M = 4\ntype T int")
	assert.Equal(t, "10", n.run(`import "./base"; base.M + int(top.V)`))
	assert.Contains(t, n.freshWarnings(), "top/top.go, line 3: ./top no longer compiles")
	assert.Contains(t, n.fail(`import "./top"`).Message, "top/top.go, line 3: undefined: base.N")
}

func TestFoldersAreDistinctPackages(t *testing.T) {
	n := notebookInFolder(t)
	save(t, "lib/lib.go", "package lib\nvar N = 1\nfunc F() int { return N }")
	save(t, "other one/lib/lib.go", "package lib\nvar N = 2\nfunc F() int { return N }")
	require.NoError(t, os.Symlink("lib", "link"))
	n.run(`import ( first "./lib"; linked "./link" ); func F() int { return 0 }; linked.N = 7`)
	t.Chdir("other one")
	assert.Equal(t, "0 7 2", n.run(`import "./lib"`, `fmt.Sprint(F(), first.F(), lib.F())`))
	assert.Empty(t, n.freshWarnings())
}

func TestTracebackInLibrary(t *testing.T) {
	n := notebookInFolder(t)
	save(t, "lib/lib.go", "\uFEFFpackage lib\r\n\r\ntype T []int\r\n\r\n"+
		"func (t T) Last() int {\r\n\treturn at(t, 3)\r\n}\r\n")
	save(t, "lib/at.go", "package lib\n\nfunc at[E any](list []E, i int) E {\n\treturn list[i]\n}\n")
	assert.Equal(t, []string{
		"panic: runtime error: index out of range [3] with length 1",
		"lib/at.go, line 4, in lib.at", "    return list[i]",
		"lib/lib.go, line 6, in lib.T.Last", "    return at(t, 3)",
		"cell 1, line 2", "    lib.T{1}.Last()",
	}, n.fail("import \"./lib\"\nlib.T{1}.Last()").Traceback)
}

func TestLibraryNamesInHelp(t *testing.T) {
	n := notebookInFolder(t)
	save(t, "lib/lib.go", counterSource)
	n.run(`import "./lib"`)
	text, _ := n.Inspect("lib.Counter", 8)
	assert.Contains(t, text, "Counter counts.")
	assert.NotContains(t, text, "n int")
}

func TestImportsThatAreRefused(t *testing.T) {
	n := notebookInFolder(t)
	for name, text := range map[string]string{
		"lib/lib.go": counterSource + "func hidden() {}", "single.go": "package single", "empty/notes.txt": "",
		"a/a.go": "package a\nimport _ `../b`", "b/b.go": "package b\nimport _ `../a`",
		"program/main.go": "package main", "mixed/a.go": "package a", "mixed/b.go": "package b",
		"cgo/c.go": "package c\nimport \"C\"", "asm/a.go": "package a\nfunc F()", "bare/a.go": "func F() {}",
		"wide/a.go": "\xff\xfep\x00", "loose/a.go": "package a\nvar _ = fmt.Sprint()",
		"needs/a.go": "package a\n\nimport _ `example.com/x`",
	} {
		save(t, name, text)
	}
	n.run(`import "./lib"`)
	for source, message := range map[string]string{
		`lib.hidden()`:           "name hidden not exported by package lib",
		`lib.New().n`:            "cannot refer to unexported field n",
		`import "./nosuch"`:      "line 1: cannot import ./nosuch: there is no folder",
		`import "./single.go"`:   "put it in a folder",
		`import "lib"`:           `write "./lib"`,
		`import "/lib"`:          "begins with ./",
		`import "./empty"`:       "has no .go files",
		`import "./a"`:           "b/b.go, line 2: import cycle not allowed: ./a imports ./b imports ./a",
		`import "./program"`:     "package main is a program",
		`import "./mixed"`:       "mixed/b.go, line 1: this is package b, and mixed/a.go is package a",
		`import "./cgo"`:         "cgo/c.go, line 2: package \"C\" is not built into this kernel",
		`import "./asm"`:         "asm/a.go, line 2: missing function body",
		`import "./bare"`:        "bare/a.go, line 1: expected 'package'",
		`import "./wide"`:        "wide/a.go is not UTF-8",
		`import "./loose"`:       "loose/a.go, line 2: undefined: fmt",
		`import "./needs"`:       "needs/a.go, line 3: package \"example.com/x\" is not built",
		`import "example.com/x"`: "`dopplernb build example.com/x`",
	} {
		assert.Contains(t, n.fail(source).Message, message, source)
	}
	assert.Equal(t, "hello", n.run(`lib.Greet()`))
}
