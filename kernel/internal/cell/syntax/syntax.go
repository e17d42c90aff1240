// Package syntax parses cells, in which imports, declarations and statements mix freely, and maps positions back to
// the text as it was typed.
package syntax

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"slices"
	"strings"
)

// Source is the text of a cell and its execution count, or of a library's file and its name.
type Source struct {
	Count int
	File  string
	Text  string
}

// Name is what messages call the source.
func (s *Source) Name() string {
	if s.File != "" {
		return s.File
	}
	return fmt.Sprint("cell ", s.Count)
}

// Cell is a parsed cell. Top-level var declarations are among its statements.
type Cell struct {
	Imports      []*ast.ImportSpec
	Declarations []ast.Decl
	Statements   []ast.Stmt
	// Quiet says that the cell ends with a semicolon, which hides its value.
	Quiet bool
}

// Error is a fault at a position, which may be token.NoPos.
type Error struct {
	Position token.Pos
	Message  string
}

// Errors is the faults of one cell.
type Errors []Error

func (e Errors) Error() string { return e[0].Message }

// Files holds the cells parsed so far.
type Files struct {
	Positions *token.FileSet
	sources   map[*token.File]*Source
}

// NewFiles returns an empty set.
func NewFiles() *Files {
	return &Files{Positions: token.NewFileSet(), sources: map[*token.File]*Source{}}
}

// The text before each part has one length, and ends a line so that no comment attaches to it.
const (
	filePrefix = "package main          \n"
	bodyPrefix = "package main;func _(){\n"
)

// Parse parses a cell. With Errors it still returns what it could make of the text.
func (f *Files) Parse(source *Source) (*Cell, error) {
	tokens := Tokens(source.Text, nil)
	parts := split(source.Text, tokens)
	var faults Errors
	parse := func(prefix string, text []byte, suffix string) *ast.File {
		base := f.Positions.Base()
		file, err := parser.ParseFile(f.Positions, "", prefix+string(text)+suffix, parser.ParseComments|parser.SkipObjectResolution)
		parsed := f.Positions.File(token.Pos(base))
		parsed.AddLineColumnInfo(len(prefix), source.Name(), 1, 1) // for positions within messages
		f.sources[parsed] = source
		if list, ok := errors.AsType[scanner.ErrorList](err); ok {
			first := slices.MinFunc(list, func(a, b *scanner.Error) int { return a.Pos.Offset - b.Pos.Offset })
			if first.Pos.Offset >= len(prefix)+len(text) {
				first.Msg = strings.NewReplacer("'}'", "the end of the cell", "'EOF'", "the end of the cell").Replace(first.Msg)
			}
			faults = append(faults, Error{Position: token.Pos(base + first.Pos.Offset), Message: first.Msg})
		}
		return file
	}

	cell := &Cell{
		Imports:      parse(filePrefix, parts[imports], "").Imports,
		Declarations: parse(filePrefix, parts[declarations], "").Decls,
	}
	body := parse(bodyPrefix, parts[statements], "\n}")
	if len(body.Decls) > 0 {
		cell.Statements = slices.DeleteFunc(body.Decls[0].(*ast.FuncDecl).Body.List, func(statement ast.Stmt) bool {
			_, empty := statement.(*ast.EmptyStmt)
			return empty
		})
	}
	depth := 0
	for _, t := range tokens {
		cell.Quiet = t.Kind == token.SEMICOLON && t.End > t.Start
		if depth += t.Nesting(); depth < 0 { // it would end the function that the statements are parsed in
			position := body.FileStart + token.Pos(len(bodyPrefix)+t.Start)
			return cell, Errors{{Position: position, Message: fmt.Sprintf("this '%s' closes nothing", t.Kind)}}
		}
	}
	if faults == nil {
		return cell, nil
	}
	// After a first error the parser mostly reports its own confusion.
	return cell, Errors{slices.MinFunc(faults, f.Compare)}
}

// ParseFile parses a library's file, which is plain Go.
func (f *Files) ParseFile(source *Source) (*ast.File, Errors) {
	base := f.Positions.Base()
	const mode = parser.ParseComments | parser.SkipObjectResolution
	file, err := parser.ParseFile(f.Positions, source.File, source.Text, mode)
	f.sources[f.Positions.File(token.Pos(base))] = source
	if list, ok := errors.AsType[scanner.ErrorList](err); ok {
		return nil, Errors{{Position: token.Pos(base + list[0].Pos.Offset), Message: list[0].Msg}}
	}
	return file, nil
}

// Forget drops the cells parsed since Positions had a base. Nothing may refer to them any longer.
func (f *Files) Forget(base int) {
	for base < f.Positions.Base() {
		file := f.Positions.File(token.Pos(base))
		base += file.Size() + 1
		if f.sources[file] != nil {
			delete(f.sources, file)
			f.Positions.RemoveFile(file)
		}
	}
}

// Compare orders the errors of a cell as they were typed.
func (f *Files) Compare(a, b Error) int {
	return f.Locate(a.Position).Offset - f.Locate(b.Position).Offset
}

// Location is a place in a cell. Its Source is nil for a position that is in no cell.
type Location struct {
	*Source
	Offset int
}

// Locate finds a position. Line directives in the cell do not move it.
func (f *Files) Locate(position token.Pos) Location {
	file := f.Positions.File(position)
	source := f.sources[file]
	if source == nil {
		return Location{}
	}
	offset := file.Offset(position)
	if source.File == "" {
		offset -= len(filePrefix)
	}
	return Location{Source: source, Offset: min(max(offset, 0), len(source.Text))}
}

// Line returns the number and text of the location's line, and the text before the location on it.
// The end of the cell counts as the end of its last line that is not blank.
func (l Location) Line() (number int, line, before string) {
	before = l.Text[:min(l.Offset, len(strings.TrimRight(l.Text, " \t\r\n")))]
	start := strings.LastIndexByte(before, '\n') + 1
	line, _, _ = strings.Cut(l.Text[start:], "\n")
	return strings.Count(before, "\n") + 1, strings.TrimRight(line, " \t\r"), before[start:]
}
