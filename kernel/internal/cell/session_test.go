package cell_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/internal/cell"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/testdata/sample"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/testdata/symbols"
)

// scenario is some cells, separated by ⏎, what the last one shows, and a part of the warning if there must be one.
type scenario struct{ name, cells, shown, warning string }

func runScenarios(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			n := newNotebook(t, symbols.Packages()...)
			assert.Equal(t, s.shown, n.run(strings.Split(s.cells, " ⏎ ")...))
			if s.warning == "" {
				assert.Empty(t, n.warnings.String())
			}
			assert.Contains(t, n.warnings.String(), s.warning)
		})
	}
}

func TestCellLayout(t *testing.T) {
	runScenarios(t, []scenario{
		{"empty", "// nothing\n", "", ""},
		{"parts in any order", "n := cube(2)\nimport s \"strings\"\nfunc cube(n int) int { return n * n * k }\nconst k = 2\ns.Repeat(\"a\", n)", "aaaaaaaa", ""},
		{"parts on one line", `import "os"; type T int; func (T) M() int { return 1 }; x := T(0); func() T { return x }().M()`, "1", ""},
		{"function sees a variable of its cell", "func get() int { return x }\nx := 1\nx++\nget()", "2", ""},
		{"variables in dependency order", "var a = f()\nvar b = 2\nfunc f() int { return b } ⏎ a", "2", ""},
		{"group of variables", "var (\n\ta = 1\n\tb = a + 1\n)\nb", "2", ""},
		{"two-value var", `var n, _ = strconv.Atoi("1") ⏎ n`, "1", ""},
		{"comma ok", `v, ok := map[int]int{}[1]; s, is := any("a").(string) ⏎ fmt.Sprint(v, ok, s, is)`, "0 falseatrue", ""},
		{"unused names", "import \"os\"\nfunc f() { x := 1; L: for {} }", "", ""},
		{"return and defer", "x := 1; defer func() { x *= 10 }(); if x > 0 { return }; x = 5 ⏎ 0 ⏎ x", "10", ""},
		{"main runs once", "n := 0 ⏎ package main\nfunc init() { n += 10 }\nfunc main() { n++ } ⏎ n := n ⏎ n", "11", ""},
		{"main called by its cell", "n := 0; func main() { n++ }; main(); n", "1", ""},
		{"line directive, CRLF and BOM", "\uFEFF//line other.go:9\r\nx := `a\r\nb`\r\nfunc f() string { return `c\r\n\r\n` }\r\nlen(x + f())\r\n", "6", ""},
		{"dot import", `import . "math" ⏎ Sqrt(4)`, "2", ""},
		{"import twice", `import "os" ⏎ import "os" ⏎ os.PathSeparator`, "47", ""},
		{"packages import themselves", `rand.Intn(1) ⏎ rand.IntN(1) ⏎ template.HTMLEscapeString("<")`, "&lt;", ""},
		{"guessed package stays", "r := rand.New(rand.NewPCG(1, 2)) ⏎ func f(r *rand.Rand) int { return 1 } ⏎ f(r)", "1", ""},
		{"variable named like a package", `path := path.Join("a", "b"); func f() string { return path } ⏎ path := path + "c" ⏎ f()`, "a/bc", ""},
		{"import takes a name back", `sort := 1 ⏎ import "sort" ⏎ sort.IntsAreSorted(nil)`, "true", ""},
		{"local named like a package", "func f(list struct{ N int }) int { return list.N }; f(struct{ N int }{2})", "2", ""},
		{"caller keeps a shadowed import", `const k = 1; func f() string { return path.Base("a/b") + fmt.Sprint(k) } ⏎ path := "c" ⏎ const k = 2; path + f()`, "cb2", ""},
		{"built-in shadowed", "max := 3 ⏎ min(max, 5)", "3", ""},
		{"gonum plot", `p := plot.New(); p.Title.Text = "t"; plotutil.AddLines(p, plotter.XYs{{X: 1, Y: 2}}); _, err := p.WriterTo(vg.Inch, vg.Inch, "svg"); fmt.Sprint(p.Y.Max > 1, err)`, "true <nil>", ""},
		{"introspection", "runtime.Caller(0);", "", "cell 1, line 1: runtime.Caller sees the interpreter"},
		{"flags are not the kernel's", `n := flag.Int("cells", 3, ""); flag.Parse(); *n`, "3", ""},
	})
}

