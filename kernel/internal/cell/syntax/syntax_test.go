package syntax

import (
	"go/ast"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzParse requires every error and every name to be located where it was typed.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"import \"os\"; x := 1; func f() {}; type T int\nx", "package main\nfunc (t *T[K]) M() { for i := 0; i < 1; i++ {} }",
		"func(a int) T { return é }(1)", "x := `a\r\nb` // c\r\nconst k = `\r\r`", "//line a.go:7\ny", "a := fmt.", "}{", "func (", "/*",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		files, source := NewFiles(), &Source{Text: text}
		cell, err := files.Parse(source)
		if err != nil {
			var faults Errors
			require.ErrorAs(t, err, &faults)
			number, line, _ := files.Locate(faults[0].Position).Line()
			require.True(t, strings.HasPrefix(strings.Split(text, "\n")[number-1], line))
			return
		}
		for node := range ast.Preorder(&ast.File{Name: &ast.Ident{}, Decls: append(cell.Declarations, &ast.FuncDecl{
			Name: &ast.Ident{}, Type: &ast.FuncType{}, Body: &ast.BlockStmt{List: cell.Statements},
		})}) {
			if name, ok := node.(*ast.Ident); ok {
				require.True(t, strings.HasPrefix(text[files.Locate(name.Pos()).Offset:], name.Name), name.Name)
			}
		}
	})
}
