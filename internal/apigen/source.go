package main

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
)

// source is the declarations in a package's hand-written files.
type source struct {
	functions []function // and methods
	types     []*ast.TypeSpec
	constants []*ast.ValueSpec
}

// read checks no types, so it works while a generated file is stale. Nor does it use go/doc, which would drop
// doppler's methods of generated types.
func read(folder string) (s source, err error) {
	names, err := filepath.Glob(filepath.Join(folder, "*.go"))
	if err != nil {
		return s, err
	}
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") || strings.HasSuffix(name, "_gen.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			return s, err
		}
		for _, declaration := range file.Decls {
			s.add(declaration)
		}
	}
	return s, nil
}

func (s *source) add(declaration ast.Decl) {
	if f, ok := declaration.(*ast.FuncDecl); ok {
		s.functions = append(s.functions, function{f, f.Name.Name})
		return
	}
	group := declaration.(*ast.GenDecl)
	for _, spec := range group.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			spec.Doc = cmp.Or(spec.Doc, group.Doc)
			s.types = append(s.types, spec)
		case *ast.ValueSpec:
			if group.Tok == token.CONST {
				spec.Doc = cmp.Or(spec.Doc, group.Doc)
				s.constants = append(s.constants, spec)
			}
		}
	}
}

type function struct {
	*ast.FuncDecl
	name string
}

// owner is the type that has the method, and empty for a function.
func (f function) owner() string {
	if f.Recv == nil {
		return ""
	}
	return strings.TrimPrefix(variables(f.Recv)[0].typ, "*")
}

// key is "Load" for a function and "Model.Chat" for a method.
func (f function) key() string { return strings.TrimPrefix(f.owner()+"."+f.name, ".") }

// label is the name by which options know the function. Those of a model's methods are bare.
func (f function) label() string { return strings.TrimPrefix(f.key(), "Model.") }

func (f function) isOption() bool {
	results := variables(f.Type.Results)
	return token.IsExported(f.name) && len(results) == 1 && results[0].typ == "Option"
}

// isCall says whether the function does something with options, as Vision, which is one itself, does not.
func (f function) isCall() bool {
	takesOptions := slices.ContainsFunc(variables(f.Type.Params), func(v variable) bool {
		return v.typ == "...Option"
	})
	return token.IsExported(f.name) && takesOptions && !f.isOption()
}

// variable is a parameter, a result or a field.
type variable struct{ name, typ, doc string }

func variables(list *ast.FieldList) (all []variable) {
	if list == nil {
		return nil
	}
	for _, field := range list.List {
		typ := types.ExprString(field.Type)
		if field.Names == nil {
			all = append(all, variable{typ: typ})
		}
		for _, name := range field.Names {
			all = append(all, variable{name.Name, typ, field.Doc.Text() + field.Comment.Text()})
		}
	}
	return all
}

func paragraphs(text string) []string { return strings.Split(strings.TrimSpace(text), "\n\n") }
