package cell_test

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/internal/cell"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/testdata/sample"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/testdata/symbols"
)

// longSessions are notebooks that repeat some cells, separated by ⏎, with a new number for # each time.
var longSessions = []struct{ name, cells string }{
	{"expressions", "total + #"},
	{"variables", "v# := []int{#}"},
	{"literals", "f# := func() int { return total + # }"},
	{"functions", "// f# adds.\nfunc f#() int { return base() + # }"},
	{"types", "type T# struct{ n int }; v# := T#{#}"},
	{"methods", "type T# struct{ n int }; var v# any = T#{} ⏎ func (t T#) Get() int { return t.n }"},
	{"redefinitions", "func f#() int { return base() + total } ⏎ total := # ⏎ func base() int { return # }"},
	{"one type again", "type T struct{ n int }; func (t T) Get() int { return t.n + # }; v := T{#}"},
}

// startLongSession returns a function that runs the next round of a long session's cells.
func startLongSession(tb testing.TB, cells string) (next func()) {
	session, err := cell.New(cell.Options{})
	require.NoError(tb, err)
	tb.Cleanup(session.Close)
	require.NoError(tb, session.Run(tb.Context(), 0, "total := 0; func base() int { return 0 }"))
	round := 0
	return func() {
		round++
		for source := range strings.SplitSeq(strings.ReplaceAll(cells, "#", fmt.Sprint(round)), " ⏎ ") {
			require.NoError(tb, session.Run(tb.Context(), round, source))
		}
	}
}

func allocatedBytes(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// TestCellsDoNotGrowWithTheSession counts allocated bytes, which unlike time do not depend on the machine's load.
func TestCellsDoNotGrowWithTheSession(t *testing.T) {
	rounds := 100
	if os.Getenv("DOPPLERNB_TEST_FULL") == "1" {
		rounds = 2000
	}
	for _, long := range longSessions {
		t.Run(long.name, func(t *testing.T) {
			next := startLongSession(t, long.cells)
			costs := make([]uint64, rounds)
			for i := range costs {
				costs[i] = allocatedBytes(next)
			}
			// The least of several leaves out the rounds in which some table doubles.
			assert.InEpsilon(t, slices.Min(costs[:10]), slices.Min(costs[rounds-10:]), 0.02)
		})
	}
}

func TestValuesThatNoVariableHoldsAreFreed(t *testing.T) {
	for name, cells := range map[string]string{
		"result":                        "keep()",
		"argument":                      "func f(g *sample.Gauge) any { return g }; f(keep());",
		"same type":                     "g := keep(); func f() any { return g } ⏎ g := sample.New();",
		"other type":                    "g := keep(); func f() any { return g } ⏎ g := 1",
		"read by its successor":         "g := keep() ⏎ g := g.Level",
		"twice in a cell":               "g := keep(); g := 1",
		"name taken by a function":      "g := keep() ⏎ func g() {}",
		"name taken by an import":       `sort := keep() ⏎ import "sort"`,
		"reader with a new signature":   "g := keep(); func f() *sample.Gauge { return g } ⏎ g := 1; func f() int { return g }",
		"reader replaced by a value":    "g := keep(); func f() any { return g } ⏎ f, g := 1, 1",
		"generic reader":                "g := keep(); func f[T any]() any { return g }; f[int](); ⏎ g := 1",
		"method":                        "g := keep(); type T int; func (T) M() any { return g } ⏎ g := 1",
		"closure":                       "f := func(g any) func() any { return func() any { return g } }(keep()) ⏎ f = nil",
		"type with other fields":        "type T struct{ g any }; v := T{keep()} ⏎ type T struct{ g, h any }; v := T{}",
		"group of variables":            "var g, h = keep(), 1\nvar i int ⏎ var g *sample.Gauge\nvar h int",
		"panic":                         "panic(keep())",
		"variable of a cell that fails": "g := keep() ⏎ g := []int{}[g.Level] ⏎ g := 1",
	} {
		t.Run(name, func(t *testing.T) {
			n := newNotebook(t, symbols.Packages()...)
			box := []*sample.Gauge{&make([]sample.Gauge, 1024)[0]} // a lone one would share its block with other values
			kept := weak.Make(box[0])
			require.NoError(t, n.Define("box", box))
			n.run("func keep() *sample.Gauge { defer clear(box); return box[0] }")
			for source := range strings.SplitSeq(cells, " ⏎ ") {
				if failure := n.try(t.Context(), source); failure != nil {
					require.Equal(t, cell.Panic, failure.Name, failure.Message)
				}
			}
			require.Nil(t, box[0])
			// The cell's goroutine may still be ending. Collections are counted, since one can take seconds on a busy machine.
			for collections := 0; collections < 50 && kept.Value() != nil; collections++ {
				time.Sleep(time.Millisecond)
				runtime.GC()
			}
			assert.Nil(t, kept.Value())
		})
	}
}

func liveBytes() float64 {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return float64(memory.HeapAlloc)
}

// BenchmarkLongSession times a round after 200 and after 2,000 earlier ones. Run it with -benchtime 100x.
func BenchmarkLongSession(b *testing.B) {
	for _, long := range longSessions {
		for _, earlier := range []int{200, 2000} {
			b.Run(fmt.Sprint(long.name, "/", earlier), func(b *testing.B) {
				next := startLongSession(b, long.cells)
				before := liveBytes()
				for range earlier {
					next()
				}
				kept := (liveBytes() - before) / float64(earlier)
				for b.Loop() {
					next()
				}
				b.ReportMetric(kept, "kept-B/op")
			})
		}
	}
}
