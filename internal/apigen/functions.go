package main

import (
	"fmt"
	"slices"
	"strings"
)

// function writes the wrapper, under name, of a function or method from a package.
func (w *writer) function(from string, f function, name string) {
	scope := strings.TrimSuffix(f.key(), f.name)
	if !forCells(name) || w.has(scope+name) {
		return
	}
	var parameters, asGiven, arguments []string
	for _, p := range variables(f.Type.Params) {
		if p.typ == "context.Context" {
			arguments = append(arguments, "Context()")
			continue
		}
		argument, spread := w.convert("unwrap", p.typ, p.name), ""
		if strings.HasPrefix(p.typ, "...") {
			spread = "..."
		}
		if p.typ == "...Option" && f.isCall() {
			argument = fmt.Sprintf("reporting(%q, %s)", name, p.name)
		}
		parameters = append(parameters, p.name+" "+inCell(p.typ))
		asGiven = append(asGiven, p.name+spread)
		arguments = append(arguments, argument+spread)
	}
	receiver, self := "", ""
	if f.Recv != nil {
		self = variables(f.Recv)[0].name
		receiver = fmt.Sprintf("(%s *%s)", self, f.owner())
		from = w.convert("unwrap", f.owner(), self)
		self += "."
	}
	call := fmt.Sprintf("%s.%s(%s)", from, f.name, strings.Join(arguments, ", "))
	result, body := w.returning(variables(f.Type.Results), call)

	remark := ""
	if own := strings.ToLower(name[:1]) + name[1:] + "InCell"; w.has(scope + own) {
		remark = strings.Replace(w.byHand[scope+own], own, "In a cell, "+name, 1)
		body = fmt.Sprintf("%s%s(%s)", self, own, strings.Join(asGiven, ", "))
	} else if slices.Contains(embedded, f.owner()) && body == call && slices.Equal(arguments, asGiven) {
		return // the promoted method will do
	}
	if result != "" {
		body = "return " + body
	}
	w.help(strings.Replace(strings.TrimSpace(f.Doc.Text()), f.name, name, 1), remark, w.optionList(f))
	w.line("func %s %s(%s) %s {\n%s\n}\n", receiver, name, strings.Join(parameters, ", "), result, body)
}

// returning gives the type and the expression of what a cell gets from a call, whose error ends the cell.
func (w *writer) returning(results []variable, call string) (typ, value string) {
	switch {
	case len(results) == 0:
		return "", call
	case results[0].typ == "error":
		return "", "check(" + call + ")"
	case len(results) > 1:
		call = "must(" + call + ")"
	}
	return inCell(results[0].typ), w.convert("wrap", results[0].typ, call)
}

func (w *writer) optionList(f function) string {
	if !f.isCall() {
		return ""
	}
	taken := slices.DeleteFunc(w.calls.options(), func(option string) bool {
		return !forCells(option) || !slices.Contains(w.calls[option], f.label())
	})
	return "Options: " + strings.Join(taken, ", ") + "."
}
