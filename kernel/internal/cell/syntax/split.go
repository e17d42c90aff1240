package syntax

import (
	"go/scanner"
	"go/token"
)

// part is a kind of top-level text. Go's parser takes each kind only in its own place.
type part int

const (
	statements part = iota
	declarations
	imports
	packageClause
)

// Token is a token of a cell, at a byte offset.
type Token struct {
	Kind       token.Token
	Start, End int
}

// Tokens scans a cell, leaving out comments. Scanning errors go to report, which may be nil.
func Tokens(text string, report scanner.ErrorHandler) (tokens []Token) {
	var s scanner.Scanner
	file := token.NewFileSet().AddFile("", -1, len(text))
	s.Init(file, []byte(text), report, 0)
	for {
		position, kind, literal := s.Scan()
		if kind == token.EOF {
			return tokens
		}
		start := file.Offset(position)
		length := len(literal)
		switch {
		case kind == token.SEMICOLON && literal == "\n": // implied
			length = 0
		case literal == "":
			length = len(kind.String())
		}
		tokens = append(tokens, Token{Kind: kind, Start: start, End: min(start+length, len(text))})
	}
}

// Nesting is 1 for an opening bracket, -1 for a closing one, and otherwise 0.
func (t Token) Nesting() int {
	switch t.Kind {
	case token.LPAREN, token.LBRACK, token.LBRACE:
		return 1
	case token.RPAREN, token.RBRACK, token.RBRACE:
		return -1
	}
	return 0
}

// split returns, for each part, the cell with all other parts blanked out, so that every offset stays as typed.
func split(text string, tokens []Token) map[part][]byte {
	parts := map[part][]byte{statements: []byte(text), declarations: []byte(text), imports: []byte(text)}
	for len(tokens) > 0 {
		count := lengthOf(tokens, func(t Token) bool { return t.Kind == token.SEMICOLON })
		start, end := tokens[0].Start, tokens[count-1].End
		if count == len(tokens) && tokens[count-1].Kind != token.SEMICOLON {
			end = len(text)
		}
		for kind, blanked := range parts {
			if kind != classify(tokens) {
				blank(blanked[start:end])
			}
		}
		tokens = tokens[count:]
	}
	return parts
}

// lengthOf counts the tokens up to the first one, outside all brackets, that last accepts.
func lengthOf(tokens []Token, last func(Token) bool) int {
	depth := 0
	for i, t := range tokens {
		if depth += t.Nesting(); depth <= 0 && last(t) {
			return i + 1
		}
	}
	return len(tokens)
}

func classify(tokens []Token) part {
	is := func(i int, kind token.Token) bool { return i < len(tokens) && tokens[i].Kind == kind }
	switch tokens[0].Kind {
	case token.PACKAGE:
		if is(1, token.IDENT) && is(2, token.SEMICOLON) {
			return packageClause
		}
	case token.IMPORT:
		return imports
	case token.CONST, token.TYPE:
		return declarations
	case token.FUNC:
		// A method has a name and parameters after its receiver; a literal has a result or a body there.
		name := lengthOf(tokens, func(t Token) bool { return t.Kind == token.RPAREN })
		if is(1, token.IDENT) || is(name, token.IDENT) && is(name+1, token.LPAREN) {
			return declarations
		}
	}
	return statements
}

func blank(text []byte) {
	for i, character := range text {
		if character != '\n' {
			text[i] = ' '
		}
	}
}
