package cell

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
)

// This file completes the inside of a string.

// Literal is a string that is being typed.
type Literal = host.Literal

// mostTexts is about as long a list as an editor draws at once.
const mostTexts = 1000

// openQuote returns the offset of the quote that begins the string in which a text ends, if it ends in one.
func openQuote(text string) (quote int, inString bool) {
	syntax.Tokens(text, func(at token.Position, message string) {
		if strings.HasSuffix(message, "string literal not terminated") {
			quote, inString = at.Offset, !strings.Contains(text[at.Offset:], "\n")
		}
	})
	return quote, inString
}

func (s *Session) completeString(source string, quote, cursor int) Completion {
	completion := Completion{Start: quote + 1, End: cursor}
	mark := source[quote : quote+1]
	typed, err := strconv.Unquote(source[quote:cursor] + mark)
	if err != nil {
		return completion
	}
	// The string may lack its end, so the cell is checked as far as its start.
	found := s.probe(source[:quote]+placeholder, quote, quote+len(placeholder))
	texts, only := s.keys(found, typed)
	if !only && s.options.Suggest != nil {
		texts, only = s.suggest(s.literal(found, typed))
	}

	var matches []Match
	if !only {
		matches = Files(typed)
	}
	if slash := strings.LastIndex(source[quote:cursor], "/"); slash >= 0 && len(matches) > 0 {
		completion.Start, texts = quote+slash+1, nil
	}
	for _, text := range texts[:min(len(texts), mostTexts)] {
		matches = append(matches, Match{Text: text, Kind: "text"})
	}
	for _, match := range matches {
		if mark == `"` {
			quoted := strconv.Quote(match.Text)
			match.Text = quoted[1 : len(quoted)-1]
		} else if !strconv.CanBackquote(match.Text) {
			continue
		}
		completion.Matches = append(completion.Matches, match)
	}
	return completion
}

// suggest keeps a value that is not fit for use, such as a zero one, from costing the user's variables.
func (s *Session) suggest(literal Literal) (texts []string, only bool) {
	defer func() { _ = recover() }()
	return s.options.Suggest(literal)
}

// Files lists what a folder has that starts like the last part of a path. The names of folders end in a slash.
func Files(typed string) (matches []Match) {
	folder, start := path.Split(typed)
	entries, _ := os.ReadDir(cmp.Or(folder, ".")) // what cannot be read is not offered
	for _, entry := range entries {
		name := entry.Name()
		if !startsLike(name, start) || start == "" && name[0] == '.' || len(matches) == mostTexts {
			continue
		}
		if target, err := os.Stat(folder + name); err == nil && target.IsDir() {
			name += "/"
		}
		matches = append(matches, Match{Text: name, Kind: "path"})
	}
	return sameCaseFirst(matches, start)
}

// keys lists those of the map that the string indexes, and reports whether there is such a map.
func (s *Session) keys(found probe, typed string) (keys []string, isKey bool) {
	if len(found.path) < 2 {
		return nil, false
	}
	index, ok := found.path[1].(*ast.IndexExpr)
	if !ok {
		return nil, false
	}
	// Meeting a goroutine that writes to the map would end the process.
	if table := s.valueOf(found, index.X); table.Kind() == reflect.Map && s.machine.Idle() {
		for key := range table.Seq() {
			if key.Kind() == reflect.String && startsLike(key.String(), typed) {
				keys = append(keys, key.String())
			}
		}
	}
	slices.Sort(keys)
	return keys, true
}

// valueOf is not valid unless the expression is a variable of the session, and no cell may be changing it.
func (s *Session) valueOf(found probe, expression ast.Expr) reflect.Value {
	if name, ok := expression.(*ast.Ident); ok && s.running == 0 && found.Uses[name] != nil {
		if live, ok := s.scope.Objects[name.Name].(*types.Var); ok && s.isTopLevel(found.Uses[name]) {
			return s.compiler.Variable(live)
		}
	}
	return reflect.Value{}
}

func (s *Session) literal(found probe, typed string) Literal {
	literal := Literal{Typed: typed}
	for _, name := range slices.Sorted(maps.Keys(s.scope.Objects)) {
		if variable, ok := s.scope.Objects[name].(*types.Var); ok && s.running == 0 {
			if value := reference(s.compiler.Variable(variable)); value != nil {
				literal.Variables = append(literal.Variables, value)
			}
		}
	}
	if len(found.path) < 2 {
		return literal
	}
	call, ok := found.path[1].(*ast.CallExpr)
	if !ok {
		return literal
	}
	function, ok := typeutil.Callee(found.Info, call).(*types.Func)
	if !ok || function.Pkg() == nil || function.Signature().Params().Len() == 0 || len(call.Args) == 0 {
		return literal
	}
	parameters := function.Signature().Params()
	literal.Function = function.Pkg().Name() + "." + host.DocKey(function.Pkg().Scope(), function)
	literal.Parameter = parameters.At(min(len(call.Args), parameters.Len()) - 1).Name()
	for node := range ast.Preorder(call.Fun) {
		if first, ok := node.(*ast.Ident); ok {
			literal.Subject = reference(s.valueOf(found, first))
			break
		}
	}
	return literal
}

// reference returns a value that is cheap to hand over, or nil.
func reference(value reflect.Value) any {
	kind := value.Kind()
	if kind != reflect.Pointer && kind != reflect.Slice && kind != reflect.Interface || value.IsNil() {
		return nil
	}
	return value.Interface()
}
