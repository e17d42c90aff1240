package cell

import (
	"errors"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
)

// Match is one way to complete a name. Kind is "function", "variable", "property", "constant", "class", "module",
// "keyword" or "path", for which Jupyter clients have icons, or "text".
type Match struct{ Text, Kind, Signature string }

// Completion says that each match could replace source[Start:End].
type Completion struct {
	Matches    []Match
	Start, End int
}

// placeholder stands for the name being typed. It is exported, so that a package before it imports itself.
const placeholder = "Cursor_"

// Complete lists the names or strings that fit at a byte offset, whatever their case. It runs no code of the cells.
func (s *Session) Complete(source string, cursor int) Completion {
	cursor = min(max(cursor, 0), len(source))
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if path := openImport.FindStringSubmatch(source[:cursor]); path != nil {
		return s.completeImport(path[1], cursor)
	}
	if quote, inString := openQuote(source[:cursor]); inString {
		return s.completeString(source, quote, cursor)
	}
	start, end := wordAround(source, cursor)
	found := s.probe(source[:start]+placeholder+source[end:], start, start+len(placeholder))

	typed, candidates := source[start:cursor], map[string]Match{}
	offer := func(object types.Object) {
		if s.isVisible(object) && startsLike(object.Name(), typed) {
			candidates[object.Name()] = s.match(object)
		}
	}
	if len(found.path) > 1 {
		if selector, ok := found.path[1].(*ast.SelectorExpr); ok && selector.Sel == found.path[0] {
			s.offerMembers(found, selector.X, offer)
		} else {
			for kind := range token.TILDE {
				if kind.IsKeyword() {
					candidates[kind.String()] = Match{Text: kind.String(), Kind: "keyword"}
				}
			}
			for _, name := range s.scope.PackageNames() {
				candidates[name] = Match{Text: name, Kind: "module"}
			}
			s.offerNames(found, offer)
		}
	}

	completion := Completion{Start: start, End: cursor}
	for _, name := range slices.Sorted(maps.Keys(candidates)) {
		if startsLike(name, typed) && token.IsIdentifier(name+"_") && name != "_" && name != placeholder {
			completion.Matches = append(completion.Matches, candidates[name])
		}
	}
	completion.Matches = sameCaseFirst(completion.Matches, typed)
	return completion
}

func startsLike(text, typed string) bool {
	return strings.HasPrefix(strings.ToLower(text), strings.ToLower(typed))
}

func sameCaseFirst(matches []Match, typed string) []Match {
	var same, others []Match
	for _, match := range matches {
		if strings.HasPrefix(match.Text, typed) {
			same = append(same, match)
		} else {
			others = append(others, match)
		}
	}
	return append(same, others...)
}

// openImport matches a cell up to a cursor that is inside an import path.
var openImport = regexp.MustCompile(`\bimport\s*(?:[\w.]+\s*|\([^()]*)?"([\w./-]*)$`)

func (s *Session) completeImport(prefix string, cursor int) Completion {
	completion := Completion{Start: cursor - len(prefix), End: cursor}
	for _, name := range s.scope.Importer.Names() {
		for _, path := range s.scope.Importer.Paths(name) {
			if startsLike(path, prefix) {
				completion.Matches = append(completion.Matches, Match{Text: path, Kind: "module"})
			}
		}
	}
	return completion
}

func (s *Session) offerMembers(found probe, receiver ast.Expr, offer func(types.Object)) {
	name, _ := receiver.(*ast.Ident)
	if imported, ok := found.Uses[name].(*types.PkgName); ok {
		offerScope(imported.Imported().Scope(), offer)
		return
	}
	typ := found.TypeOf(receiver)
	if typ == nil {
		return
	}
	for _, selection := range typeutil.IntuitiveMethodSet(typ, nil) {
		offer(selection.Obj())
	}
	offerFields(typ, map[types.Type]bool{}, offer)
}

// offerFields offers promoted fields first, so that nearer ones of the same name replace them.
func offerFields(typ types.Type, seen map[types.Type]bool, offer func(types.Object)) {
	if pointer, ok := typ.Underlying().(*types.Pointer); ok {
		typ = pointer.Elem()
	}
	structure, ok := typ.Underlying().(*types.Struct)
	if !ok || seen[structure] {
		return
	}
	seen[structure] = true
	for field := range structure.Fields() {
		if field.Embedded() {
			offerFields(field.Type(), seen, offer)
		}
	}
	for field := range structure.Fields() {
		offer(field)
	}
}

// offerNames goes from the outermost scope inwards, so that inner names replace outer ones.
func (s *Session) offerNames(found probe, offer func(types.Object)) {
	offerScope(types.Universe, offer)
	for _, object := range s.scope.Objects {
		offer(object)
	}
	offerScope(s.scope.Package().Scope(), offer)
	for _, node := range slices.Backward(found.path) {
		switch function := node.(type) {
		case *ast.FuncDecl:
			node = function.Type
		case *ast.FuncLit:
			node = function.Type
		}
		if scope := found.Scopes[node]; scope != nil {
			offerScope(scope, func(object types.Object) {
				if object.Pos() < found.path[0].Pos() {
					offer(object)
				}
			})
		}
	}
	if literal, ok := found.path[1].(*ast.CompositeLit); ok && found.TypeOf(literal) != nil {
		offerFields(found.TypeOf(literal), map[types.Type]bool{}, offer)
	}
}

func offerScope(scope *types.Scope, offer func(types.Object)) {
	for _, name := range scope.Names() {
		offer(scope.Lookup(name))
	}
}

func (s *Session) match(object types.Object) Match {
	match := Match{Text: object.Name(), Kind: "variable", Signature: s.typeText(object.Type())}
	switch object := object.(type) {
	case *types.Func:
		match.Kind = "function"
	case *types.Builtin:
		match.Kind, match.Signature = "function", ""
	case *types.Const, *types.Nil:
		match.Kind = "constant"
	case *types.TypeName:
		match.Kind, match.Signature = "class", ""
	case *types.PkgName:
		match.Kind, match.Signature = "module", ""
	case *types.Var:
		if object.IsField() {
			match.Kind = "property"
		}
	}
	return match
}

// IsComplete tells a console whether to run its text: the status is "complete", "incomplete" or "invalid".
// An incomplete cell comes with the indent for its next line.
func IsComplete(source string) (status, indent string) {
	unterminated := false
	tokens := syntax.Tokens(source, func(_ token.Position, message string) {
		unterminated = message == "raw string literal not terminated" || message == "comment not terminated"
	})
	files := syntax.NewFiles()
	_, err := files.Parse(&syntax.Source{Text: source})
	faults, _ := errors.AsType[syntax.Errors](err)
	switch {
	case err == nil:
		return "complete", ""
	case unterminated:
		return "incomplete", ""
	case files.Locate(faults[0].Position).Offset >= len(strings.TrimRight(source, " \t\r\n")):
		return "incomplete", strings.Repeat("\t", len(openBrackets(tokens)))
	}
	return "invalid", ""
}
