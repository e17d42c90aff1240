package main

import (
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// callsOf lists the calls that take each option.
type callsOf map[string][]string

var (
	forLine   = regexp.MustCompile(`(?s)^For (.+)\.$`)
	separator = regexp.MustCompile(`,\s+|\s+and\s+`)
)

func readOptions(engine source) (callsOf, error) {
	var calls, nesting []string // the latter are options that have options of their own
	var options []function
	for _, f := range engine.functions {
		switch {
		case f.isCall():
			calls = append(calls, f.label())
		case f.isOption():
			options = append(options, f)
			if slices.Contains(namesHandedOn(f), strconv.Quote(f.label())) {
				nesting = append(nesting, f.label())
			}
		default:
			continue
		}
		if given := namesGiven(f); !slices.Equal(given, []string{strconv.Quote(f.label())}) {
			return nil, fmt.Errorf("%s must give its name as %q, but gives %v", f.key(), f.label(), given)
		}
	}
	table := callsOf{}
	for _, option := range options {
		text := paragraphs(option.Doc.Text())
		line := forLine.FindStringSubmatch(text[len(text)-1])
		if line == nil {
			return nil, fmt.Errorf(`end the doc comment of %s with a paragraph such as "For Load and With."`, option.name)
		}
		listed := separator.Split(line[1], -1)
		if line[1] == "every call" {
			listed = calls
		}
		for _, call := range listed {
			if !slices.Contains(calls, call) && !slices.Contains(nesting, call) {
				return nil, fmt.Errorf("%s is for %q, but the calls that take options are %v", option.name, call, calls)
			}
		}
		table[option.name] = listed
	}
	return table, nil
}

// namesGiven finds what a function calls itself where the table is enforced: an option in option("X", ...) or
// Option{"X", ...}, and a call just before it hands on its options, as in within(m, "X", options, ...).
func namesGiven(f function) []string { return findNames(f, f.isOption(), f.isCall()) }

// namesHandedOn finds the names under which a function hands on its options.
func namesHandedOn(f function) []string { return findNames(f, false, true) }

func findNames(f function, declared, handedOn bool) (names []string) {
	for node := range ast.Preorder(f.Body) {
		var head ast.Expr
		var arguments []ast.Expr
		switch node := node.(type) {
		case *ast.CallExpr:
			head, arguments = node.Fun, node.Args
		case *ast.CompositeLit:
			head, arguments = node.Type, node.Elts
		}
		for i, argument := range arguments {
			declares := i == 0 && strings.EqualFold(types.ExprString(head), "option")
			handsOn := i+1 < len(arguments) && types.ExprString(arguments[i+1]) == "options"
			if name, ok := argument.(*ast.BasicLit); ok && (declared && declares || handedOn && handsOn) {
				names = append(names, name.Value)
			}
		}
	}
	return slices.Compact(names)
}

func (c callsOf) options() []string { return slices.Sorted(maps.Keys(c)) }

func (c callsOf) file() []byte {
	text := []byte(header + "package engine\n\n// callsOf lists the calls that take each option.\n")
	text = append(text, "var callsOf = map[string][]string{\n"...)
	for _, option := range c.options() {
		text = fmt.Appendf(text, "%q: {\"%s\"},\n", option, strings.Join(c[option], `", "`))
	}
	return append(text, "}\n"...)
}
