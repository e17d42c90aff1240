package main

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/doc/comment"
	"go/token"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

const enginePath = "github.com/dopplernb/dopplernb/engine"

// writer writes the generated part of package doppler.
type writer struct {
	bytes.Buffer
	calls callsOf
	// byHand has the doc comment of each function, method and type that package doppler declares itself.
	byHand map[string]string
}

func writeWrappers(root string, engine source, calls callsOf) ([]byte, error) {
	doppler, err := read(filepath.Join(root, "bindings/doppler"))
	if err != nil {
		return nil, err
	}
	w := &writer{calls: calls, byHand: map[string]string{}}
	for _, f := range doppler.functions {
		w.byHand[f.key()] = f.Doc.Text()
	}
	for _, t := range doppler.types {
		w.byHand[t.Name.Name] = t.Doc.Text()
	}

	subpackages := slices.Sorted(maps.Keys(borrowed))
	w.line("%spackage doppler\n\nimport %q", header, enginePath)
	for _, name := range append([]string{"nn"}, subpackages...) {
		w.line("import %q", enginePath+"/"+name)
	}
	for _, c := range engine.constants {
		w.constant(c)
	}
	for _, t := range engine.types {
		w.typ(t)
	}
	for _, f := range engine.functions {
		if f.Recv == nil || isWrapped(f.owner()) {
			w.function("engine", f, f.name)
		}
	}
	for _, name := range subpackages {
		p, err := read(filepath.Join(root, "engine", name))
		if err != nil {
			return nil, err
		}
		for _, f := range p.functions {
			w.function(name, f, borrowed[name][f.key()])
		}
	}
	return w.Bytes(), nil
}

func (w *writer) line(format string, arguments ...any) { fmt.Fprintf(w, format+"\n", arguments...) }

// help writes a doc comment, in lines that fit a notebook's tooltip.
func (w *writer) help(texts ...string) {
	kept := slices.DeleteFunc(paragraphs(strings.Join(texts, "\n\n")), func(paragraph string) bool {
		return strings.HasPrefix(paragraph, "In a program")
	})
	printer := comment.Printer{TextPrefix: "// ", TextWidth: 100}
	w.Write(printer.Text(new(comment.Parser).Parse(strings.Join(kept, "\n\n"))))
}

func (w *writer) has(key string) bool {
	_, found := w.byHand[key]
	return found
}

func forCells(name string) bool { return token.IsExported(name) && !slices.Contains(leftOut, name) }

func (w *writer) constant(spec *ast.ValueSpec) {
	for _, name := range spec.Names {
		if forCells(name.Name) {
			w.help(spec.Doc.Text())
			w.line("const %[1]s = engine.%[1]s\n", name.Name)
		}
	}
}
