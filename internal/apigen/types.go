package main

import (
	"go/ast"
	"go/token"
	"slices"
	"strings"
)

func isWrapped(name string) bool {
	_, isCopied := copied[name]
	return isCopied || slices.Contains(embedded, name)
}

// inCell is the name in package doppler of a type in engine's source.
var inCell = strings.NewReplacer(
	"tensor.Tensor", "Tensor", "picture.Picture", "Picture",
	"iter.Seq2[*Trace, error]", "iter.Seq2[int, *Trace]", // an error ends the cell, which leaves room for the index
).Replace

// convert returns a value after "wrap" or "unwrap", if its type needs that. A wrapped type inside another, as in
// []*Trace, is not converted, so such a function does not compile without a body of its own.
func (w *writer) convert(direction, typ, value string) string {
	if name := strings.TrimPrefix(typ, "*"); isWrapped(name) || w.has(direction+name) {
		return direction + name + "(" + value + ")"
	}
	if typ == "any" && slices.Contains(mayBeWrapped, value) {
		return "unwrapped(" + value + ")"
	}
	return value
}

func (w *writer) typ(t *ast.TypeSpec) {
	name := t.Name.Name
	if !forCells(name) || w.has(name) {
		return
	}
	w.help(t.Doc.Text())
	if !isWrapped(name) {
		w.line("type %[1]s = engine.%[1]s\n", name)
		return
	}
	inner, copies := name, ""
	if hidden, isCopied := copied[name]; isCopied {
		inner = "inner"
		w.line("type %s struct {", name)
		for _, field := range variables(t.Type.(*ast.StructType).Fields) {
			if token.IsExported(field.name) {
				w.help(field.doc)
				w.line("%s %s", field.name, inCell(field.typ))
				copies += ", " + field.name + ": " + w.convert("wrap", field.typ, "x."+field.name)
			}
		}
		w.line("\ninner *engine.%s\n%s\n}\n", name, hidden)
	} else {
		w.line("type %[1]s struct{ *engine.%[1]s }\n", name)
	}
	const orNil = "if x == nil {\nreturn nil\n}"
	w.line("func wrap%[1]s(x *engine.%[1]s) *%[1]s {\n%s\nreturn &%[1]s{%[3]s: x%s}\n}\n", name, orNil, inner, copies)
	if !w.has("unwrap" + name) {
		w.line("func unwrap%[1]s(x *%[1]s) *engine.%[1]s {\n%s\nreturn x.%s\n}\n", name, orNil, inner)
	}
}