func TestLastExpression(t *testing.T) {
	runScenarios(t, []scenario{
		{"constant", "1 << 3", "8", ""},
		{"nil", "error(nil) == nil", "true", ""},
		{"built-in", `max(1, len("ab"))`, "2", ""},
		{"conversion", "(float32(1) / 3) ⏎ (time.Duration(2))", "2ns", ""},
		{"no count from Println", `fmt.Println("a")`, "", ""},
		{"no count from copy", `copy([]int{1}, []int{2})`, "", ""},
		{"no value", "func f() {}; f()", "", ""},
		{"nil error dropped", `strconv.Atoi("1")`, "1", ""},
		{"error kept", `strconv.Atoi("")`, `0 | strconv.Atoi: parsing "": invalid syntax`, ""},
		{"failed write kept", `(*os.File)(nil).WriteString("a")`, "invalid argument", ""},
		{"nil variable kept", "var err error; err", "<nil>", ""},
		{"semicolon hides", "1; // quiet", "", ""},
		{"not after a loop", "for range 2 { max := 1; _ = max }", "", ""},
		{"with a String method", `type B[T any] struct{ V T }; func (b B[T]) String() string { return "B" } ⏎ []B[int]{{1}}`, "[B]", ""},
	})
}

func TestRedefinition(t *testing.T) {
	const point = "type P struct{ x int }; func (p P) Get() int { return p.x }"
	const stringer = `func (P) String() string { return "P" }`
	runScenarios(t, []scenario{
		{"from itself", "x := 20 ⏎ x := x + 1 ⏎ var x = x * 2 ⏎ x := fmt.Sprint(x, x); x := len(x); x", "5", ""},
		{"var is zeroed", "var a, b = []int{1}, 2 ⏎ var a []int\nvar b int ⏎ fmt.Sprint(a, b)", "[] 0", ""},
		{"function", "func f() int { return 1 }; func g() int { return f() }; h := func() int { return f() } ⏎ func f() int { return 2 } ⏎ g() + h()", "4", ""},
		{"function with another signature", "func f() int { return 1 }; func g() string { return fmt.Sprint(f()) } ⏎ func f() bool { return true } ⏎ g()", "true", ""},
		{"function becomes a variable", "func f() int { return 1 }; func g() int { return f() } ⏎ f := func() int { return 2 } ⏎ g()", "2", ""},
		{"variable with another type", "x := 1; func g() any { return x } ⏎ x := 2.5 ⏎ g()", "2.5", ""},
		{"variable with its type again", "x := 1; func g() int { return x }; func h[T any]() int { return g() + x } ⏎ x := 2 ⏎ g() + h[bool]()", "6", ""},
		{"variable that leaves its type and returns", `x := 1; func g() int { return x } ⏎ x := "s"; x := 2 ⏎ g()`, "2", ""},
		{"variable that becomes a constant", "x := 1; func g() int { return x } ⏎ const x = 2 ⏎ g()", "2", ""},
		{"function that becomes generic", "func f(int) int { return 1 }; func g() int { return f(0) } ⏎ func f[T any](T) int { return 2 } ⏎ g()", "2", ""},
		{"signature changed by a constant", "const n = 1; func f() (a [n]int) { return }; func g() any { return f() } ⏎ const n = 2 ⏎ g()", "[0 0]", ""},
		{"dependency order through earlier functions", "var a, b int ⏎ func f() int { return g() }; func g() int { return b } ⏎ var a = f()\nvar b = 2 ⏎ a", "2", ""},
		{"caller keeps a shadowed built-in", "const k = 1; func f() int { return max(k, 2) + len(`a`) } ⏎ max := 0; func len(string) int { return 9 } ⏎ const k = 3; f()", "4", ""},
		{"variable made by its user", "xs := []int{1}; func size() int { return len(xs) }; func twice() int { return 2 * size() } ⏎ xs := make([]bool, twice())", "", "cell 2, line 1: twice does not see the earlier xs here"},
		{"variable made before its user runs", "xs := []int{1}; func size() int { return len(xs) }; func two() int { return 2 } ⏎ xs := make([]bool, two()); size()", "2", ""},
		{"variable made by a user of the earlier one", "xs := []int{1}; func first() int { return xs[0] } ⏎ xs := first(); xs", "1", "first no longer compiles"},
		{"constant", "const (\n\tk = 2\n\tj = k + 1\n)\nfunc g() int { return j * k } ⏎ const k = 5 ⏎ g()", "30", ""},
		{"one of a group with iota", "const (\n\ta = iota\n\tb\n) ⏎ const a = 7 ⏎ a + b", "8", ""},
		{"generic function", "func id[T any](v T) any { return v }; func g() any { return id(1) } ⏎ func id[T any](v T) any { return []T{v} } ⏎ g()", "[1]", ""},
		{"generic function reads a later variable", "n := 1; func get[T any]() int { return n } ⏎ n := 2 ⏎ get[bool]()", "2", ""},
		{"caller that no longer compiles", "func f() int { return 1 }; func g() int { return f() } ⏎ func f(int) int { return 2 } ⏎ g()", "1", "cell 1, line 1: g no longer compiles, and keeps the earlier definitions: not enough arguments"},
		{"caller that compiles again", "func f() int { return 1 }; func g() int { return f() } ⏎ func f(int) {} ⏎ func f() int { return 3 } ⏎ g()", "3", "g no longer compiles"},
		{"same type keeps its values", point + "; p := P{1}; ps := map[P][]*P{p: {&p}}; func use(p P) int { return p.x } ⏎ " + point + " ⏎ use(p) + use(*ps[P{1}][0])", "2", ""},
		{"method body", point + "; var held interface{ Get() int } = P{1}; p := P{2} ⏎ func (p P) Get() int { return -p.x } ⏎ held.Get() + p.Get()", "-3", ""},
		{"method added later", point + "; p := P{1}; fmt.Sprint(p) ⏎ " + stringer + " ⏎ fmt.Sprint(p, p.Get(), []P{p})", "P 1 [P]", ""},
		{"method added under a boxed value", point + "; held := []any{P{1}, &P{2}} ⏎ func (P) New() int { return 7 } ⏎ fmt.Sprint(held[0].(P).New(), held[1].(interface{ New() int }).New(), held[0] == any(P{1}))", "7 7 true", ""},
		{"boxed value prints by the new method", point + "; held := []any{P{1}, &P{2}}; keyed := map[any]any{P{1}: struct{ V any }{P{3}}} ⏎ " + stringer + " ⏎ fmt.Sprint(held, keyed[P{1}])", "[P P] {P}", ""},
		{"error method added after wrapping", `type E struct{}; func (*E) Error() string { return "e" }; err := fmt.Errorf("%w", &E{}) ⏎ func (*E) Code() int { return 1 } ⏎ var e *E; errors.As(err, &e)`, "true", ""},
		{"method added under a closure", point + "; show := func() string { return fmt.Sprint(P{1}) } ⏎ " + stringer + " ⏎ show()", "P", ""},
		{"boxed value in a closure", point + "; func hold(v any) func() any { return func() any { return v } }; get := hold(P{1}); all := slices.Values([]any{&P{2}}) ⏎ " + stringer + " ⏎ fmt.Sprint(get(), slices.Collect(all))", "P [P]", ""},
		{"boxed value in a method value", point + "; type B struct{ v any }; func (b B) Get() any { return b.v }; get := B{P{1}}.Get ⏎ " + stringer + " ⏎ get()", "P", ""},
		{"boxed value in a channel", point + "; c := make(chan any, 1); c <- P{1} ⏎ " + stringer + " ⏎ len(c)", "1", "the methods of P have changed, but compiled code such as fmt sees the earlier ones on any value already inside c: put it there again"},
		{"boxed value in compiled types", point + `; var table sync.Map; table.Store(1, P{1}); ctx := context.WithValue(context.TODO(), 1, P{2}) ⏎ ` + stringer, "", "inside ctx, table:"},
		{"boxed value in a goroutine", point + "; c := make(chan any); go func(v any) { c <- 0; c <- v }(P{1}); <-c ⏎ " + stringer, "", "inside a map or a running goroutine:"},
		{"no room for a boxed value", point + "; var held any = P{1}; r, c, g, now := rand.New(rand.NewSource(1)), make(chan any, 1), sample.New(), time.Now() ⏎ " + stringer + " ⏎ held", "P", ""},
		{"value that was only printed", point + "; var table sync.Map; table.Store(1, 1); fmt.Sprint(P{1}); P{2} ⏎ " + stringer, "", ""},
		{"method added to an embedded type", point + "; type Q struct{ P }; q := Q{P{4}} ⏎ func (p *P) Double() { p.x *= 2 } ⏎ q.Double(); q.Get()", "8", ""},
		{"method of another cell survives its type", "type T int ⏎ func (T) M() int { return 1 } ⏎ type T string ⏎ T(\"\").M()", "1", ""},
		{"method deleted from its cell", "type T int; func (T) String() string { return \"T\" } ⏎ type T int ⏎ T(1)", "1", ""},
		{"method of a generic type", "type S[T any] []T; func (S[T]) String() string { return \"a\" }; var held any = S[int]{}; s := S[int]{} ⏎ func (S[T]) String() string { return \"b\" } ⏎ fmt.Sprint(s, held)", "b b", ""},
		{"type with another layout", point + "; p := P{1}; func zero() P { return P{} } ⏎ type P struct{ x, y int } ⏎ fmt.Sprint(p, p.Get(), zero())", "{1} 1 {0 0}", "keep the earlier definition of their type until they are defined again: p"},
		{"type that no longer compiles", "type K int; type Q map[K]int; func (Q) M() any { var k K; return k } ⏎ type K []int ⏎ Q{1: 2}.M()", "0", "Q no longer compiles"},
		{"type and its variable together", "type P struct{ x int }; p := P{1} ⏎ type P struct{ x, y int }; p := P{p.x, 2} ⏎ p", "{1 2}", ""},
		{"interface", "type I interface{ M() int }; type T int; func (T) M() int { return 1 }; var i I = T(0) ⏎ type I interface{ M() int } ⏎ func use(i I) int { return i.M() }; use(i)", "1", ""},
		{"variables of every shape", point + "; f := func(...P) (p P) { return }; c := make(chan [1]P, 1); s := struct{ P; l atomic.Pointer[P] }{}; q := slices.Values([]P{{3}}) ⏎ func (P) New() int { return 1 } ⏎ c <- [1]P{f(s.P)}; s.l.Store(&slices.Collect(q)[0]); (<-c)[0].New() + s.New() + s.l.Load().New()", "3", ""},
		{"closure on a replaced variable", `x := 1; get := func() any { return x } ⏎ x := "s" ⏎ get()`, "1", "cell 1, line 1: this function literal keeps the earlier x"},
		{"closure on a replaced constant", "const k = 1; get := func() int { return k } ⏎ const k = 2 ⏎ get()", "1", "this function literal keeps the earlier k"},
		{"closure and its constant together", "const k = 1; get := func() int { return k } ⏎ const k = 1 ⏎ const k = 2; get := func() int { return k } ⏎ get()", "2", ""},
	})
}

