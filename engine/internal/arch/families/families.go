// Package families holds the built-in architectures. They use package nn and the standard library alone, so each
// can be pasted into a cell. Shapes in comments are one token's: W is the width, H heads and D their size.
package families

import (
	"embed"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/nn"
)

// builtIn lists the families by the names that presets give them, which are also those of their files.
var builtIn = map[string]nn.Family{
	"bert": bert, "gemma": gemma, "gemma4": gemma4, "gpt2": gpt2, "gpt_neox": gptNeoX, "granite": granite,
	"lfm2": lfm2, "llama": llama, "mixtral": mixtral, "olmo2": olmo2, "phi3": phi3, "qwen3_5": qwen35,
}

func init() {
	for name, family := range builtIn {
		arch.BuiltIn[name] = family
	}
}

//go:embed *.go
var sources embed.FS

// function is one of this package's, as it is written.
type function struct {
	text string
	uses []string // every identifier in it
}

// Source returns a model type's family, which is the first function of its file, and then all that it calls.
func Source(modelType string) (string, error) {
	family, err := arch.FamilyOf(modelType)
	if err != nil {
		return "", err
	}
	functions, firsts, err := readFunctions()
	if err != nil {
		return "", err
	}
	names, texts := []string{firsts[family+".go"]}, []string{}
	for i := 0; i < len(names); i++ {
		texts = append(texts, functions[names[i]].text)
		for _, name := range functions[names[i]].uses {
			if _, ok := functions[name]; ok && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return strings.ReplaceAll(strings.Join(texts, "\n\n"), "\t", "    ") + "\n", nil
}

// readFunctions also gives the name of each file's first.
func readFunctions() (functions map[string]function, firsts map[string]string, err error) {
	functions, firsts = map[string]function{}, map[string]string{}
	paths, _ := fs.Glob(sources, "*.go") // the pattern is valid
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasPrefix(path, "families") }) {
		text, _ := sources.ReadFile(path) // it is there
		file, err := parser.ParseFile(token.NewFileSet(), path, text, parser.ParseComments)
		if err != nil {
			return nil, nil, err
		}
		for _, declaration := range slices.Backward(file.Decls) {
			if d, ok := declaration.(*ast.FuncDecl); ok {
				from, to := d.Doc.Pos()-file.FileStart, d.End()-file.FileStart
				functions[d.Name.Name] = function{string(text[from:to]), identifiers(d)}
				firsts[path] = d.Name.Name
			}
		}
	}
	return functions, firsts, nil
}

func identifiers(d *ast.FuncDecl) (names []string) {
	for node := range ast.Preorder(d.Body) {
		if identifier, ok := node.(*ast.Ident); ok {
			names = append(names, identifier.Name)
		}
	}
	return names
}
