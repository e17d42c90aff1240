package cell

import (
	"go/types"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
)

// FuzzCell takes any text through the parser, completion, help and the checker. It runs none of it.
func FuzzCell(f *testing.F) {
	for _, seed := range []string{
		"x := 1; x", "import \"fmt\"\nfmt.Println(`a\r\n`)", "package main\nfunc main() { defer recover() }", "a := fmt.",
		"type T[K any] struct{ k K }; func (t *T[K]) M() {}; func() T[int] { return T[int]{} }()", "}{", "func (", "/*",
		"var (a, b = 1, 2; c int)\nconst k = iota", "L: for i := range 3 { continue L }", "old := old.f; func (Old) N() {}",
	} {
		f.Add(seed, len(seed)/2)
	}
	f.Fuzz(func(t *testing.T, text string, cursor int) {
		session, err := New(Options{Stderr: io.Discard})
		require.NoError(t, err)
		_, _, err = session.compile(&syntax.Source{Text: "type Old struct{ f int }; func (Old) M() {}; var old Old; var other = 1"}, map[types.Object]any{})
		require.NoError(t, err)

		status, _ := IsComplete(text)
		completion := session.Complete(text, cursor)
		require.True(t, 0 <= completion.Start && completion.Start <= completion.End && completion.End <= len(text))
		session.Inspect(text, cursor)
		if _, err = session.scope.Check(&syntax.Source{Text: text}); err == nil {
			require.Equal(t, "complete", status)
			return
		}
		message := session.compileError(err).Message
		require.True(t, strings.HasPrefix(message, "cell 0, line "), message)
	})
}