func TestCompiledPackages(t *testing.T) {
	runScenarios(t, []scenario{
		{"options and aliases", "func five(g *sample.Gauge) { g.Level += 5 }; options := append([]sample.Option{five}, five); sample.New(options...).Level", "10", ""},
		{"variables are live", "sample.Verbose = false; n := 0; for range 4 { sample.Toggle(); if sample.Verbose { n++ } }; n", "2", ""},
		{"a caught failure is a value", `sample.Try(func() { sample.Fail("a") }); sample.Try(func() { sample.New().Save("") })`, "no name to save under", ""},
		{"errors that are looked at", `g := sample.New(); _ = g.Save(""); g.Save("a"); err := g.Save(""); err`, "no name to save under", ""},
	})
}

func TestDefine(t *testing.T) {
	n := newNotebook(t, symbols.Packages()...)
	require.NoError(t, n.Define("g", &sample.Gauge{Level: 1}))
	n.run("func level() int { return g.Level }")
	require.NoError(t, n.Define("g", &sample.Gauge{Level: 2}))
	require.NoError(t, n.Define("names", map[string][]any{"a": {1}}))
	assert.Equal(t, "2 [1]", n.run(`fmt.Sprint(level(), names["a"])`))
	assert.ErrorContains(t, n.Define("a b", 1), "a b")
	assert.ErrorContains(t, n.Define("x", scenario{}), "do not know the type")
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		session, err := cell.New(cell.Options{})
		require.NoError(b, err)
		require.NoError(b, session.Run(b.Context(), 1, `fmt.Sprint(1)`))
	}
}

func BenchmarkCell(b *testing.B) {
	for _, c := range [][2]string{
		{"trivial", "x := 1; x + 1"},
		{"generic", "slices.Sort([]int{2, 1})"},
		{"100k iterations", "sum := 0.0; for i := range 100_000 { sum += float64(i) / 2 }"},
		{"100k calls", "func f(n int) int { return n }; for i := range 100_000 { f(i) }"},
		{"100k compiled calls", "for range 100_000 { math.Exp(1) }"},
		{"100k map updates", "m := map[int]int{}; for i := range 100_000 { m[i%64]++ }"},
	} {
		b.Run(c[0], func(b *testing.B) {
			session, err := cell.New(cell.Options{})
			require.NoError(b, err)
			for b.Loop() {
				require.NoError(b, session.Run(b.Context(), 1, c[1]))
			}
		})
	}
}
