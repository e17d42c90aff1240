package cell

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/host"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
)

// probe is an unfinished cell, checked as far as it goes.
type probe struct {
	*types.Info
	// path lists the nodes around the name in question, from the name outwards. It is empty if there is no such name.
	path []ast.Node
	docs map[string]string // of the cell itself
}

var closers = map[token.Token]string{token.LPAREN: ")", token.LBRACK: "]", token.LBRACE: "}"}

// openBrackets returns the brackets that are still open at the end of the tokens, as indices, innermost first.
func openBrackets(tokens []syntax.Token) (open []int) {
	for i, t := range tokens {
		if t.Nesting() > 0 {
			open = append(open, i)
		} else if t.Nesting() < 0 && len(open) > 0 {
			open = open[:len(open)-1]
		}
	}
	slices.Reverse(open)
	return open
}

// probe checks a cell around the name at text[start:end]. The caller holds the mutex.
func (s *Session) probe(text string, start, end int) probe {
	// What follows the name may not parse yet. Cutting it off mostly leaves a cell that does, once its brackets are
	// closed; the header of an if, a for or a switch also needs a body.
	tokens, parentheses, rest := syntax.Tokens(text[:end], nil), "", ""
	for _, i := range openBrackets(tokens) {
		if rest == "" && tokens[i].Kind != token.LBRACE {
			parentheses += closers[tokens[i].Kind]
		} else {
			rest += closers[tokens[i].Kind]
		}
	}
	cut := text[:end] + parentheses
	source := &syntax.Source{Text: text}
	for _, candidate := range []string{text, cut + rest, cut + "{}" + rest, cut + ":" + rest} {
		if _, err := syntax.NewFiles().Parse(&syntax.Source{Text: candidate}); err == nil {
			source.Text = candidate
			break
		}
	}

	defer s.scope.Files.Forget(s.scope.Files.Positions.Base())
	files, info := s.scope.Probe(source)
	wanted := syntax.Location{Source: source, Offset: start}
	found := probe{Info: info, docs: map[string]string{}}
	for _, file := range files {
		for _, declaration := range file.Decls {
			maps.Copy(found.docs, host.DocComments(declaration))
		}
		ast.PreorderStack(file, nil, func(node ast.Node, stack []ast.Node) bool {
			name, ok := node.(*ast.Ident)
			if ok && name.Name == text[start:end] && s.scope.Files.Locate(name.Pos()) == wanted {
				found.path = append(slices.Clone(stack), node)
				slices.Reverse(found.path)
			}
			return true
		})
	}
	return found
}

// wordAround returns the extent of the identifier characters on both sides of a cursor.
func wordAround(text string, cursor int) (start, end int) {
	inWord := func(character rune, size int) int {
		if size > 0 && (character == '_' || unicode.IsLetter(character) || unicode.IsDigit(character)) {
			return size
		}
		return 0
	}
	for start = cursor; inWord(utf8.DecodeLastRuneInString(text[:start])) > 0; {
		start -= inWord(utf8.DecodeLastRuneInString(text[:start]))
	}
	for end = cursor; inWord(utf8.DecodeRuneInString(text[end:])) > 0; {
		end += inWord(utf8.DecodeRuneInString(text[end:]))
	}
	return start, end
}

func (s *Session) isVisible(object types.Object) bool {
	return object.Exported() || object.Pkg() == nil || object.Pkg() == s.scope.Package()
}
