package generate

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// spelt is a stream in which a token is an index into the pieces.
type spelt []string

func (s spelt) Add(token int) string { return s[token] }
func (s spelt) Flush() string        { return "" }

func TestAWriterNeverShowsAStopString(t *testing.T) {
	for _, test := range []struct {
		pieces  spelt
		written []string
		stopped bool
	}{
		{spelt{"a <", "en", "d> b"}, []string{"a "}, true},
		{spelt{"a <e", "x", "<<", "e"}, []string{"a ", "<ex", "<", "<e"}, false},
		{spelt{"é", "è éé <end>"}, []string{"éè "}, true},
	} {
		var written []string
		w, stopped, whole := &Writer{Stream: test.pieces, Stops: []string{"<end>", "éé"}}, false, ""
		w.Write = func(text string) { written, whole = append(written, text), whole+text }
		for token := range test.pieces {
			stopped = w.Add(token)
		}
		text := w.Close()
		require.Equal(t, []any{test.written, test.stopped, whole}, []any{written, stopped, text})
	}
}
