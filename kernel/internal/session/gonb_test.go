package session_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGonbsMarkBeginsTheStatements(t *testing.T) {
	_, client := start(t)
	client.Run("var sum int\nfunc square(n int) int { return n * n }")
	assert.Equal(t, "9\n", client.Run("%%\nsum = square(3)\nfmt.Println(sum)"))
	assert.Equal(t, "10\n", client.Run("import \"fmt\"\r\nvar one = 1\r\n\r\n%% \r\nmore := sum + one\r\nfmt.Println(more)"))
	assert.Equal(t, "10", client.Run("%main\nmore"))
	assert.Contains(t, client.Fail("var two = 2\n%%\nnosuch()"), "line 3: undefined: nosuch")
}

func TestGonbsMarkGivesTheProgramItsArguments(t *testing.T) {
	_, client := start(t)
	const show = "\nfmt.Printf(\"%q %q %d\", *who, flag.Args(), len(os.Args))"
	declare := "var who = flag.String(\"who\", \"world\", \"\")\n"
	assert.Equal(t, `"a b" ["c\"" "" "d e"] 5`, client.Run(declare+`%% --who="a b" 'c"' "" d\ e`+show))
	assert.Equal(t, `"world" [] 1`, client.Run("%%"+show))
	assert.Contains(t, client.Fail("%% -whom=x"+show), "line 1: flag provided but not defined: -whom")
	assert.Contains(t, client.Fail(`%% -who="x`+show), `" is never closed`)
	assert.Equal(t, `"mine" [] 1`, client.Run("*who = \"mine\"\n%%"+show))
}

func TestAShellRunsACellsBody(t *testing.T) {
	_, client := start(t)
	client.Run("kept := 1")
	assert.Equal(t, "b\n", client.Run("%%bash\r\nlist=(a b)\r\ncat\r\necho ${list[1]}\r\n"))
	assert.Equal(t, "%vars\n!x\n", client.Run("%%sh\ncat <<'END'\n%vars\n!x\nEND"))
	assert.Equal(t, "long\n", client.Run("%%bash\n#"+strings.Repeat("-", 1<<18)+"\necho long"))
	assert.Contains(t, client.Fail("%%bash\nexit 3"), "the script failed: exit status 3")
	assert.Contains(t, client.Fail("1\n%%bash\necho"), "must be the first line")
	assert.Equal(t, "1", client.Run("kept"))
}
