package cell_test

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/txtar"
)

// corpusPackages are the packages that a program of the corpus can use without importing them.
var corpusPackages = strings.Fields(`bufio bytes cmp container/heap container/list context encoding/binary encoding/csv
	encoding/gob encoding/json encoding/xml errors flag fmt image image/color io iter log/slog maps math math/big math/bits
	math/rand/v2 os reflect regexp runtime slices sort strconv strings sync sync/atomic text/tabwriter text/template time
	unicode unicode/utf8 unique unsafe`)

const (
	mainFunction = "func main() {\n"
	separator    = "\x00\n"
)

// TestCorpus requires every program in testdata to print, in a notebook, what it prints when Go compiles it.
// Each ends with its func main, and runs twice: whole, and as a notebook whose last cell is the body of main.
// At full size it also runs as a library.
func TestCorpus(t *testing.T) {
	archives, err := filepath.Glob("testdata/*.txtar")
	require.NoError(t, err)
	var programs []txtar.File
	for _, name := range archives {
		archive, err := txtar.ParseFile(name)
		require.NoError(t, err)
		programs = append(programs, archive.Files...)
	}
	expected := compiledOutputs(t, programs)
	for i, program := range programs {
		t.Run(program.Name, func(t *testing.T) {
			require.NotEmpty(t, expected[i])
			n := newNotebook(t)
			n.run("package main\n" + importsOf(program) + string(program.Data))
			require.Equal(t, expected[i], n.printed(), "as one program")

			// The second time round, every name is a redefinition.
			declarations, body, _ := strings.Cut(string(program.Data), mainFunction)
			n.run(declarations, strings.TrimSuffix(strings.TrimSpace(body), "}"))
			require.Equal(t, expected[i], n.printed(), "as top-level statements")

			if os.Getenv("DOPPLERNB_TEST_FULL") == "1" {
				t.Chdir(t.TempDir())
				save(t, "niam/program.go", asPackage(program))
				n.run(`import "./niam"; niam.Main()`)
				printed := regexp.MustCompile(`(\./)?niam`).ReplaceAllString(n.printed(), "main")
				require.Equal(t, expected[i], printed, "as a library")
			}
		})
	}
}

func importsOf(program txtar.File) (imports string) {
	for _, pkg := range corpusPackages {
		if regexp.MustCompile(`\b` + path.Base(strings.TrimSuffix(pkg, "/v2")) + `\.[A-Z]`).Match(program.Data) {
			imports += fmt.Sprintf("import %q\n", pkg)
		}
	}
	return imports
}

func asPackage(program txtar.File) string {
	return "package niam\n" + importsOf(program) + string(program.Data) + "\nfunc Main() { main() }\n"
}

// compiledOutputs builds all the programs into one binary, where each is a package named niam, since main cannot be
// imported, and runs it.
func compiledOutputs(t *testing.T, programs []txtar.File) []string {
	folder := t.TempDir()
	write := func(name, text string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o644))
	}
	var imports, calls string
	for _, program := range programs {
		write(program.Name+"/program.go", asPackage(program))
		imports += fmt.Sprintf("import %s_ \"corpus/%[1]s\"\n", program.Name)
		calls += fmt.Sprintf("%s_.Main()\nos.Stdout.WriteString(%q)\n", program.Name, separator)
	}
	write("go.mod", "module corpus\n\ngo 1.26\n")
	write("main.go", "package main\nimport \"os\"\n"+imports+mainFunction+calls+"}\n")

	var problems strings.Builder
	command := exec.CommandContext(t.Context(), "go", "run", ".")
	command.Dir, command.Stderr = folder, &problems
	output, err := command.Output()
	require.NoError(t, err, problems.String())
	return strings.Split(regexp.MustCompile(`niam|corpus/\w+`).ReplaceAllString(string(output), "main"), separator)
}
