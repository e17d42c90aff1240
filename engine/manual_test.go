package engine

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheManualsProgramIsTheExample(t *testing.T) {
	asProgram := strings.NewReplacer("package engine_test", "package main", "func Example()", "func main()")
	program := asProgram.Replace(string(must(os.ReadFile("example_test.go"))))
	assert.Contains(t, string(must(os.ReadFile("../docs/engine.md"))), "```go\n"+program+"```")
}
