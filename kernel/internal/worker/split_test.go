package worker

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCommandsAreFoundOnlyWhereAStatementCouldStart(t *testing.T) {
	for source, want := range map[string]string{
		"x := 1\n  !ls -l\r\n%vars\nx":      "go|!(ls -l)|%vars()|go",
		"// note\n%cd ..":                   "go|%cd(..)",
		"ok := a &&\n!b":                    "go",
		"if x {\n!y\n}":                     "go",
		"s := `\n%d\n!`\n!ls":               "go|!(ls)",
		"/*\n%help\n*/":                     "go",
		"s := \"`\" // `(\n!ls":             "go|!(ls)",
		"!echo don't (\n!ls":                "!(echo don't ()|!(ls)",
		"!ls \\\n -l\nx":                    "!(ls \\\n -l)|go",
		"%time f(1,\n!b)\ny":                "%time(f(1,)|go",
		"%%time\n!ls\nx":                    "%%time()|!(ls)|go",
		"\n%%wgsl k\n!not a command\n%vars": "%%wgsl(k)",
		"x /* a\n!b */ // c\n\n!ls":         "go|!(ls)",
		"x +\n// c\n\n!b":                   "go",
		"%time x; y // c\n\nz\n!ls":         "%time(x; y // c)|go|!(ls)",
		" \n":                               "",
	} {
		var found []string
		for _, s := range split(source) {
			if s.command == "" {
				found = append(found, "go")
			} else {
				found = append(found, s.command+"("+s.arguments+")")
			}
		}
		assert.Equal(t, want, strings.Join(found, "|"), source)
	}
}

func TestGoCodeKeepsItsLineAndColumn(t *testing.T) {
	source := "a\n!ls é\n%time b\nc"
	assert.Equal(t, "\n\n      b\n", split(source)[2].code(source))
	assert.Equal(t, "a\n      \n      b\nc", OnlyGo(source))
}

// Steps follow one another, and leave out nothing but white space.
func FuzzSplit(f *testing.F) {
	for _, seed := range []string{"x := `\n!a`\n%time f(\n)\n!b", "%%a b\nc", "%%time\n%time\n%", "\u00a0%time\u2003x"} {
		f.Add(seed, 3)
	}
	f.Fuzz(func(t *testing.T, source string, cursor int) {
		end := 0
		for _, s := range split(source) {
			require.True(t, end <= s.start && s.start <= s.codeStart && s.codeStart <= s.end, "%+v", s)
			require.Empty(t, strings.TrimSpace(source[end:s.start]))
			end = s.end
		}
		require.Empty(t, strings.TrimSpace(source[end:]))
		require.Len(t, OnlyGo(source), len(source))
		offset := byteOffset(source, cursor)
		require.LessOrEqual(t, stepAt(source, offset).start, offset)
	})
}
